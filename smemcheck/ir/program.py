"""What the front end made of each function, as plain data that holds no Warp object.

Values are variables of the emitted C++. All but the mutable ones are assigned by one statement.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from smemcheck.ir.builtin import Builtin
from smemcheck.model.frames import Promotion
from smemcheck.model.source import Span

ALIGNMENT = 16


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def dense_strides(shape: tuple[int, ...], column_major: bool = False) -> tuple[int, ...]:
    if column_major:
        return dense_strides(shape[::-1])[::-1]
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def reach(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, int]:
    """The lowest element that a layout addresses and one past the highest, counted from its first."""
    if 0 in shape:
        return 0, 0
    steps = [(length - 1) * stride for length, stride in zip(shape, strides, strict=False)]
    return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps) + 1


class ScalarType(NamedTuple):
    kind: Literal["bool", "integer", "float"]
    bits: int = 32
    is_signed: bool = True


BOOL, INT, FLOAT = ScalarType("bool", 1, False), ScalarType("integer"), ScalarType("float")
SCALAR_TYPES = {"bool": BOOL, "int": INT, "float": FLOAT}
SCALAR_TYPES |= {f"float{bits}": ScalarType("float", bits) for bits in (16, 32, 64)}
SCALAR_TYPES |= {f"int{bits}": ScalarType("integer", bits) for bits in (8, 16, 32, 64)}
SCALAR_TYPES |= {f"uint{bits}": ScalarType("integer", bits, False) for bits in (8, 16, 32, 64)}


class Promoter(NamedTuple):
    function: "Function"
    operation: str
    span: Span


@dataclass(eq=False)
class TileType:
    """A tile's type after every promotion. Variables that share one in Warp share it here."""

    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    shared: bool
    owner: bool
    column_major: bool = False  # all that MathDx's solvers are told of its layout
    promoted_by: Promoter | None = None

    @property
    def dense_bytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    def promotion(self, holder: "Function") -> Promotion | None:
        if self.promoted_by is None:
            return None
        promoter, operation, span = self.promoted_by
        return Promotion(operation, span, late=promoter.finished > holder.finished)


@dataclass(eq=False, slots=True)
class Value:
    name: str = ""
    scalar: ScalarType | None = None
    constant: int | float | None = None
    tile: TileType | None = None
    stack: TileType | None = None  # a tile stack, as a tile of its capacity
    array_rank: int = 0
    vector_length: int = 0
    unrolled_loops: tuple[int, ...] = ()  # those on whose iterations this constant is another
    is_mutable: bool = False
    by_reference: bool = False  # a parameter through which the caller's own variable is reached
    made_by: "Operation | None" = None
    computed_by: "Compute | None" = None

    @property
    def owns_shared(self) -> bool:
        return self.tile is not None and self.tile.shared and self.tile.owner

    @property
    def is_view(self) -> bool:
        return self.tile is not None and self.tile.shared and not self.tile.owner


class BlockNeed(NamedTuple):
    """What an operation asks of block_dim."""

    is_unmet: "Callable[[Operation, int], bool]"
    need: str
    effect: str
    fixed_in: str


@dataclass(eq=False)
class Operation:
    """A call that bears on shared memory, or a return."""

    name: str
    span: Span
    step: int
    operands: list[Value]  # in the order of the C++ call
    results: list[Value]
    builtin: Builtin | None = None
    parameters: tuple[str, ...] = ()  # of the builtin
    arguments: dict[str, Value] = field(default_factory=dict)  # of the builtin, by parameter
    callee: "Function | None" = None
    callbacks: "list[Function]" = field(default_factory=list)
    is_grad: bool = False
    unrolled: bool = False  # inside a loop that Warp unrolled
    loops: tuple[int, ...] = ()  # the run-time loops around it, outermost first
    mathdx: str = ""  # how MathDx addresses its operands: "dense", "strided", or "" where MathDx is not used
    reserved: int = 0  # workspace that a builtin told Warp to reserve
    block_needs: tuple[BlockNeed, ...] = ()
    sliced_axes: tuple[int, ...] = ()  # of a view: those given as slices, which Warp keeps in range
    scratch_axis: int | None = None  # of a reduction that reuses its static scratch with no barrier before

    @property
    def role(self) -> str:
        return self.builtin.role if self.builtin else ""

    @property
    def is_view(self) -> bool:
        return self.builtin is not None and self.builtin.is_view


@dataclass(eq=False, slots=True)
class Compute:
    """What each thread works out for itself: arithmetic, a comparison, a field, an element of an array."""

    name: str
    operands: list[Value]
    results: list[Value]
    field: str = ""  # the field's name, a new struct's fields, or a comparison's operators
    span: Span | None = None  # only where values can start to differ between threads

    @classmethod
    def of(
        cls, name: str, operands: list[Value], results: list[Value], *, field: str = "", span: Span | None = None
    ) -> "Compute":
        statement = cls(name, operands, results, field, span)
        for result in results:
            result.computed_by = statement
        for operand in statement.changes():
            operand.is_mutable = True
        return statement

    def changes(self) -> list[Value]:
        """The operands that it may write: queries and builtins with no result have output parameters."""
        if self.name in _WRITE_NO_OPERAND or self.name.startswith(("atomic_", "expect_")):
            return []
        if self.results and "query" not in self.name and not self.name.startswith(("rand", "sample_")):
            return []
        variables = [each for each in self.operands if each.name and each.constant is None and not each.array_rank]
        return [each for each in variables if each.computed_by is not None]


# The first four change part of a variable, which a `Change` records.
_WRITE_NO_OPERAND = frozenset("assign_inplace add_inplace sub_inplace store array_store print printf".split())  # noqa: SIM905


@dataclass(eq=False, slots=True)
class Change:
    """Gives a mutable value, or one `field` of it, its operand; or if not `is_whole`, a blend of old and operands."""

    target: Value
    operands: list[Value]
    is_whole: bool
    field: str = ""

    @classmethod
    def of(cls, target: Value, operands: list[Value], *, is_whole: bool = False, field: str = "") -> "Change":
        target.is_mutable = True
        return cls(target, operands, is_whole, field)


@dataclass(eq=False)
class If:
    condition: Value
    span: Span
    then: "list[Statement]"
    otherwise: "list[Statement]"


@dataclass(eq=False)
class Loop:
    """A loop that Warp did not unroll. A `for` has a counter and an iterator, and a `while` a test and a condition."""

    span: Span
    test: "list[Statement]"
    body: "list[Statement]"
    condition: Value | None = None
    counter: Value | None = None
    iterator: Value | None = None
    start: Compute | None = None  # makes the iterator of a constant range


@dataclass(eq=False)
class Jump:
    span: Span
    leaves_loop: bool  # `break`, else `continue`


Statement = Operation | Compute | Change | If | Loop | Jump


def walk(block: list[Statement]) -> Iterator[Statement]:
    """Every statement of a block, nested ones too, in the order of the source."""
    for statement in block:
        yield statement
        if isinstance(statement, If):
            yield from walk(statement.then)
            yield from walk(statement.otherwise)
        elif isinstance(statement, Loop):
            yield from walk(statement.test)
            yield from walk(statement.body)


@dataclass(eq=False)
class Function:
    """A kernel, or one overload of a helper."""

    name: str
    symbol: str
    span: Span
    finished: int = 0  # its place in the order in which builds ended
    parameters: list[Value] = field(default_factory=list)
    variables: list[Value] = field(default_factory=list)  # its tiles and stacks, in the order of their allocation
    body: list[Statement] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)  # those of `body`, but for a native snippet's
    # The lines of C++ that call something, each with the operation that emitted it.
    forward: list[tuple[Operation, str]] = field(default_factory=list)
    adjoint: list[tuple[Operation, str]] | None = None  # None where Warp emits an empty adjoint
    snippets: dict[str, str] | None = None  # native code by "forward", "replay" and "adjoint"
    has_native_adjoint_barrier: bool = False
    has_native_adjoint_access: bool = False  # its adjoint or replay snippet may touch shared memory
    custom_grad: "Function | None" = None
    custom_replay: "Function | None" = None

    @property
    def has_tiles(self) -> bool:
        return any(value.tile for value in (*self.parameters, *self.variables))

    def helpers(self) -> "list[Function]":
        called = [each for operation in self.operations for each in (operation.callee, *operation.callbacks)]
        return [each for each in (*called, self.custom_grad, self.custom_replay) if each is not None]

    def reached(self) -> "list[Function]":
        """Itself, and then each function that it may come to call."""
        found = [self]
        for function in found:
            found += [each for each in dict.fromkeys(function.helpers()) if each not in found]
        return found


@dataclass
class Entry:
    function: Function
    symbols: dict[str, str]  # by direction
    requested: dict[str, int]


@dataclass
class Build:
    """One run of the front end over kernels of a module."""

    block_dim: int
    arch: int | None
    source: str
    entries: list[Entry]  # one for each kernel that was asked for, in that order
    functions: list[Function]
    type_sizes: dict[str, int]  # by C++ name
    mathdx_calls: list[tuple[str, dict[str, Any]]]  # what the source's placeholders stand for
    compile_options: dict[str, Any]
    preamble: str  # the module's own C++, which snippets can call into
