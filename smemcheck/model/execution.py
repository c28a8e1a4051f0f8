"""What executing a kernel showed. Each fault happened, so each has a whole witness."""

from typing import Literal

from msgspec import Struct

from smemcheck.model.source import Span
from smemcheck.model.threads import Site

Action = Literal["read", "write", "atomic", "async-write", "barrier", "collective", "exit"]
Space = Literal["tile", "tile-gradient", "tile-stack", "static", "scratch", "dynamic", "global", "freed", "unknown"]


class Event(Struct, frozen=True):
    """What one thread did, and where."""

    site: Site
    action: Action
    thread: int
    block: int


class Memory(Struct, frozen=True):
    """A place in a tile or an array, or near one."""

    space: Space
    name: str = ""
    element: tuple[int, ...] | None = None
    offset: int = 0  # bytes
    size: int = 0  # bytes
    made_at: Span | None = None


class Race(Struct, frozen=True, tag=True):
    """Two accesses that nothing orders. In "query", one thread starts a query on the stack of another that is open."""

    event: Event
    other: Event
    memory: Memory
    scope: Literal["warp", "block", "grid", "query"]


class Divergence(Struct, frozen=True, tag=True):
    """A barrier or a warp collective that some of its threads do not take part in."""

    event: Event
    other: Event | None  # one of those threads, and where it is instead
    kind: Literal["barrier", "collective", "own-mask", "absent-source", "hang"]
    arrived: int = 0


class OutOfBounds(Struct, frozen=True, tag=True):
    """Positions `index` to `index + extent` on an axis that has `length`. An "address" has only its `memory`."""

    event: Event
    memory: Memory
    kind: Literal["index", "view", "subscript", "address", "push"]
    axis: int | None = None
    index: int = 0
    extent: int = 1
    length: int | None = None


class PastRequest(Struct, frozen=True, tag=True):
    """A tile that ends after the dynamic bytes that its launch requests."""

    event: Event
    memory: Memory
    end: int
    requested: int


class UndefinedRead(Struct, frozen=True, tag=True):
    """A read of unwritten shared memory, on whose value the block's results depend."""

    event: Event
    memory: Memory
    result: Site | None  # a store that it changes


class Misalignment(Struct, frozen=True, tag=True):
    event: Event
    memory: Memory
    required: int


Fault = Race | Divergence | OutOfBounds | PastRequest | UndefinedRead | Misalignment


class Execution(Struct, frozen=True):
    """The watched launches of one pass."""

    faults: tuple[Fault, ...] = ()
    is_complete: bool = True  # none was abandoned

    def merged(self, other: "Execution | None") -> "Execution":
        """A fault that both have keeps its first witness."""
        if other is None:
            return self
        distinct: dict[object, Fault] = {}
        for fault in (*self.faults, *other.faults):
            distinct.setdefault(_identity(fault), fault)
        return Execution(tuple(distinct.values()), self.is_complete and other.is_complete)


def _identity(fault: Fault) -> object:
    other = fault.other if isinstance(fault, Race | Divergence) else None
    kind = fault.scope if isinstance(fault, Race) else None
    return type(fault), kind, frozenset((fault.event.site, other and other.site))
