"""This check finds two threads that touch one shared byte with no barrier between, where at least one writes."""

import functools
from collections import defaultdict
from typing import NamedTuple

import numpy

from smemcheck.analysis import limits
from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.checks.ordering import PartialBarriers
from smemcheck.analysis.checks.pending import Pending, PendingAccess, among
from smemcheck.analysis.checks.write_backs import only_writes_back
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.paths import Condition, Path
from smemcheck.analysis.domain.sources import GENERAL, Sources, are_related, is_of_data
from smemcheck.analysis.domain.values import Buffer
from smemcheck.analysis.events import SOME_THREAD, Access, Barrier, Footprint
from smemcheck.analysis.record import Record, doubts_about
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.threads import Basis, Race, RacingAccess


class Conflict(NamedTuple):
    first_thread: int
    second_thread: int
    address: int | None
    is_within_warps: bool


class RaceCheck(Check):
    needs_order = True

    @functools.cached_property
    def _timelines(self) -> "defaultdict[int, _Interval]":
        return defaultdict(functools.partial(_Interval, self.sources, self.record))

    def on_access(self, access: Access) -> None:
        if access.measure is not None and access.buffer is not None:
            interval = self._timelines[access.context.timeline]
            interval.add(PendingAccess(access, access.buffer, interval.partial_barriers.count))

    def on_barrier(self, barrier: Barrier) -> None:
        if barrier.groups is not None:
            orders_writes = barrier.collective is None or barrier.collective.orders_writes
            self._timelines[barrier.context.timeline].partial_barriers.add(barrier.groups, orders_writes=orders_writes)
        elif barrier.scope == "block":
            self._timelines[barrier.context.timeline].end(barrier.context.path)


class _Interval:
    """This holds the accesses since the last block barrier."""

    def __init__(self, sources: Sources, record: Record) -> None:
        self._sources, self._record = sources, record
        self._reads, self._writes = defaultdict[Buffer, Pending](Pending), defaultdict[Buffer, Pending](Pending)
        self.partial_barriers, self._comparisons = PartialBarriers(), 0

    def end(self, path: Path) -> None:
        conditions = path.unknowns
        for groups in (self._writes, self._reads):
            pending = [each for group in groups.values() for each in group.accesses] if conditions else []
            groups.clear()
            for access in pending:
                if self._outlasts(access, conditions):
                    groups[access.buffer].accesses.append(access)

    def _outlasts(self, access: PendingAccess, conditions: list[Condition]) -> bool:
        """Say whether some run has the access and not this barrier. A loop is taken to make at least one iteration."""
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

    def add(self, access: PendingAccess) -> None:
        writes = access.event.writes
        groups = [*self._writes.items(), *(self._reads.items() if writes else ())]
        overlapping = [group for buffer, group in groups if buffer.overlaps(access.buffer)]
        for earlier in (each for group in overlapping for each in group.near(access)):
            if earlier.is_component and access.is_component:
                continue
            if (race := self._race(earlier.as_it_matters_to(access), access)) is not None:
                written = race.second if writes else race.first
                self._record.add(access.event.context.direction, race, written.site.span)
                if not doubts_about(race) or len(access.path.may) <= WARP_SIZE:  # else a graver one may follow
                    break
        (self._writes if writes else self._reads)[access.buffer].accesses.append(access)

    def _race(self, first: PendingAccess, second: PendingAccess) -> Race | None:
        groups = self.partial_barriers.groups_since(first.partial_barriers, is_write=first.event.writes)
        if groups is not None and not groups[first.path.may | second.path.may].any():
            return None
        if first.only_thread is not None and first.only_thread == second.only_thread:
            return None
        self._comparisons += 1
        if self._comparisons > limits.MOST_COMPARISONS:
            most = limits.MOST_COMPARISONS
            raise limits.PastLimit(f"the search for races stopped at the limit of {most:,} pairs of accesses")
        meets = _meet(first, second, groups)
        if meets and first.event.pointer and first.event.kind == "write" and second.event.kind == "read":
            second = second.without_what_it_wrote(first)
            meets = _meet(first, second, groups)
        if (not meets and first.footprint.is_exact and second.footprint.is_exact) or _commute(first, second):
            return None
        if first.event.kind == "read" and only_writes_back(second.event, first.footprint, second.footprint):
            return None
        sources, conditions = (
            first.event.sources | second.event.sources,
            [*first.conditions.values(), *second.conditions.values()],
        )
        basis: Basis | None = "witness"
        conflict = conflict_between(first.sure_footprint(), second.sure_footprint(), groups) if meets else None
        if meets and conflict is None and (warp := _first_whole_warp(first, second)) is not None:
            conflict = conflict_between(among(first.footprint, warp), among(second.footprint, warp), groups)
        if conflict is None and groups is None and _has_too_few_elements(first, second):
            conflict, basis = Conflict(SOME_THREAD, SOME_THREAD, None, False), "data"
        if conflict is None:
            conflict, basis = _possible_conflict(first, second, groups), "data"
        if conflict is None:
            if not (first.footprint.is_exact and second.footprint.is_exact):
                self._record.want(first.event.sources)
                self._record.want(second.event.sources)
                if not _are_alike(first.footprint, second.footprint):
                    self._record.leave_open(second.event.context.site.span, sources)
            if meets:
                self._record.want_all(conditions)
                self._record.leave_open(second.event.context.site.span, sources, conditions)
            return None
        self._record.want(first.event.sources)
        self._record.want(second.event.sources)
        self._record.want_all(conditions)
        if any(not each.varies and each.opposite_key in first.conditions for each in second.conditions.values()):
            return None
        if (together := self._both_happen(first, second)) is None:
            self._record.leave_open(second.event.context.site.span, sources, conditions)
            return None
        is_reused = first.buffer is not second.buffer
        addresses = numpy.concatenate([first.footprint.addresses, second.footprint.addresses])
        is_one_element = (
            second.event.writes and bool((addresses == addresses[0]).all()) and len(first.footprint.addresses) > 1
        )
        if is_one_element and len(first.path.may) <= WARP_SIZE and first.path is second.path:
            return None  # a lone warp that has not diverged reads it in one step and writes it in the next
        return Race(
            first=_racing(first, conflict.first_thread),
            second=_racing(second, conflict.second_thread),
            basis="data" if "data" in (basis, together) else "witness",
            subject=first.buffer.name,
            byte=None if conflict.address is None else conflict.address - first.buffer.base,
            is_one_operation=first.event.context.time == second.event.context.time,
            is_within_warps=conflict.is_within_warps or len(first.path.may) <= WARP_SIZE,
            is_one_element=is_one_element and len(second.footprint.addresses) > 1,
            is_scratch=first.buffer.is_scratch,
            is_reused=is_reused,
            is_variable=second.event.pointer is not None,
            skipped_barrier=first.skipped_barrier,
        )

    def _both_happen(self, first: PendingAccess, second: PendingAccess) -> Basis | None:
        """Say whether one run has both accesses: for sure once their lines are reached, for some data, or None."""
        only_first = [each for key, each in first.conditions.items() if key not in second.conditions]
        only_second = [each for key, each in second.conditions.items() if key not in first.conditions]
        branches = (
            [each for each in only_first if not each.is_iteration],
            [each for each in only_second if not each.is_iteration],
        )
        if any(self._sources.share_data(one.sources, other.sources) for one in branches[0] for other in branches[1]):
            return None
        addresses = (first.event.sources | second.event.sources) & ~GENERAL
        selecting = [
            each for each in second.conditions.values() if not each.varies and are_related(each.sources, addresses)
        ]
        open_conditions = [each for each in (*only_first, *only_second, *selecting) if not each.varies]
        if all(each.is_iteration or is_of_data(each.sources) for each in open_conditions):
            # Reaching both lines is enough, unless data must also skip a barrier, or pick a branch or a late iteration.
            is_late = max(first.event.context.iteration or 0, second.event.context.iteration or 0) > 1
            picks = any(not each.is_iteration or (is_late and each.kind == "later-iteration") for each in selecting)
            picks = picks and not (_covers_buffer(first) or _covers_buffer(second))
            return "data" if first.skipped_barrier or all(branches) or picks else "witness"
        return None


def _meet(first: PendingAccess, second: PendingAccess, groups: Vector | None) -> bool:
    """Most pairs have no address in common but each thread's own, which is quicker to tell than who has one."""
    if not first.meets(second):
        return False
    return groups is None or conflict_between(first.footprint, second.footprint, groups) is not None


def _covers_buffer(access: PendingAccess) -> bool:
    """Say whether it touches every element, so that it meets another access wherever that one points."""
    footprint = access.sure_footprint()
    return footprint.is_exact and len(numpy.unique(footprint.addresses)) == access.buffer.size


def _first_whole_warp(first: PendingAccess, second: PendingAccess) -> Vector | None:
    """Where each warp has a task of its own, the same conditions keep or drop all its lanes. The first has a task."""
    varying = [{key: each for key, each in one.conditions.items() if each.varies} for one in (first, second)]
    if not varying[0] or varying[0].keys() != varying[1].keys():
        return None
    warp: Vector = numpy.arange(len(first.path.may)) < WARP_SIZE
    is_whole = all(lanes.is_uniform(each.value_hash, warp) and not each.is_iteration for each in varying[0].values())
    return warp if is_whole else None


def _has_too_few_elements(read: PendingAccess, write: PendingAccess) -> bool:
    """More threads than there are elements each update one that data picks, as in a histogram with no atomics."""
    use, threads = write.event.pointer, int(write.path.may.sum())
    if use is None or (read.event.kind, write.event.kind) != ("read", "write") or read.path is not write.path:
        return False
    if not is_of_data(write.event.sources) or any(
        each.varies and not each.is_iteration for each in write.path.unknowns
    ):
        return False
    return threads * use.size > write.buffer.size * write.buffer.itemsize and _are_alike(
        read.footprint, write.footprint
    )


def _commute(one: PendingAccess, other: PendingAccess) -> bool:
    """Two atomics do, and so do two stores of one value. A tile's own are always apart by a barrier."""
    if not (one.event.pointer and other.event.pointer) or one.event.kind != other.event.kind:
        return False
    return one.event.kind == "atomic" or (one.uniform_value is not None and one.uniform_value == other.uniform_value)


def _racing(access: PendingAccess, thread: int) -> RacingAccess:
    event, position = access.event, access.event.context.operation.position_of(access.event.operand)
    known_thread = None if thread == SOME_THREAD else thread
    return RacingAccess(event.context.site, event.writes, known_thread, event.operand, position)


def _are_alike(first: Footprint, second: Footprint) -> bool:
    """Say whether each thread has one address in both, whatever that is."""
    return first.addresses.tobytes() == second.addresses.tobytes() and numpy.array_equal(first.threads, second.threads)


def conflict_between(first: Footprint, second: Footprint, groups: Vector | None = None) -> Conflict | None:
    """Find two entries with one address, whose threads differ and are not of one group."""
    if groups is None:
        return _between_threads(first, second)
    one, other = (
        each._replace(threads=numpy.where(each.threads == SOME_THREAD, SOME_THREAD, groups[each.threads]))
        for each in (first, second)
    )
    if (found := _between_threads(one._replace(is_exact=True), other)) is None:
        return None
    threads = (
        int(real.threads[(grouped.threads == group) & (real.addresses == found.address)][0])
        for real, grouped, group in ((first, one, found.first_thread), (second, other, found.second_thread))
    )
    return Conflict(next(threads), next(threads), found.address if first.is_exact else None, found.is_within_warps)


def _between_threads(first: Footprint, second: Footprint) -> Conflict | None:
    if not len(first.addresses) or not len(second.addresses):
        return None
    order = numpy.lexsort((second.threads, second.addresses))
    addresses, threads = second.addresses[order], second.threads[order]
    starts, ends = (
        numpy.searchsorted(addresses, first.addresses),
        numpy.searchsorted(addresses, first.addresses, side="right"),
    )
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
    address = int(first.addresses[met[at]]) if first.is_exact else None
    return Conflict(int(own[at]), int(other[at]), address, not across_warps.any())


def _possible_conflict(first: PendingAccess, second: PendingAccess, groups: Vector | None) -> Conflict | None:
    """One access is known, and data decides the other's threads or addresses."""
    for known, other in ((first, second), (second, first)):
        if not known.footprint.is_exact or any(each.varies for each in known.conditions.values()):
            continue
        varying = [each for each in other.conditions.values() if each.varies]
        # Where data picks the addresses, a loop over an array of unknown length is taken to have work for all threads.
        strides = [
            each for each in varying if each.is_iteration and other.event.pointer and not other.footprint.is_exact
        ]
        if not all(is_of_data(each.sources) or each in strides for each in varying):
            continue
        if other.footprint.is_exact:
            return conflict_between(first.footprint, second.footprint, groups) if varying else None
        # Two views that one operation gets are meant to be apart, even if a tile of this size has no room for that.
        is_apart = known.event.context.time == other.event.context.time
        covers_all = known.buffer is other.buffer and len(known.owners) == known.buffer.size and not is_apart
        if covers_all and groups is None and is_of_data(other.event.sources) and len(other.footprint.threads) > 1:
            return Conflict(SOME_THREAD, SOME_THREAD, None, False)
    return None
