"""What the front end made of each function, as plain data that holds no Warp object."""

import math
from dataclasses import dataclass, field
from typing import Any

from smemcheck.core.model import Promotion
from smemcheck.core.source import Span

ALIGNMENT = 16
VIEW_OPERATIONS = frozenset({"tile_view", "tile_transpose", "tile_broadcast", "tile_reshape", "tile_squeeze"})


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@dataclass(eq=False)
class TileType:
    """A tile's type after every promotion. Variables that share one in Warp share it here."""

    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    shared: bool
    owner: bool
    promoted_by: "tuple[Routine, str, Span] | None" = None

    @property
    def dense_bytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    def promotion(self, holder: "Routine") -> Promotion | None:
        if self.promoted_by is None:
            return None
        promoter, operation, span = self.promoted_by
        return Promotion(operation, span, late=promoter.finished > holder.finished)


@dataclass(eq=False)
class Value:
    name: str = ""
    tile: TileType | None = None
    stack: TileType | None = None  # a tile stack, as a tile of its capacity
    constant: int | None = None
    by_reference: bool = False  # a parameter through which the caller's own tile is reached
    made_by: "Operation | None" = None

    @property
    def owns_shared(self) -> bool:
        return self.tile is not None and self.tile.shared and self.tile.owner


@dataclass(eq=False)
class Operation:
    name: str
    span: Span
    step: int
    operands: list[Value]  # in the order of the C++ call
    results: list[Value]
    callee: "Routine | None" = None
    callbacks: "list[Routine]" = field(default_factory=list)
    is_grad: bool = False
    conditional: bool = False  # inside an `if`
    unrolled: bool = False  # inside a loop that Warp unrolled
    loops: tuple[int, ...] = ()  # the run-time loops around it, outermost first
    mathdx: str = ""  # how MathDx addresses its operands: "dense", "strided", or "" where MathDx is not used
    reserved: int = 0  # workspace that a builtin told Warp to reserve


@dataclass(eq=False)
class Routine:
    """A kernel, or one overload of a helper."""

    name: str
    symbol: str
    span: Span
    finished: int = 0  # its place in the order in which builds ended
    parameters: list[Value] = field(default_factory=list)
    variables: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    # The statements that call something, each with the operation that emitted it.
    forward: list[tuple[Operation, str]] = field(default_factory=list)
    adjoint: list[tuple[Operation, str]] | None = None  # None where Warp emits an empty adjoint
    snippets: dict[str, str] | None = None  # native code by "forward", "replay" and "adjoint"
    custom_grad: "Routine | None" = None
    custom_replay: "Routine | None" = None

    @property
    def has_tiles(self) -> bool:
        return any(value.tile for value in (*self.parameters, *self.variables))

    def helpers(self) -> "list[Routine]":
        called = [each for operation in self.operations for each in (operation.callee, *operation.callbacks)]
        return [each for each in (*called, self.custom_grad, self.custom_replay) if each is not None]


@dataclass
class Entry:
    routine: Routine
    symbols: dict[str, str]  # by direction
    requested: dict[str, int]


@dataclass
class Build:
    """One run of the front end over kernels of a module."""

    block_dim: int
    arch: int | None
    source: str
    entries: list[Entry]  # one for each kernel that was asked for, in that order
    routines: list[Routine]
    type_sizes: dict[str, int]  # by C++ name
    mathdx_calls: list[tuple[str, dict[str, Any]]]  # what the source's placeholders stand for
    compile_options: dict[str, Any]
    preamble: str  # the module's own C++, which snippets can call into
