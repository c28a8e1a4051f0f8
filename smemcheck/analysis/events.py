"""The interpreter tells the checks what a block does with events, chiefly `Access`, `Barrier` and `Unknown`.

An event says what happens, and never whether that is a fault. It stands for all the threads of the block at once.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from smemcheck.analysis.adjoints.flow import Activity, Place, StaleValue
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.arrays import ArrayRegion, ArrayWindow
from smemcheck.analysis.domain.indexing import Bounds, SharedArguments
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.values import Buffer, Contents, Shared, Tile
from smemcheck.ir.program import Operation
from smemcheck.model.kernel import Direction
from smemcheck.model.source import Span
from smemcheck.model.threads import Basis, Site, StrideCause

SOME_THREAD = -1  # in place of a thread that a builtin picks


class Context(NamedTuple):
    """This says which threads carry out which operation, and how they got there."""

    operation: Operation
    site: Site  # with the call path
    path: Path  # the threads, and their conditions
    has_adjoint: bool  # a backward pass runs the adjoint of the operation
    native: Span | None  # the function, if the operation is part of a native snippet
    iteration: int | None  # of the innermost run-time loop
    time: int  # the same for the events of one operation
    timeline: int  # 0, or the call of a custom gradient or replay. Only events of one timeline follow each other

    @property
    def direction(self) -> Direction:
        return "backward" if self.timeline else "forward"


class Footprint(NamedTuple):
    """This has one entry for each thread and element, whether or not that thread is on the path."""

    threads: Vector
    addresses: Vector  # the element's first byte on the allocator's stack, or a hash of that if it is not known
    is_exact: bool


class Element(NamedTuple):
    """Each thread picks an element for itself."""

    components: list[Number]  # the indices that go on into a vector or a matrix
    value: Number | None  # what it writes or adds
    feeds_only: Operation | None  # a masked write, without which the value that is read goes unused
    old: Number | None = None  # of a write to a tile: what a read of the element would have given just before


class AssumedLayout(NamedTuple):
    """The operation takes a tile to have other strides, or another rank, than it has."""

    cause: StrideCause
    operand: str
    tile: Shared
    assumed: tuple[int, ...]


class Push(NamedTuple):
    held: int  # at least, had there been room
    capacity: int
    made_at: Span
    is_result_used: bool


class PointerUse(NamedTuple):
    """This is an access of native code, or to an array that wraps an address. Its `start` counts bytes."""

    size: int
    alignment: int
    may_be_discarded: bool  # what it reads


class Access(Struct, frozen=True, eq=False, dict=True):
    """Threads touch memory.

    An `update` reads and then writes. An `assign` writes a whole result, with a barrier on both sides. An `address`
    only points into memory, as a view does, and an `allocate` leaves its tile unwritten.
    """

    context: Context
    space: Literal["shared", "global"]
    kind: Literal["read", "write", "update", "atomic", "assign", "address", "allocate"]
    buffer: Buffer | None = None  # None in global memory, and where it is not known
    start: Number | None = None  # each thread's first element in the buffer
    measure: Callable[[], Footprint] | None = None  # most accesses meet no other, and are never measured
    sources: int = 0  # of its addresses
    basis: Basis = "witness"  # of its touching all of its footprint
    doubt: str | None = None  # why it is not proved to stay in its tile: empty if it is, and None if it does not count
    operand: str = ""
    # The rest is what only some accesses have.
    tile: Shared | None = None
    source: Tile | None = None  # the tile whose elements it writes, or adds
    originals: tuple[Tile, ...] = ()  # an `assign` copies one of these, and `sources` decide which
    element: Element | None = None
    bounds: Bounds | None = None
    arguments: SharedArguments | None = None
    layout: AssumedLayout | None = None
    array: ArrayWindow | None = None  # the global side of a load or a store
    region: ArrayRegion | None = None  # what it touches of a global array
    is_vectorized: bool = False  # each thread moves 16 bytes at a time
    push: Push | None = None
    pointer: PointerUse | None = None

    @cached_property
    def footprint(self) -> Footprint:
        assert self.measure is not None
        return self.measure()

    @property
    def reads(self) -> bool:
        return self.kind in ("read", "update", "atomic")

    @property
    def writes(self) -> bool:
        return self.kind in ("write", "update", "atomic")


class Work(NamedTuple):
    """The first `workers` threads each have a share of an operation on whole tiles."""

    workers: int
    has_barrier: bool
    inputs: list[Contents]
    result: Contents | None
    array: ArrayWindow | None
    provider: Number | None = None  # the one thread whose value fills the result


class Collective(NamedTuple):
    """The lanes that a mask names wait for each other."""

    kind: str
    mask: Number
    orders_writes: bool  # a shuffle or a vote orders only the reads before it
    distance: int = 0  # of a shuffle down or a butterfly, where it is known


class Arrival(NamedTuple):
    """Some of the threads that a named barrier waits for come to it."""

    name: int | None  # None where that, or which threads come, is not known
    expected: int
    arrived: int
    waits: bool


class Barrier(Struct, frozen=True, eq=False):
    """Threads come to a point that they are meant to reach together."""

    context: Context
    scope: Literal["block", "warp", "none"]  # the threads whose accesses it orders
    waits: Literal["always", "in-adjoint", "never"]  # for every thread of the block
    work: Work | None = None
    groups: Vector | None = None  # where it orders only some threads: for each, the lowest that it is ordered with
    collective: Collective | None = None
    arrivals: tuple[Arrival, ...] = ()


class Unknown(NamedTuple):
    """Something was not followed.

    It leaves the whole `kernel` unchecked, or one `access` or its `adjoint` unproved. An `approximation` stands for
    more work, which is done if a question turns on it. After an `order`, events do not come in the order of time.
    """

    leaves: Literal["kernel", "access", "adjoint", "approximation", "order"]
    span: Span | None
    reason: str
    help: str = ""
    has_adjoint: bool = False  # the access has an adjoint, which is not followed either
    buffer: Buffer | None = None  # it may write any of this
    sources: int = 0  # of a question that it leaves open by itself


class Taped(NamedTuple):
    """In a launch that is differentiated, threads come to a statement. The events that follow are its own."""

    place: Place
    path: Path
    activity: Activity | None  # None where no gradient comes to its adjoint
    stale: Mapping[StaleValue, Activity]  # what its adjoint depends on
    whole: Activity  # of the kernel
    is_retraced: bool  # the backward pass is sure to come to it with the same indices


class AdjointBarrier(NamedTuple):
    """The reverse sweep has a barrier after the adjoint of the statement, or in a replay of the code that ends here."""

    is_of_replay: bool = False
    cleared: Buffer | None = None  # a helper's first tile, whose gradient its adjoint clears before that barrier


class RangeTest(NamedTuple):
    """Each thread tests whether its `position` lies before `stop`, to tell whether it has an element to do."""

    context: Context
    position: Number
    stop: Number | None  # None where all have one, and there is no test
    is_carried: bool  # a loop moves the position on


class BrokenAssertion(NamedTuple):
    """The kernel asserts what this launch's values do not keep to."""

    span: Span | None


Event = Access | Barrier | Unknown | Taped | AdjointBarrier | RangeTest | BrokenAssertion


def text_of(event: Event) -> str:
    """Give an event as one line, for `--dump events`."""
    if isinstance(event, AdjointBarrier):
        return "AdjointBarrier" + " of a replay" * event.is_of_replay
    if isinstance(event, Taped):
        inputs, outputs = (",".join(sorted(each)) or "none" for each in event.activity or Activity())
        return f"Taped {getattr(event.place.statement, 'name', '')} inputs={inputs} outputs={outputs}"
    if isinstance(event, Unknown):
        return f"line {event.span.line if event.span else '?'}: Unknown {event.leaves}: {event.reason}"
    if isinstance(event, BrokenAssertion):
        return f"line {event.span.line if event.span else '?'}: BrokenAssertion"
    site, path = event.context.site, event.context.path
    if isinstance(event, RangeTest):
        text = f"RangeTest from={lanes.at(event.position.offset, 0)} stop={(event.stop and event.stop.constant) or '?'}"
    elif isinstance(event, Barrier):
        text = f"Barrier scope={event.scope} waits={event.waits}"
        text += f" workers={event.work.workers}" if event.work else ""
    else:
        name = event.region.name if event.region else event.buffer.name if event.buffer else ""
        text = f"Access {event.space} {event.kind} {name or '?'}"
        if event.buffer and event.measure and event.footprint.is_exact and len(addresses := event.footprint.addresses):
            text += f" bytes={addresses.min()}..{addresses.max() + event.buffer.itemsize - 1}"
    lines = " from ".join(f"line {span.line}" for span in (site.span, *(call.span for call in site.calls)))
    return f"{lines}: {text} threads={path.may.sum()}" + (" if some condition holds" if path.unknowns else "")
