"""This module finds races on a global array in which loaded data picks one of the elements.

Such an index may well be a permutation, or point into a part that nothing writes. So only two patterns count, in
which neither would make sense.
"""

from collections.abc import Callable, Iterator

import numpy

from smemcheck.analysis.checks.arrays.pairs import Touch, race_of
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Condition
from smemcheck.analysis.domain.sources import DATA, OPAQUE, Sources, sources_of
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.threads import ArrayRace

_FIRST = 40  # accesses of an interval; a loop only repeats them


def races_among(touches: list[Touch], launch: Launch, sources: Sources) -> Iterator[ArrayRace]:
    def length_of(axis: int) -> Number:
        return launch.value(f"{touches[0].region.name}.shape[{axis}]", sources, low=0)

    block_dim = launch.block_dim
    are_picked = [_picked_axis(each) is not None for each in touches[:_FIRST]]
    if not any(are_picked):
        return
    earliest = {each.statement: each.region.first_address() for each in reversed(touches[:_FIRST])}
    for at, second in enumerate(touches[:_FIRST]):
        for first, is_picked in zip(touches[:at], are_picked, strict=False):
            if not (is_picked or are_picked[at]) or not (first.event.writes or second.event.writes):
                continue
            is_ordered = first.warp_barriers != second.warp_barriers and block_dim <= WARP_SIZE
            if is_ordered or not first.region.overlaps_in_part(second.region):
                continue
            is_gather = _gathers_from(second, first, length_of) or _gathers_from(first, second, length_of)
            if is_gather or (
                _are_of_two_levels(first, second)
                and not lanes.everywhere(earliest[first.statement] == earliest[second.statement])
            ):
                yield race_of(first, second, (None, None), "data", is_within_warps=block_dim <= WARP_SIZE)


def _is_picked(index: Number) -> bool:
    """Say whether each thread has loaded an index of its own."""
    return index.sources & (DATA | OPAQUE) == DATA and not lanes.is_uniform(index.symbolic_hash)


def _picked_axis(touch: Touch) -> int | None:
    axes = [axis for axis, index in enumerate(touch.region.indices) if _is_picked(index)]
    return axes[0] if len(axes) == 1 else None


def _agree_but_for(axis: int, one: Touch, other: Touch) -> bool:
    pairs = list(zip(one.region.indices, other.region.indices, strict=True))
    del pairs[axis]
    return all(not lanes.is_vector(a.value_hash) and lanes.everywhere(a.value_hash == b.value_hash) for a, b in pairs)


def _gathers_from(picked: Touch, write: Touch, length: Callable[[int], Number]) -> bool:
    """The block stores a whole row, and its threads use elements of that row that the data picks."""
    axis = _picked_axis(picked)
    if axis is None or write.event.kind != "write" or not _agree_but_for(axis, picked, write):
        return False
    own = {each.key for each in picked.path.unknowns if not each.varies}
    further = [each for each in write.path.conditions if each.is_known or each.key not in own]
    start, extent = write.region.indices[axis], write.region.extent_on(axis)
    if not start.is_exact:
        return False
    if extent == 1 and numpy.array_equal(start.offset, numpy.arange(len(write.path.may))):
        # Each thread stores an element, or strides over the row.
        bounds = [
            each.truth.test.operands[-1] for each in further if each.truth and each.truth.test and each.is_iteration
        ]
        if further and len(bounds) == len(further):
            return all(lanes.everywhere(each.value_hash == length(axis).value_hash) for each in bounds)
        extent = len(write.path.may)
    elif start.constant != 0 or extent == 1:
        return False
    return not further and lanes.least(length(axis).low) <= extent


def _are_of_two_levels(first: Touch, second: Touch) -> bool:
    """A loop takes levels in turn, with the threads sharing out each. What one level writes, the next one reads.

    It would need no order of levels if it used the array at just one index, or did not read it.
    """
    if not (first.event.writes and second.event.kind == "read") or first.region.shape or second.region.shape:
        return False
    if first.event.kind == "atomic" and first.event.context.operation.name not in ("atomic_add", "atomic_sub"):
        return False  # as in a union-find, which is made to work in any order
    axis = _picked_axis(first) if _picked_axis(first) is not None else _picked_axis(second)
    if axis is None or not _agree_but_for(axis, first, second):
        return False
    one, other = _level_of(first), _level_of(second)
    if one is None or other is None or one.span != other.span or one.key == other.key:
        return False
    # Levels that are picked from one list by their marks could exclude each other in any way.
    return not sources_of(each for each in (*first.path.unknowns, *second.path.unknowns)) & OPAQUE


def _level_of(touch: Touch) -> Condition | None:
    """Return the test by which a thread enters a loop over one level, whose bounds come from an array."""
    entries = [each for each in touch.path.unknowns if each.kind == "first-iteration" and each.varies]
    return entries[0] if len(entries) == 1 and entries[0].sources & DATA else None
