"""This check finds two threads of a block that touch one element of a global array with no barrier between."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy

from smemcheck.analysis.checks.arrays import gathers
from smemcheck.analysis.checks.arrays.pairs import Touch, meetings, race_of
from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.domain import constraints, lanes, numbers
from smemcheck.analysis.domain.constraints import Verdict
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.sources import BLOCK, DATA, OPAQUE, STORED_VALUES, TILE_DATA, is_of_data, sources_of
from smemcheck.analysis.events import Access, Barrier
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.threads import Basis

_SAMPLES = 3  # of the accesses that one pair of statements makes, which differ only by their iterations


class ArrayRaceCheck(Check):
    needs_order = True
    _warp_barriers = 0

    @functools.cached_property
    def _intervals(self) -> defaultdict[int, defaultdict[str, list[Touch]]]:
        """Hold the accesses since the last barrier, by timeline and array."""
        return defaultdict(lambda: defaultdict(list))

    def on_access(self, access: Access) -> None:
        operation = access.context.operation
        is_fenced = operation.role == "load" and operation.tiles[0].shared  # it has a barrier on each side
        if access.region is not None and access.measure is not None and not is_fenced:
            touch = Touch(access, access.region, self._warp_barriers)
            self._intervals[access.context.timeline][access.region.name].append(touch)

    def on_barrier(self, barrier: Barrier) -> None:
        if barrier.scope == "block":
            self._end(barrier.context.timeline)
        self._warp_barriers += barrier.scope == "warp"

    def on_end(self) -> None:
        for timeline in list(self._intervals):
            self._end(timeline)

    def _end(self, timeline: int) -> None:
        for touches in self._intervals.pop(timeline, {}).values():
            kinds = {each.event.kind for each in touches}
            if self.launch.block_dim == 1 or ("write" not in kinds and len(kinds) < 2):
                continue
            for first, second in _sharing_an_element(touches):
                self._judge(first, second)
            self._ask_for_sizes(touches)
            for race in gathers.races_among(touches, self.launch, self.sources):
                self.record.add(touches[0].event.context.direction, race, race.site.span)

    def _ask_for_sizes(self, touches: list[Touch]) -> None:
        """Two indices that differ by a value of the launch, as `i` and `n - 1 - i` do, may meet once that is known."""
        firsts = {each.statement: each for each in reversed(touches) if each.event.sources & (DATA | OPAQUE) == 0}
        for touch in (each for each in firsts.values() if each.event.kind == "write"):  # as `lane * n + k` does
            self.record.want(sources_of(each for each in touch.region.indices if lanes.is_vector(each.symbolic_hash)))
        for one, other in itertools.combinations(firsts.values(), 2):
            gaps = list(map(numbers.subtract, one.region.indices, other.region.indices))
            is_apart = any(each.constant for each in gaps)
            # Those that go the same way through the array are rows, or parts that follow each other.
            go_alike = all(lanes.is_uniform(each.offset) for each in gaps)
            if "write" in (one.event.kind, other.event.kind) and not is_apart and not go_alike:
                self.record.want(sources_of(each for each in gaps if not each.is_exact) & ~BLOCK)
                if not all(each.is_exact for each in gaps):
                    self.record.want_all([*one.path.unknowns, *other.path.unknowns])

    def _judge(self, first: Touch, second: Touch) -> None:
        if not first.region.overlaps_in_part(second.region) or self._is_a_pretest(first, second):
            return
        threads, others, addresses = meetings(first.event.footprint, second.event.footprint)
        is_open = threads != others
        if first.warp_barriers != second.warp_barriers:
            is_open &= threads // WARP_SIZE != others // WARP_SIZE
        if first is not second and first.event.kind == "write":
            # A thread that makes the same store itself reads what it stored, or overwrites it in its turn.
            if second.event.kind == "read":
                is_open &= ~first.is_made_by(others, addresses, like=second)
            elif second.event.kind == "write":
                is_open &= ~second.is_made_by(threads, addresses, like=first)
        are_stores = first.event.kind == second.event.kind
        if not is_open.any() or (
            are_stores and (is_open := self._differing(first, second, threads, others, is_open)) is None
        ):
            return
        found = self._witness(first, second, threads[is_open], others[is_open])
        if found is None or (are_stores and found[2] == "data" and first is second):
            return  # the data may well elect one writer
        thread, other, verdict = found
        is_within_warps = thread // WARP_SIZE == other // WARP_SIZE
        if is_within_warps and first.event.kind == "read" and first.is_of_one_element:
            return  # a warp reads it in one step, before any of its threads writes
        is_sure = verdict == "always" and "data" not in (first.event.basis, second.event.basis)
        basis: Basis = "witness" if is_sure and (not are_stores or _surely_differ(first, second)) else "data"
        race = race_of(first, second, (thread, other), basis, is_within_warps=is_within_warps)
        self.record.add(second.event.context.direction, race, race.site.span)

    def _is_a_pretest(self, first: Touch, second: Touch) -> bool:
        """Say whether a read only decides if an atomic, or a store of a flag, is needed at all."""
        read, write = (first, second) if first.event.kind == "read" else (second, first)
        is_flag = write.value is not None and write.value.constant is not None and write.path.sure.sum() != 1
        if read.event.kind != "read" or not (write.event.kind == "atomic" or is_flag):
            return False
        branches = [each for each in write.path.unknowns if not each.is_iteration]
        return bool(sources_of(branches) & self.sources.array(read.region.name))

    def _differing(
        self, first: Touch, second: Touch, threads: Vector, others: Vector, is_open: Vector
    ) -> Vector | None:
        """Keep the pairs of threads that store different values."""
        elements = [each.value for each in (first, second) if not each.region.shape]
        if None in elements:
            self.record.leave_open(second.span, self.sources.approximation(STORED_VALUES))
            return None
        if first.value is None or second.value is None:  # an element that is read from a tile may be the one it stores
            return None if any(each and each.sources & TILE_DATA for each in elements) else is_open
        sources = first.value.sources | second.value.sources
        if sources & OPAQUE or (first is second and not (_surely_differ(first, first) or is_of_data(sources))):
            return None
        hashes = lanes.spread(first.value.value_hash, threads), lanes.spread(second.value.value_hash, others)
        is_open = is_open & (hashes[0] != hashes[1])
        return is_open if is_open.any() else None

    def _witness(self, first: Touch, second: Touch, threads: Vector, others: Vector) -> tuple[int, int, Verdict] | None:
        """Pick two threads that can both get there, of different warps if any are."""

        def verdict_at(at: int) -> Verdict:
            sides = (first.path, int(threads[at])), (second.path, int(others[at]))
            return constraints.jointly(*sides, self.sources)

        doubtful = numpy.maximum(threads * ~first.path.sure[threads], others * ~second.path.sure[others])
        least = int(numpy.lexsort((threads + others, doubtful))[0])
        verdict = verdict_at(least)
        if verdict != "always":
            self.record.want(first.event.sources | second.event.sources)
            self.record.want_all([*first.path.unknowns, *second.path.unknowns])
        if verdict in ("never", "undecided", "large sizes"):
            return None
        across = numpy.flatnonzero(threads // WARP_SIZE != others // WARP_SIZE)
        if len(across):
            at = int(across[numpy.lexsort(((threads + others)[across], doubtful[across]))[0]])
            if (wider := verdict_at(at)) not in ("never", "undecided"):
                least, verdict = at, wider
        return int(threads[least]), int(others[least]), verdict


def _surely_differ(first: Touch, second: Touch) -> bool:
    """A constant is taken to differ from what another statement stores, as where an element is first cleared."""
    values = [each.value for each in (first, second) if each.value is not None]
    if first.span != second.span:
        return any(each.constant is not None for each in values)
    return first is second and any(each.surely_differs(first.path.may) for each in values)


def _sharing_an_element(touches: list[Touch]) -> Iterator[tuple[Touch, Touch]]:
    """Yield, in the order of the program, some accesses of each pair of statements whose threads meet."""
    footprints = [each.event.footprint for each in touches]
    addresses = numpy.concatenate([each.addresses for each in footprints])
    threads = numpy.concatenate([each.threads for each in footprints])
    order = numpy.lexsort((threads, addresses))
    addresses, threads = addresses[order], threads[order]
    is_shared = (addresses[1:] == addresses[:-1]) & (threads[1:] != threads[:-1])
    if not is_shared.any():
        return
    places = numpy.repeat(numpy.arange(len(touches)), [len(each.threads) for each in footprints])[order]
    is_changed = numpy.array([each.event.writes for each in touches])[places]
    rows = numpy.isin(addresses, numpy.intersect1d(addresses[1:][is_shared], addresses[is_changed]))
    addresses, places = addresses[rows], places[rows]
    taken = Counter[object]()
    for at in numpy.unique(places[is_changed[rows]]).tolist():
        writer = touches[at]
        taken[writer.statement] += 1
        if taken[writer.statement] > 4 * _SAMPLES:
            continue
        for other in numpy.unique(places[numpy.isin(addresses, footprints[at].addresses)]).tolist():
            first, second = touches[min(at, other)], touches[max(at, other)]
            if first.event.kind == second.event.kind and (writer.event.kind == "atomic" or other < at):
                continue
            taken[pair := (first.statement, second.statement, first is second)] += 1
            if taken[pair] <= _SAMPLES:
                yield first, second
