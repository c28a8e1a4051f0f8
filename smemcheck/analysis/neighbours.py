"""This module finds races between blocks, by running the first block, its neighbour on each axis, and the last."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from smemcheck.analysis.checks.arrays.pairs import Touch, meetings, race_of
from smemcheck.analysis.domain import constraints, lanes
from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.domain.sources import OPAQUE, STORED_VALUES, Sources
from smemcheck.analysis.events import Access, Event, Unknown
from smemcheck.analysis.interpreter import machine
from smemcheck.analysis.interpreter.run import Run
from smemcheck.analysis.slicing.dependence import Dependence
from smemcheck.analysis.slicing.slicer import Slicer
from smemcheck.ir.program import Function
from smemcheck.model.threads import ArrayRace, Basis

_ENDS = 2  # a statement's first and last accesses are those that reach a neighbour's


class Neighbours:
    def __init__(self, kernel: Function, slicer: Slicer, launch: Launch) -> None:
        self._kernel, self._slicer, self._sources = kernel, slicer, Sources()
        indices = [each.results for each in kernel.computed_by.values() if each.opcode == "tid"]
        used = {axis for results in indices for axis, index in enumerate(results) if index in kernel.used}
        # An axis whose length is not known is taken to have a second block, if the kernel asks where it is on it.
        lengths = {
            f"dim[{axis}]": (1 + (axis in used)) * (launch.block_dim if axis + 1 == len(launch.extents) else 1)
            for axis, extent in enumerate(launch.extents)
            if extent is None
        }
        self._launch = launch._replace(values={**launch.values, **lengths}, ranges={})
        self._axes = [axis for axis in range(len(launch.extents)) if self._launch.has_several_blocks(axis)]
        self._guessed = {key: lengths[key] for key in map("dim[{}]".format, self._axes) if key in lengths}
        self._dependence = Dependence(kernel)
        self._with_values = self._lacks_values = False
        self._addresses = functools.cache(lambda access: frozenset(access.footprint.addresses.tolist()))
        self.steps = 0
        self.unknowns: list[Unknown] = []  # the limits that stopped a run

    def races(self) -> list[ArrayRace]:
        found = list(self._races())
        if self._lacks_values:
            self._with_values = True
            found = list(self._races())
        return found

    def _races(self) -> Iterator[ArrayRace]:
        launch, count = self._launch, self._launch.block_count or 0
        # By number, each with the axes on which it is not the first.
        blocks: dict[int, set[int]] = {0: set(), count - 1: set(self._axes)}
        for axis in self._axes:
            threads = math.prod(filter(None, launch.extents[axis + 1 :]))
            blocks[-(-threads // launch.block_dim)] = {axis}
        touches = {block: self._touches(block) for block in sorted(blocks) if self._axes and block < count}
        for pair in itertools.combinations(touches, 2):
            axes = blocks[pair[0]] ^ blocks[pair[1]] or blocks[pair[1]]
            for name, theirs in touches[pair[1]].items():
                met = itertools.product(touches[pair[0]].get(name, ()), theirs)
                yield from filter(None, (self._race(one, other, axes, pair) for one, other in met))

    def _touches(self, block: int) -> dict[str, list[Touch]]:
        by_statement = defaultdict[object, list[Touch]](list)

        def consume(event: Event) -> None:
            if isinstance(event, Unknown) and event.leaves == "kernel" and event.span is None:
                self.unknowns.append(event)
            elif isinstance(event, Access) and event.region and event.measure and not event.context.timeline:
                touch = Touch(event, event.region)
                by_statement[touch.statement, event.region.name].append(touch)

        launch = self._launch._replace(block=block)
        run = Run(
            self._kernel, self._slicer, launch, self._sources, consume, frozenset([STORED_VALUES] * self._with_values)
        )
        run.is_hasty = True
        machine.run_kernel(run, has_adjoint=False)
        self.steps += run.steps
        by_array = defaultdict[str, list[Touch]](list)
        for touches in by_statement.values():
            by_array[touches[0].region.name] += touches[:_ENDS] + touches[_ENDS:][-_ENDS:]
        return by_array

    def _race(self, one: Touch, other: Touch, axes: set[int], blocks: tuple[int, int]) -> ArrayRace | None:
        kinds = {one.event.kind, other.event.kind}
        # A read beside an atomic is a test that saves it, or a wait for another block.
        if "write" not in kinds or not one.region.overlaps_in_part(other.region):
            return None
        if self._addresses(one.event).isdisjoint(self._addresses(other.event)):
            return None
        threads, others, _ = meetings(one.event.footprint, other.event.footprint)
        if kinds == {"write"} and one.value is not None and other.value is not None:
            differs = lanes.spread(one.value.value_hash, threads) != lanes.spread(other.value.value_hash, others)
            differs &= not (one.value.sources | other.value.sources) & OPAQUE
            threads, others = threads[differs], others[differs]
        if not len(threads) or (kinds == {"write"} and not self._may_differ(one, other, axes)):
            return None
        at = int((threads * ~one.path.sure[threads] + others * ~other.path.sure[others]).argmin())
        sides = (one.path, int(threads[at])), (other.path, int(others[at]))
        verdict = constraints.jointly(*sides, self._sources)
        if verdict not in ("always", "sizes"):  # the data may well elect one block
            return None
        if kinds == {"write"} and any(each.value is None and not each.region.shape for each in (one, other)):
            self._lacks_values = True
            return None
        are_sure_to_differ = kinds != {"write"} or one.span == other.span
        is_sure = (
            are_sure_to_differ
            and verdict == "always"
            and not self._guessed
            and not (one.path.unknowns or other.path.unknowns)
        )
        basis: Basis = "witness" if is_sure else "data"
        race = race_of(one, other, (sides[0][1], sides[1][1]), basis, blocks=blocks)
        return replace(race, site=replace(race.site, given=tuple(self._guessed.items())))

    def _may_differ(self, one: Touch, other: Touch, axes: set[int]) -> bool:
        """Blocks that work out the same values may both store them."""
        sites = [each.event.context.site for each in (one, other)]
        if sites[0] != sites[1]:
            return True
        statement = sites[0].calls[-1].span if sites[0].calls else sites[0].span
        is_shifted = not lanes.everywhere(one.region.first_address() == other.region.first_address())
        if is_shifted and self._dependence.is_elementwise(statement, axes):
            return False
        return self._dependence.stores_depend_on(statement, axes)
