"""This module tracks which elements of a `tile_empty` have been written, and under which conditions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy

from smemcheck.analysis import limits
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.paths import Condition
from smemcheck.analysis.domain.sources import Sources, is_of_data, sources_of


class _Part(NamedTuple):
    conditions: dict[int, Condition]  # by key
    cells: Vector  # a mask over the elements


class Missing(NamedTuple):
    cells: Vector
    written_under: Condition | None  # None where nothing writes them at all


class Written:
    def __init__(self, size: int) -> None:
        self._size = size
        self._parts: dict[frozenset[int], _Part] = {}
        self._maybe = numpy.zeros(size, bool)  # written in ways that were not followed
        self.doubts = 0  # the sources of all that kept a write from being followed

    @property
    def is_complete(self) -> bool:
        part = self._parts.get(frozenset())
        return part is not None and bool(part.cells.all())

    def copy(self) -> "Written":
        twin = Written(self._size)
        twin._parts = {keys: part._replace(cells=part.cells.copy()) for keys, part in self._parts.items()}
        twin._maybe, twin.doubts = self._maybe.copy(), self.doubts
        return twin

    def touched(self) -> Vector:
        """Return a mask of the elements that may have been written."""
        mask: Vector = numpy.any([self._maybe, *(part.cells for part in self._parts.values())], axis=0)
        return mask

    def note_maybe(self, cells: Vector | slice, sources: int) -> None:
        self._maybe[cells] = True
        self.doubts |= sources

    def note(self, cells: Vector, conditions: Sequence[Condition]) -> None:
        mask = numpy.zeros(self._size, bool)
        mask[cells] = True
        self._add({each.key: each for each in conditions}, mask)

    def _add(self, conditions: dict[int, Condition], cells: Vector) -> None:
        keys = frozenset(conditions)
        if keys not in self._parts and len(self._parts) >= limits.MOST_CONDITIONAL_WRITES:
            most = limits.MOST_CONDITIONAL_WRITES
            raise limits.PastLimit(f"a `tile_empty` is written under more than the limit of {most:,} conditions")
        part = self._parts.setdefault(keys, _Part(conditions, numpy.zeros(self._size, bool)))
        part.cells[cells] = True
        # What both sides of a branch write is written whichever is taken.
        for key, condition in conditions.items():
            other = self._parts.get(keys - {key} | {condition.opposite_key})
            if other is not None and (both := other.cells & cells).any():
                self._add({each: conditions[each] for each in keys - {key}}, both)

    def missing(self, cells: Vector, conditions: Sequence[Condition], sources: Sources) -> Missing | None:
        """Return those of `cells` that a read under `conditions` finds unwritten, for sure or for some data."""
        held = {each.key for each in conditions}
        excluded = {each.opposite_key for each in conditions if not each.varies}
        is_read = numpy.zeros(self._size, bool)
        is_read[cells] = True
        open_cells = is_read.nonzero()[0]
        open_parts = []
        for keys, part in self._parts.items():
            if keys <= held:
                open_cells = open_cells[~part.cells[open_cells]]
            elif keys.isdisjoint(excluded):
                open_parts.append(part)
        if not len(open_cells := open_cells[~self._maybe[open_cells]]):
            return None
        writers = sum((part.cells[open_cells] * 1 for part in open_parts), numpy.zeros(len(open_cells), int))
        if (writers == 0).any():
            return Missing(open_cells[writers == 0], None)
        for part in open_parts:
            alone = open_cells[(writers == 1) & part.cells[open_cells]]  # several writers may cover every case
            needed = [each for key, each in part.conditions.items() if key not in held]
            if alone.size and _may_fail(needed, conditions, sources):
                return Missing(alone, needed[-1])
            if part.cells[open_cells].any():
                self.doubts |= sources_of(needed)
        return None


def _may_fail(needed: list[Condition], given: Sequence[Condition], sources: Sources) -> bool:
    """Say whether there is data for which a write's conditions fail while the read's hold. A loop is taken to run."""
    return all(
        is_of_data(condition.sources)
        and not condition.is_iteration
        and not any(sources.share_data(condition.sources, each.sources) for each in given)
        for condition in needed
    )
