"""The accesses since the last barrier, and which of them clash."""

from typing import NamedTuple

import numpy

from smemcheck.analysis import limits
from smemcheck.analysis.checks.pending import SOME_THREAD, Access, Footprint, Pending
from smemcheck.analysis.checks.record import Record, doubts_about
from smemcheck.analysis.domain.paths import Condition, Path
from smemcheck.analysis.domain.sources import GENERAL, Sources, are_related, is_of_data
from smemcheck.analysis.domain.values import Buffer
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.kernel import Direction
from smemcheck.model.threads import Basis, Race, RacingAccess


class Clash(NamedTuple):
    first_thread: int
    second_thread: int
    mark: int | None
    is_within_warps: bool


class Emptied(Exception):
    """A barrier has left no access pending."""


class Interval:
    def __init__(self, sources: Sources, record: Record) -> None:
        self._sources, self._record = sources, record
        self._reads: dict[Buffer, Pending] = {}
        self._writes: dict[Buffer, Pending] = {}
        self._warp_barriers = self._comparisons = 0
        self.times_emptied = 0
        self.stops_when_emptied = False

    @property
    def pending(self) -> list[Access]:
        return [each for group in (*self._writes.values(), *self._reads.values()) for each in group.accesses]

    def restore(self, pending: list[Access]) -> None:
        self._reads, self._writes = {}, {}
        for access in pending:
            self._keep(access)

    def _keep(self, access: Access) -> None:
        groups = self._writes if access.writes else self._reads
        if access.buffer not in groups:
            groups[access.buffer] = Pending()
        groups[access.buffer].accesses.append(access)

    def warp_barrier(self) -> None:
        """It orders only the accesses of threads that are in one warp."""
        self._warp_barriers += 1

    def barrier(self, path: Path) -> None:
        conditions = path.unknowns
        self.restore([each for each in self.pending if self._outlasts(each, conditions)] if conditions else [])
        if not self._reads and not self._writes:
            self.times_emptied += 1
            if self.stops_when_emptied:
                raise Emptied

    def _outlasts(self, access: Access, conditions: list[Condition]) -> bool:
        """Whether some run has the access and not this barrier. A loop is taken to make at least one iteration."""
        further = [each for each in conditions if each.key not in access.conditions]
        if any(not each.varies and each.opposite_key in access.conditions for each in further):
            return True
        if len(further) != 1 or access.skipped_barrier or further[0].varies or further[0].is_iteration:
            return False
        (branch,) = further
        if any(self._sources.share_data(branch.sources, each.sources) for each in access.conditions.values()):
            return False
        access.conditions[branch.opposite_key] = branch.opposite()
        access.skipped_barrier = branch.span
        return True

    def touch(self, access: Access, direction: Direction) -> None:
        access.conditions = {each.key: each for each in access.path.unknowns}
        access.warp_barriers = self._warp_barriers
        groups = [*self._writes.items(), *(self._reads.items() if access.writes else ())]
        overlapping = [group for buffer, group in groups if _share_bytes(buffer, access.buffer)]
        for earlier in (each for group in overlapping for each in group.near(access)):
            if earlier.is_component and access.is_component:
                continue
            if (overlap := self._overlap(earlier.as_it_matters_to(access), access)) is not None:
                written = access if access.writes else earlier
                self._record.add(("overlap", written.site.span), direction, overlap)
                if not doubts_about(overlap) or len(access.path.may) <= WARP_SIZE:  # else a graver one may follow
                    break
        self._keep(access)

    def _overlap(self, first: Access, second: Access) -> Race | None:
        self._comparisons += 1
        if self._comparisons > limits.MOST_COMPARISONS:
            most = limits.MOST_COMPARISONS
            raise limits.PastLimit(f"the search for races stopped at the limit of {most:,} pairs of accesses")
        is_warp_ordered = first.warp_barriers != second.warp_barriers
        if is_warp_ordered and len(first.path.may) <= WARP_SIZE:
            return None
        sources, conditions = first.sources | second.sources, [*first.conditions.values(), *second.conditions.values()]
        basis: Basis | None = "witness"
        clash = _clash(first.sure_footprint(), second.sure_footprint())
        if clash is None:
            clash, basis = _possible_clash(first, second), "data"
        if clash is None:
            if not (first.footprint.is_exact and second.footprint.is_exact):
                self._record.want(first.sources)
                self._record.want(second.sources)
                if not _are_alike(first.footprint, second.footprint):
                    self._record.leave_open(second.site.span, sources)
            if _clash(first.footprint, second.footprint):
                self._record.want_all(conditions)
                self._record.leave_open(second.site.span, sources, conditions)
            return None
        if is_warp_ordered and clash.is_within_warps:
            return None
        self._record.want(first.sources)
        self._record.want(second.sources)
        self._record.want_all(conditions)
        if any(not each.varies and each.opposite_key in first.conditions for each in second.conditions.values()):
            return None
        if (together := self._both_happen(first, second)) is None:
            self._record.leave_open(second.site.span, sources, conditions)
            return None
        is_reused = first.buffer is not second.buffer
        marks = numpy.concatenate([first.footprint.marks, second.footprint.marks])
        is_one_element = second.writes and bool((marks == marks[0]).all()) and len(first.footprint.marks) > 1
        if is_one_element and len(first.path.may) <= WARP_SIZE and first.path is second.path:
            return None  # a lone warp that has not parted reads it in one step and writes it in the next
        return Race(
            first=_touch(first, clash.first_thread),
            second=_touch(second, clash.second_thread),
            basis="data" if "data" in (basis, together) else "witness",
            subject=first.buffer.name,
            byte=None if clash.mark is None else clash.mark - first.buffer.base,
            is_one_operation=first.execution == second.execution,
            is_within_warps=clash.is_within_warps or len(first.path.may) <= WARP_SIZE,
            is_one_element=is_one_element,
            is_scratch=first.buffer.is_scratch,
            is_reused=is_reused,
            skipped_barrier=first.skipped_barrier,
        )

    def _both_happen(self, first: Access, second: Access) -> Basis | None:
        """Whether one run has both accesses: for sure once the second is reached, for some data, or not as known."""
        only_first = [each for key, each in first.conditions.items() if key not in second.conditions]
        only_second = [each for key, each in second.conditions.items() if key not in first.conditions]
        branches = (
            [each for each in only_first if not each.is_iteration],
            [each for each in only_second if not each.is_iteration],
        )
        if any(self._sources.share_data(one.sources, other.sources) for one in branches[0] for other in branches[1]):
            return None
        addresses = (first.sources | second.sources) & ~GENERAL
        selecting = [
            each for each in second.conditions.values() if not each.varies and are_related(each.sources, addresses)
        ]
        open_conditions = [each for each in (*only_first, *only_second, *selecting) if not each.varies]
        if all(each.is_iteration or is_of_data(each.sources) for each in open_conditions):
            return "data" if open_conditions else "witness"
        return None


def _touch(access: Access, thread: int) -> RacingAccess:
    return RacingAccess(
        access.site, access.writes, None if thread == SOME_THREAD else thread, access.operand, access.position
    )


def _are_alike(first: Footprint, second: Footprint) -> bool:
    """Whether each thread has one address in both, whatever that is."""
    return numpy.array_equal(first.threads, second.threads) and numpy.array_equal(first.marks, second.marks)


def _share_bytes(one: Buffer, other: Buffer) -> bool:
    return one.base < other.base + other.size * other.itemsize and other.base < one.base + one.size * one.itemsize


def _clash(first: Footprint, second: Footprint) -> Clash | None:
    """Two entries with one address and different threads."""
    if not len(first.marks) or not len(second.marks):
        return None
    order = numpy.lexsort((second.threads, second.marks))
    marks, threads = second.marks[order], second.threads[order]
    starts, ends = numpy.searchsorted(marks, first.marks), numpy.searchsorted(marks, first.marks, side="right")
    met = numpy.flatnonzero(ends > starts)
    own = first.threads[met]
    lowest, highest = threads[starts[met]], threads[ends[met] - 1]
    other = numpy.where(abs(lowest - own) > abs(highest - own), lowest, highest)
    is_picked = (own == SOME_THREAD) | (other == SOME_THREAD)
    differs = is_picked | (other != own)
    if not differs.any():
        return None
    across_warps = is_picked | (lowest // WARP_SIZE != own // WARP_SIZE) | (highest // WARP_SIZE != own // WARP_SIZE)
    at = int(numpy.argmax(across_warps if across_warps.any() else differs))
    mark = int(first.marks[met[at]]) if first.is_exact else None
    return Clash(int(own[at]), int(other[at]), mark, not across_warps.any())


def _possible_clash(first: Access, second: Access) -> Clash | None:
    """One access is known, and data decides the other's threads or addresses."""
    for known, other in ((first, second), (second, first)):
        varying = [each for each in other.conditions.values() if each.varies]
        is_certain = known.footprint.is_exact and not any(each.varies for each in known.conditions.values())
        if not is_certain or not all(is_of_data(each.sources) for each in varying):
            continue
        if other.footprint.is_exact:
            return _clash(first.footprint, second.footprint) if varying else None
        covers_all = known.buffer is other.buffer and len(numpy.unique(known.footprint.marks)) == known.buffer.size
        if covers_all and is_of_data(other.sources) and len(other.footprint.threads) > 1:
            return Clash(SOME_THREAD, SOME_THREAD, None, False)
    return None
