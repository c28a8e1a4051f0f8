"""This module holds what one file's source says about kernels, launches and the names between them."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from smemcheck.model.source import Span

# A reference is "#id" for a name bound in the same file, else a dotted import path, with leading dots if relative.
# Attributes follow a space: "#solver make" is `solver.make`.
Reference = str
KERNEL_MAKERS = ("warp.kernel", "warp.Kernel")
INTEGER: Reference = "builtins.int"
UNKNOWN_CALLEE: Reference = "#"  # resolves to nothing

# A "device" function is a kernel, a `wp.func` or a native one that cannot reach shared memory.
# An "alias" only ever holds what its aliases name or return.
Role = Literal["variable", "alias", "import", "class", "function", "device"]


class Value(Struct, omit_defaults=True):
    """This is an expression. With no field set, it is one that only the running program can evaluate."""

    constant: bool | int | float | str | UnsetType | None = UNSET
    reference: Reference = ""
    called: bool = False  # it is what `reference` returns for no arguments
    operator: str = ""  # on `items`; "," makes a tuple of them
    items: list["Value"] = []
    is_integer: bool = False  # whatever its value


class Binding(Struct, omit_defaults=True):
    role: Role = "variable"
    shared: bool = False  # its own text uses shared memory
    wraps: bool = False  # its own text hands some function to `wp.kernel`
    uses: list[Reference] = []
    calls: list[Reference] = []  # of a device function
    aliases: list[Reference] = []  # what it was imported from, assigned from or made by
    value: Value | None = None  # where it is assigned once
    kind: Reference = ""  # the class that it is annotated with


class Parameter(Struct, array_like=True):
    name: str
    annotation: str


class Factory(Struct, omit_defaults=True):
    """This is the outermost function around a kernel, if it takes no `self`."""

    binding: str
    length: int  # in lines
    required: list[Parameter] = []
    returns_kernel: bool = False


class Definition(Struct, omit_defaults=True):
    """This is a kernel, or a function that a wrapper of `wp.kernel` could make one of."""

    binding: str  # its dotted name in its file
    span: Span
    ignores: tuple[str, ...] = ()
    decorators: list[Reference] = []
    factory: Factory | None = None
    local: bool = False  # to a function
    has_warp_types: bool = False
    generic: bool = False
    backward: bool | None = None  # where its decorator says

    @property
    def name(self) -> str:
        return self.binding.rpartition(".")[2]

    @property
    def nested(self) -> bool:
        return "." in self.binding


class Call(Struct, omit_defaults=True):
    """This is a call of one of the project's functions, which may be a factory or a wrapper of `wp.kernel`."""

    function: Reference
    arguments: list[Value] = []
    keywords: dict[str, Value] = {}
    unpacks: bool = False  # it has `*` or `**`, so it may pass more
    on_import: bool = False


class LaunchSite(Struct, omit_defaults=True):
    kernels: list[Reference]
    tiled: bool
    block_dim: Value
    dim: Value
    span: Span
    arguments: dict[int, Value] = {}
    sliced: list[int] = []  # the positions of arguments that are slices; negative ones count from the end
    shapes: dict[int, Value] = {}  # of the arrays that are made for it
    gradients: dict[int, bool] = {}  # whether each array has one, where the source shows it
    repeats: dict[int, int] = {}  # the position at which a name that is passed twice first stands
    pinned: list[int] = []  # the arguments whose sizes the source checks or rounds
    pins_the_rest: bool = False  # it checks some sizes, and its arguments cannot all be read
    differentiated: bool = False
    is_on_cpu: bool = False


class Summary(Struct, omit_defaults=True):
    functions: list[Definition] = []
    bindings: dict[str, Binding] = {}
    calls: list[Call] = []
    launches: list[LaunchSite] = []
    star_imports: list[Reference] = []
    relative_levels: int = 0
    is_runnable: bool = False  # it asks whether it is the main program
    backward: bool = True  # the module's option
    configures_warp: bool = False  # it sets options or adds overloads in a way that only an import shows
    launches_on_import: bool = False
    problem: str = ""  # why the file cannot be read
    problem_line: int = 0
