"""This module describes a tile builtin: what it reads and writes, in which order, and where its barriers are."""

from collections.abc import Callable
from typing import Literal, NamedTuple

# What the analysis must know of a builtin beyond its steps.
Role = Literal[
    "plain",  # each thread acts alone, or the steps say it all
    "empty",
    "fill",
    "lanes",  # one element from each thread
    "untile",
    "load",
    "store",
    "map",  # each element of the result is made by one thread
    "rebind",  # the assignment of a variable that a loop carries
    "reduce",
    "axis-reduce",
    "collective",  # every thread of the block has a share of the work
    "window",
    "view",
    "transpose",
    "reshape",
    "broadcast",
    "squeeze",
    "read",  # these three are of one element, which each thread picks for itself
    "write",
    "update",
    "stack",
    "push",
    "pop",
    "clear",
]
VIEW_ROLES = frozenset({"view", "transpose", "reshape", "broadcast", "squeeze"})
ELEMENT_ROLES = frozenset({"read", "write", "update"})
Trait = Literal[
    "adds",  # the sum of its operands
    "copies",  # its operand, element for element
    "counts",  # its elements are a range
    "idempotent",  # an update that may be repeated
    "measures",  # gives a tile's length, and reads no element
    "merges",  # Warp's choice between the values of two branches
    "permutes",  # moves the elements of all its operands alike
    "random",  # each thread draws its own elements
    "scales",  # it multiplies what it updates by `beta`, and does not read that if `beta` is 0
]
# Which thread touches which element. An output is one element of a reduction along an axis.
Distribution = Literal[
    "each",  # element i in row-major order belongs to thread i % block_dim
    "wide",  # as "each", but by pieces of 16 or 4 bytes where the tile and the array allow
    "packed",  # as "each", but by pieces of 16 bytes where the array allows, as if the tile were dense
    "first-thread",
    "all-threads",  # every thread touches every element
    "columns",  # a thread has a column, and the first has a vector
    "thread-per-output",
    "warp-per-output",
    "block-per-output",
    "warp-leaders",  # the first thread of the warp that has this output
    "indices",  # an index tile: a thread reads the indices of the elements that it moves
    "gathered",  # the elements that an index tile names
    "any",  # not modelled
]
# Which of a tile's elements are touched. A triangle includes the diagonal.
Region = Literal["whole", "lower", "upper", "first-element", "first-output"]
# Which formula bounds its static shared memory.
StaticKind = Literal[
    "none",
    "reduction",
    "reduction-in-adjoint",
    "solver",
    "scan",
    "sort",
    "print",
    "extract",
    "broadcast",
    "tiled-query",
    "query",  # of one thread
    "unknown",
]
EVERY_TILE = "*"
RESULT = "="
# Shared memory that a builtin uses and the source does not name.
WORKSPACE = "<workspace>"  # on the allocator's stack, for the length of the call
SCRATCH = "<scratch>"  # static: the outputs of a reduction along an axis
STACK_ITEMS, STACK_COUNT = "<items>", "<count>"
BVH_FLAG, MESH_FLAG = "<bvh flag>", "<mesh flag>"  # static: whether the block's tiled query has more
HIDDEN = frozenset({WORKSPACE, SCRATCH, STACK_ITEMS, STACK_COUNT, BVH_FLAG, MESH_FLAG})


class Step(NamedTuple):
    """A step is one thing that a builtin does.

    `set` assigns the result, which for a shared tile is a write with a barrier on both sides.
    """

    action: Literal["barrier", "read", "write", "update", "set"]
    operand: str = ""  # a parameter's name; for a barrier, one that must be shared for the barrier to be there
    distribution: Distribution = "each"
    region: Region = "whole"
    only_at: Callable[[int], bool] | None = None  # these values of block_dim
    in_registers: bool = False  # the barrier is there if its operand is not shared


class Builtin(NamedTuple):
    role: Role
    steps: tuple[Step, ...] = ()
    adjoint_barrier: Literal["never", "always", "if-shared"] = "never"
    static: StaticKind = "none"
    bare: tuple[str, ...] = ()  # operands that MathDx or the sort gets as a pointer
    trait: Trait | None = None

    @property
    def is_view(self) -> bool:
        return self.role in VIEW_ROLES

    @property
    def written(self) -> set[str]:
        return {step.operand for step in self.steps if step.action in ("write", "update")}
