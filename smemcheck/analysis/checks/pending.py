"""Accesses to shared memory, and keeping those since the last barrier so that the ones that meet are found quickly."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from smemcheck.analysis.domain.paths import Condition, Path
from smemcheck.analysis.domain.values import Buffer
from smemcheck.ir.program import Operation
from smemcheck.model.source import Span
from smemcheck.model.threads import Site

SOME_THREAD = -1  # in place of a thread that a builtin picks
_FEW = 16  # accesses, which are quicker to compare one by one than to index


class Footprint(NamedTuple):
    """One entry for each thread and element that it touches."""

    threads: Any
    marks: Any  # the element's first byte on the allocator's stack, or a hash of that if it is not known
    is_exact: bool


@dataclass(eq=False)
class Access:
    site: Site
    buffer: Buffer
    writes: bool
    path: Path
    sources: int  # of its addresses
    measure: Callable[[], Footprint]  # most accesses meet no other, and are never measured
    execution: int  # the same for the accesses of one operation
    operand: str = ""
    position: int | None = None
    is_component: bool = False  # of a vector or matrix element
    operation: Operation | None = None
    feeds_only: Operation | None = None  # a masked write, without which the value that is read goes unused
    conditions: dict[int, Condition] = field(default_factory=dict)  # the unknown ones, by key
    skipped_barrier: Span | None = None
    warp_barriers: int = 0  # how many came before it

    @functools.cached_property
    def footprint(self) -> Footprint:
        return self.measure()

    def sure_footprint(self) -> Footprint:
        threads, marks, is_exact = self.footprint
        is_sure = (threads == SOME_THREAD) | self.path.sure[threads]
        return Footprint(threads[is_sure], marks[is_sure], is_exact)

    def as_it_matters_to(self, write: "Access") -> "Access":
        """What a thread reads for a scatter that masks it out is thrown away, so its order does not matter."""
        if self.feeds_only is None or self.feeds_only is not write.operation:
            return self
        threads, marks, is_exact = self.footprint
        is_used = write.path.may[threads]
        used = Footprint(threads[is_used], marks[is_used], is_exact)
        return replace(self, path=write.path, conditions=self.conditions | write.conditions, measure=lambda: used)


class Pending:
    """The reads, or the writes, of one buffer."""

    def __init__(self) -> None:
        self.accesses: list[Access] = []
        self._indexed = 0
        self._owners: dict[int, int] = {}  # by address, the one thread that touches it, else SOME_THREAD
        self._users: dict[int, list[int]] = {}  # by address, places in `accesses`
        self._distinct: set[Hashable] = set()
        self._kinds: dict[Hashable, int] = {}  # the place of the first of each

    def near(self, access: Access) -> list[Access]:
        """All that share an address with it from another thread, and one of each kind whose address may be any."""
        if len(self.accesses) <= _FEW:
            return self.accesses
        for place in range(self._indexed, len(self.accesses)):
            self._index(place)
        self._indexed = len(self.accesses)
        places = set(self._kinds.values())
        threads, marks, _ = access.footprint
        entries = zip(threads.tolist(), marks.tolist(), strict=True)
        owners = self._owners
        met = {mark for thread, mark in entries if mark in owners and (thread == SOME_THREAD or owners[mark] != thread)}
        places.update(*(self._users[mark] for mark in met))
        return [self.accesses[place] for place in sorted(places)]

    def _index(self, place: int) -> None:
        access = self.accesses[place]
        threads, marks, is_exact = access.footprint
        varies = any(each.varies for each in access.conditions.values())
        kind = (access.site.span, access.sources, is_exact, len(marks), varies, access.is_component)
        self._kinds.setdefault(kind, place)
        circumstances = (access.path.may.tobytes(), *access.conditions, access.warp_barriers)
        identity = (kind, circumstances, threads.tobytes(), marks.tobytes())
        if identity in self._distinct:
            return
        self._distinct.add(identity)
        for thread, mark in zip(threads.tolist(), marks.tolist(), strict=True):
            if self._owners.setdefault(mark, thread) != thread:
                self._owners[mark] = SOME_THREAD
        for mark in set(marks.tolist()):
            self._users.setdefault(mark, []).append(place)
