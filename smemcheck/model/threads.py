"""This module holds what was seen of a block's threads.

Each fact names its witness; the rules decide what is a fault, and how grave.
"""

from typing import Literal

from msgspec import Struct

from smemcheck.model.source import Label, Span

# What a fact rests on, surest first: it holds once its line is reached; it needs particular data; or it holds if the
# last index of `wp.tid()` is the thread, which no launch says; or it holds for sizes that a factory's callers allow.
Basis = Literal["witness", "data", "assumed-launch", "guessed-sizes"]
Staleness = Literal["overwritten", "transposed", "not-replayed", "reordered", "break"]
StrideCause = Literal["bare-pointer", "annotation", "reshape", "rank", "vector-store"]


class Site(Struct, frozen=True):
    span: Span
    operation: str
    calls: tuple[Label, ...] = ()  # those that lead to it from the kernel, innermost first
    given: tuple[tuple[str, int], ...] = ()  # values of the launch that nothing rules out, and that the fact needs
    is_on_cpu: bool = False  # the fact holds only there, where a block is one thread
    is_native: bool = False  # it is a line of C++, which no fix rewrites


class Witness(Struct, frozen=True):
    thread: int | None = None  # None where it is the same for all
    iteration: int | None = None  # of the innermost run-time loop, from 0
    block: int | None = None


class OutOfBounds(Struct, frozen=True):
    """The access takes positions `start` to `start + extent` on one axis, which has `length`."""

    site: Site
    basis: Basis
    kind: Literal["index", "view", "window", "array", "variable"]  # of a `__shared__` variable, it counts bytes
    subject: str  # the tile's or the array's name, if it has one
    axis: int
    rank: int
    start: int
    extent: int
    length: int | None  # None where only its start is known
    witness: Witness
    made_at: Span | None = None


class DivergentBarrier(Struct, frozen=True):
    """These are the threads that reach an operation which needs more of them."""

    site: Site
    basis: Basis
    # Each must wait there, or has elements to do, or is in the mask of a collective; or one that is not joins it.
    need: Literal["barrier", "share", "collective", "own-mask"]
    cause: Literal["branch", "loop", "return", "short-block"]
    arrived: int | None  # None where the data decides
    block_dim: int
    witness: Witness  # one that does not arrive
    branch: Span | None
    origin: Span | None  # the value that differs between threads
    left_at: Span | None = None  # the `return`, `break` or `continue`
    others: tuple[Site, ...] = ()  # more operations behind the same branch


class RacingAccess(Struct, frozen=True):
    site: Site
    writes: bool
    thread: int | None  # None where the builtin picks it
    operand: str = ""
    position: int | None = None


class Race(Struct, frozen=True):
    """Two threads touch one shared byte with no barrier between, and at least one of them writes."""

    first: RacingAccess
    second: RacingAccess
    basis: Basis
    subject: str
    byte: int | None  # of its buffer
    is_one_operation: bool = False
    is_within_warps: bool = False  # the two are always in one warp, which mostly runs in step
    is_one_element: bool = False  # that every thread reads and writes
    is_scratch: bool = False  # the builtin's own static memory, which `subject` describes
    is_query: bool = False  # the first starts a BVH or mesh query, and the second goes on with an earlier one
    is_reused: bool = False  # the two tiles are of different calls, and share the bytes
    is_variable: bool = False  # a `__shared__` one
    skipped_barrier: Span | None = None  # the branch that holds the only barrier between them


class ArrayAccess(Struct, frozen=True):
    site: Site
    kind: Literal["read", "write", "atomic"]
    thread: int | None  # None where the data picks it
    block: int | None = None  # where the other access is of another block


class ArrayRace(Struct, frozen=True):
    """Two threads of a block, or two blocks, touch one element of a global array in no fixed order."""

    site: Site  # of one that writes
    basis: Basis
    subject: str
    first: ArrayAccess
    second: ArrayAccess
    is_within_warps: bool = False


class RepeatedUpdate(Struct, frozen=True):
    """These are threads that all make the same update of one element."""

    site: Site
    basis: Basis
    subject: str
    times: int
    is_global: bool = False


class UnwrittenRead(Struct, frozen=True):
    site: Site
    basis: Basis
    subject: str
    made_at: Span
    element: tuple[int, ...]
    unwritten: int  # of the elements that it reads
    written_under: Span | None = None  # the condition under which something writes it
    is_variable: bool = False  # a `__shared__` one


class Alignment(Struct, frozen=True):
    """This is an access that moves `required` bytes at a time, at `remainder` bytes past a multiple of that."""

    site: Site
    basis: Basis
    kind: Literal["view", "address", "pitch", "gaps", "pointer"]
    subject: str
    required: int
    remainder: int
    witness: Witness
    made_at: Span | None = None


class StrideMismatch(Struct, frozen=True):
    """An operation takes a tile to have other strides or another rank than it has."""

    site: Site
    basis: Basis
    cause: StrideCause
    subject: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    assumed: tuple[int, ...]  # the strides that are used, or for "rank" the shape
    operand: str = ""
    position: int | None = None
    is_written: bool = False
    made_at: Span | None = None
    passed_at: tuple[Span, int] | None = None  # the call that first hands it to a helper, and as which argument


class BlockNeed(Struct, frozen=True):
    """This is an operation that asks something of the block, which it does not get."""

    site: Site
    basis: Basis
    block_dim: int
    need: str
    effect: str
    sizes: tuple[int, ...] = ()  # nearby values of block_dim that do
    fixed_in: str = ""  # the release that needs it no longer


class OtherBlock(Struct, frozen=True):
    """The kernel is written for another block than it gets.

    Its threads step by a `stride`, or take one of so many `rows` each. Or it is launched with too low a `rank` to have
    a thread's index, or with a `row-length` that is not the block's. `expected` is that figure.
    """

    site: Site
    basis: Basis
    kind: Literal["stride", "rows", "rank", "row-length"]
    block_dim: int
    expected: int
    indices_at: Span | None = None  # its `wp.tid()`
    launched_at: Span | None = None  # where it is known from the source
    run: int = 1  # the neighbouring elements that a thread takes with each stride, which `expected` leaves out


class UnevenArgument(Struct, frozen=True):
    """This is a cooperative operation whose threads each pass it another array or offset."""

    site: Site
    basis: Basis
    origin: Span | None
    is_plain_launch: bool


class StackPush(Struct, frozen=True):
    site: Site
    basis: Basis
    held: int  # at least, had there been room
    capacity: int
    is_result_used: bool
    made_at: Span


class WrongGradient(Struct, frozen=True):
    """The statement at `site` spoils the adjoint of the `other`, and with it the gradients of the `inputs`."""

    site: Site
    basis: Basis
    cause: Staleness | Literal["repeated-store", "race", "scratch", "frame"]
    subject: str
    other: Site
    inputs: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()  # the arrays that it needs to have a gradient, where no launch says so
    loop: Span | None = None
    barrier: Site | None = None  # it orders the two in the forward pass only
    threads: int = 0  # that store to one element
    is_within_warps: bool = False

    @property
    def is_race(self) -> bool:
        return self.cause in ("race", "scratch", "frame")


Fact = (
    OutOfBounds
    | DivergentBarrier
    | Race
    | ArrayRace
    | RepeatedUpdate
    | UnwrittenRead
    | Alignment
    | StrideMismatch
    | BlockNeed
    | OtherBlock
    | UnevenArgument
    | StackPush
    | WrongGradient
)


class ThreadFacts(Struct, frozen=True, omit_defaults=True):
    out_of_bounds: tuple[OutOfBounds, ...] = ()
    divergent_barriers: tuple[DivergentBarrier, ...] = ()
    races: tuple[Race, ...] = ()
    array_races: tuple[ArrayRace, ...] = ()
    repeated_updates: tuple[RepeatedUpdate, ...] = ()
    unwritten_reads: tuple[UnwrittenRead, ...] = ()
    alignments: tuple[Alignment, ...] = ()
    stride_mismatches: tuple[StrideMismatch, ...] = ()
    block_needs: tuple[BlockNeed, ...] = ()
    other_blocks: tuple[OtherBlock, ...] = ()
    uneven_arguments: tuple[UnevenArgument, ...] = ()
    pushes: tuple[StackPush, ...] = ()
    wrong_gradients: tuple[WrongGradient, ...] = ()

    @classmethod
    def of(cls, facts: list[Fact]) -> "ThreadFacts":
        kinds = (
            OutOfBounds,
            DivergentBarrier,
            Race,
            ArrayRace,
            RepeatedUpdate,
            UnwrittenRead,
            Alignment,
            StrideMismatch,
            BlockNeed,
            OtherBlock,
            UnevenArgument,
            StackPush,
            WrongGradient,
        )
        return cls(*(tuple(fact for fact in facts if type(fact) is kind) for kind in kinds))  # type: ignore[arg-type]
