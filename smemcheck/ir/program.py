"""This module defines the IR's statements and functions. All are immutable, and are compared by identity."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from smemcheck.ir.builtin import Builtin, Role, StaticKind
from smemcheck.ir.values import TileType, Value, dense_strides
from smemcheck.model.source import Span
from smemcheck.support.call_graph import CallGraph

Variant = Literal["forward", "replay", "adjoint"]  # Warp emits up to three C++ functions for each of the source
PREFIXES: dict[Variant, str] = {"forward": "", "replay": "replay_", "adjoint": "adj_"}

# fmt: off
Opcode = Literal[
    "add", "sub", "mul", "div", "floordiv", "mod", "min", "max", "clamp", "neg", "pos", "abs", "invert", "bit_and",
    "bit_or", "bit_xor", "lshift", "rshift", "floor", "ceil", "sqrt", "sin", "cos", "exp", "cast",
    "compare", "and", "or", "not", "where", "copy", "tid", "lane", "block_dim", "range", "reversed",
    "tuple", "vector", "struct", "field", "extract", "len",
    "assemble",  # builds a matrix, a quaternion or the like from parts
    "part",  # takes one of the two halves of a transform or a spatial vector
    "subarray",  # applies an array's leading indices
    "load",  # reads an element of an array
    "array",  # wraps an address in an array
    "element_address", "block_index", "popcount", "first_set", "leading_zeros",  # these are of native code
    "wrap",  # converts an integer, modulo the range of its result's type
    "assert",
    "unknown",  # may be anything, in each thread
    "unread",  # as "unknown", since it comes from C++ that is not followed
    "other",  # gives the same to threads that pass it the same
]
# fmt: on
FLAT = "flat"  # labels an access to an array whose one index counts the elements of all its axes
# What a computation does to global memory. A query or a sample reads a mesh, a volume or a random stream.
Effect = Literal["none", "read", "write", "atomic", "query", "sample"]
ANY_PART = "?"  # in the label of a store into a component that is picked at run time


class Operation(Struct, frozen=True, eq=False, kw_only=True):
    """An operation is a call that bears on shared memory, or a return."""

    name: str  # for messages
    span: Span
    operands: tuple[Value, ...] = ()  # in the order of the C++ call
    results: tuple[Value, ...] = ()
    step: int = 0  # its place among the operations of its function
    loops: tuple[int, ...] = ()  # the run-time loops around it, outermost first
    unrolled: bool = False  # inside a loop that Warp unrolled
    callbacks: "tuple[Function, ...]" = ()
    static: StaticKind = "none"
    parameters: tuple[str, ...] = ()  # of a builtin of the table
    arguments: Mapping[str, Value] = MappingProxyType({})  # by parameter

    @property
    def role(self) -> Role | None:
        return None

    @property
    def tiles(self) -> list[TileType]:
        return [value.tile for value in (*self.operands, *self.results) if value.tile]

    def argument_name(self, parameter: str) -> str:
        return self.arguments[parameter].name

    def position_of(self, parameter: str) -> int | None:
        return self.parameters.index(parameter) if parameter in self.parameters else None


class Return(Operation, frozen=True, eq=False, kw_only=True):
    """The thread leaves the function, with its operands as the results."""


class Call(Operation, frozen=True, eq=False, kw_only=True):
    callee: "Function"
    is_grad: bool = False  # `wp.grad` calls the adjoint

    @property
    def changes(self) -> list[Value]:
        """Return the caller's variables that the callee reaches through `wp.ref` parameters."""
        passed = zip(self.callee.parameters, self.operands, strict=False)
        return [value for parameter, value in passed if parameter.by_reference and parameter.tile is None]


class BlockConstraint(NamedTuple):
    fails_at: Callable[[int], bool]  # with this block_dim
    need: str
    effect: str
    fixed_in: str


class TileOperation(Operation, frozen=True, eq=False, kw_only=True):
    """This is a builtin of the table, or the part of a native snippet that acts like one."""

    builtin: Builtin
    indices: tuple[Value, ...] = ()  # of an element, or where a view, a window, a load or a store starts
    mathdx: Literal["", "dense", "strided"] = ""  # how MathDx addresses its operands, where it is used
    constraints: tuple[BlockConstraint, ...] = ()
    sliced_axes: tuple[int, ...] = ()  # of a view: those given as slices, which Warp keeps in range
    compiles: bool = True  # false for a rebinding that Warp's front end takes, and C++ does not

    @property
    def role(self) -> Role:
        return self.builtin.role

    @property
    def axis(self) -> int:
        """This is the axis that it reduces or indexes. A negative one counts from the last."""
        return int(self.arguments["axis"].constant or 0) if "axis" in self.arguments else 0

    def pointer_strides(self, tile: TileType) -> tuple[int, ...]:
        """Return the strides with which MathDx or the sort goes over an operand that it gets as a bare pointer."""
        if self.mathdx == "strided":
            return tile.strides
        return dense_strides(tile.shape, column_major=bool(self.mathdx) and tile.column_major)


class UnknownOperation(Operation, frozen=True, eq=False, kw_only=True):
    """This is a builtin on tiles that the table lacks."""


class ThreadOperation(Operation, frozen=True, eq=False, kw_only=True):
    """This is the side of a computation that bears on sizes: a tuple that holds tiles, or a query with a stack."""

    opcode: Opcode


class Compute(Struct, frozen=True, eq=False, dict=True):
    """Each thread works this out for itself: arithmetic, a comparison, a field, an element of an array."""

    opcode: Opcode
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    name: str = ""  # of the builtin
    labels: tuple[str, ...] = ()  # the field or fields that it takes, makes or stores, or a comparison's operators
    effect: Effect = "none"
    array: str = ""  # the variable or field by which the array that it reads or writes goes
    changes: tuple[Value, ...] = ()  # the operands that it may write
    span: Span | None = None  # only where it compares, touches an array, has an adjoint, or can make threads differ
    operation: ThreadOperation | None = None

    @cached_property
    def operand_kind(self) -> Literal["integral", "scalar", "other"]:
        """Return what all its operands are."""
        if all(each.is_integral for each in self.operands):
            return "integral"
        return "scalar" if all(each.scalar for each in self.operands) else "other"


class Assign(Struct, frozen=True, eq=False):
    """This gives a variable, or one `field` of it, its operand; or if not `is_whole`, a blend of old and operands."""

    target: Value
    operands: tuple[Value, ...]
    is_whole: bool = True
    field: str = ""


class If(Struct, frozen=True, eq=False):
    condition: Value
    span: Span
    then: "Block"
    otherwise: "Block"


class Loop(Struct, frozen=True, eq=False):
    """Warp did not unroll this loop. A `for` has a counter and an iterator, and a `while` a test and a condition."""

    span: Span
    test: "Block"
    body: "Block"
    condition: Value | None = None
    counter: Value | None = None
    iterator: Value | None = None


class Jump(Struct, frozen=True, eq=False):
    kind: Literal["break", "continue"]
    span: Span


Statement = Operation | Compute | Assign | If | Loop | Jump
Block = tuple[Statement, ...]


def walk(block: Block) -> Iterator[Statement]:
    """Yield every statement of a block, nested ones too, in the order of the source."""
    for statement in block:
        yield statement
        if type(statement) is If:
            yield from walk(statement.then + statement.otherwise)
        elif type(statement) is Loop:
            yield from walk(statement.test + statement.body)


def inputs_of(statement: Statement) -> tuple[Value, ...]:
    if isinstance(statement, Operation):
        return (*statement.operands, *statement.arguments.values())
    if isinstance(statement, Compute):
        return statement.operands
    if isinstance(statement, Assign):
        return (statement.target, *statement.operands)
    if isinstance(statement, Jump):
        return ()
    return tuple(filter(None, (statement.condition, statement.iterator if isinstance(statement, Loop) else None)))


def results_of(statement: Statement) -> tuple[Value, ...]:
    if isinstance(statement, Compute | Operation):
        return statement.results
    return (statement.counter,) if isinstance(statement, Loop) and statement.counter else ()


def changed_by(statement: Statement) -> tuple[Value, ...]:
    """Return the variables to which it may give another value. The elements of a tile do not count."""
    if isinstance(statement, Compute | Call):
        return tuple(statement.changes)
    if isinstance(statement, Assign):
        return (statement.target,)
    return statement.operands[:1] if isinstance(statement, TileOperation) and statement.role == "rebind" else ()


class Invocation(NamedTuple):
    """An emitted function runs an operation, its replay or its adjoint, and that takes the memory of these."""

    operation: Operation
    calls: "tuple[tuple[Function, Variant], ...]" = ()
    workspace: int = 0  # bytes
    unknown_workspace: Literal["", "no-mathdx", "new"] = ""  # why it may take another


class NativeCode(NamedTuple):
    snippets: Mapping[Variant, str]
    # The replay and the adjoint, where it has those snippets. The adjoint's parameters go on with the gradients.
    bodies: "Mapping[Variant, Function]"


class Function(Struct, frozen=True, eq=False, dict=True):
    """A function is a kernel, or one overload of a helper."""

    name: str
    symbol: str
    span: Span
    finished: int = 0  # its place in the order in which builds ended
    parameters: tuple[Value, ...] = ()
    variables: tuple[Value, ...] = ()  # its tiles and stacks, in the order of their allocation
    body: Block = ()
    forward: tuple[Invocation, ...] = ()
    adjoint: tuple[Invocation, ...] | None = None  # the replay, then the reverse; None where Warp emits an empty one
    native: NativeCode | None = None
    overrides: "Mapping[Variant, Function]" = MappingProxyType({})  # its custom gradient and replay, which may call it

    @cached_property
    def statements(self) -> Block:
        return tuple(walk(self.body))

    @cached_property
    def operations(self) -> tuple[Operation, ...]:
        """These are all that Warp built, so a native function has none."""
        found = (each.operation if type(each) is Compute else each for each in self.statements)
        return () if self.native else tuple(each for each in found if isinstance(each, Operation))

    @cached_property
    def made_by(self) -> Mapping[Value, Operation]:
        return {result: each for each in reversed(self.operations) for result in each.results}

    @cached_property
    def computed_by(self) -> Mapping[Value, Compute]:
        return {result: each for each in self.statements if type(each) is Compute for result in each.results}

    @cached_property
    def used(self) -> frozenset[Value]:
        return frozenset(value for statement in self.statements for value in inputs_of(statement))

    @cached_property
    def mutable(self) -> frozenset[Value]:
        return frozenset(value for statement in self.statements for value in changed_by(statement))

    @cached_property
    def helpers(self) -> "tuple[Function, ...]":
        """Each is listed once for each call."""
        called = [((each.callee,) if isinstance(each, Call) else ()) + each.callbacks for each in self.operations]
        return (*(helper for group in called for helper in group), *self.overrides.values())

    @cached_property
    def is_one_line(self) -> bool:
        return len({each.span for each in self.statements if type(each) not in (Assign, Return)} - {None}) <= 1  # type: ignore[union-attr]

    @property
    def has_tiles(self) -> bool:
        return any(value.tile for value in (*self.parameters, *self.variables))

    def origin_of(self, value: Value) -> Span:
        return self.made_by.get(value, self).span


class Entry(NamedTuple):
    function: Function
    symbols: Mapping[str, str]  # by direction
    requested: Mapping[str, int]


class Build(Struct, frozen=True, eq=False, dict=True):
    """A build is one run of the front end over kernels of a module."""

    block_dim: int
    arch: int | None
    entries: tuple[Entry, ...]  # one for each kernel that was asked for, in that order
    functions: tuple[Function, ...]
    # The analysis reads none of the rest, which is for the code that reads and compiles the CUDA.
    source: str
    type_sizes: Mapping[str, int]  # by C++ name
    mathdx_calls: tuple[tuple[str, dict[str, Any]], ...]  # what the source's placeholders stand for
    compile_options: dict[str, Any]
    preamble: str  # the module's own C++, which snippets can call into
    external_builtins: Mapping[str, str]  # those that the program has added to Warp, by their name in C++

    @cached_property
    def call_graph(self) -> CallGraph[Function]:
        return CallGraph({function: function.helpers for function in self.functions})
