"""What one file's source says about kernels, launches and the names between them."""

from msgspec import Struct

from smemcheck.core.source import Span

# A reference is "#id" for a name bound in the same file, else a dotted import path, with leading dots if relative.
# Attributes follow a space: "#solver make" is `solver.make`.
Reference = str
Expression = list[int | str]  # integers, references and operators, in postfix order


class Binding(Struct, omit_defaults=True):
    shared: bool = False  # its own text uses shared memory
    uses: list[Reference] = []
    aliases: list[Reference] = []  # what it was imported from, assigned from or made by
    value: Expression | None = None  # where it is assigned once


class Definition(Struct, omit_defaults=True):
    """A kernel."""

    binding: str
    name: str
    qualified_name: str
    span: Span
    ignores: tuple[str, ...] = ()
    factory: str = ""  # the top-level function around it
    parameters: tuple[str, ...] = ()  # that function's required ones
    nested: bool = False


class LaunchSite(Struct):
    kernel: Reference
    block_dim: Expression | None


class Summary(Struct, omit_defaults=True):
    kernels: list[Definition] = []
    bindings: dict[str, Binding] = {}
    launches: list[LaunchSite] = []
    star_imports: list[Reference] = []
    relative_levels: int = 0
    problem: str = ""  # why the file cannot be read
    problem_line: int = 0
