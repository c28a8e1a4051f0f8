"""This module decides whether two threads can each be on their path in one run.

A path's unknown conditions are read, for one thread, as intervals for the unknown parts that they compare.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.numbers import HUGE, Number
from smemcheck.analysis.domain.paths import Condition, Path
from smemcheck.analysis.domain.sources import ARGUMENT, BLOCK, DATA, OPAQUE, Sources, sources_of

Verdict = Literal[
    "always",  # once their lines are reached
    "sizes",  # if the bounds that they are tested against let a few threads through
    "large sizes",  # if those let many through, which the program may well rule out
    "data",
    "never",
    "undecided",
]
_FEW_THREADS = 8


class Constraint(NamedTuple):
    unknown: int  # its hash, with the sign that makes that positive
    low: float
    high: float
    is_size: bool  # it holds whenever a bound that all threads share is large enough
    condition: Condition
    sources: int
    is_of_grid: bool = False  # it bounds a position that moves with the block

    @property
    def needs_large_size(self) -> bool:
        """A bound on the whole grid is meant to be large."""
        edge = self.low if self.low > -HUGE else -self.high
        return self.is_size and self.condition.varies and edge > _FEW_THREADS and not self.is_of_grid


def _constraints_on(path: Path, thread: int) -> list[Constraint]:
    return [each for condition in path.unknowns for each in _of_condition(condition, thread)]


def _of_condition(condition: Condition, thread: int) -> Iterator[Constraint]:
    if condition.truth is None:
        yield _constraint(int(lanes.at(condition.value_hash, thread)), 1, 1, False, condition, condition.sources)
    else:
        yield from _of_truth(condition.truth, True, thread, condition)


def _of_truth(truth: Number, holds: bool, thread: int, condition: Condition) -> Iterator[Constraint]:
    if lanes.at(truth.low, thread) == lanes.at(truth.high, thread):
        return
    kind, operands = (truth.test.kind, truth.test.operands) if truth.test else ("", ())
    if kind == "not":
        yield from _of_truth(operands[0], not holds, thread, condition)
    elif kind == "and" and holds:
        for operand in operands:
            yield from _of_truth(operand, True, thread, condition)
    elif (kind == "<" or (kind == "==" and holds)) and (gap := numbers.subtract(*operands)).symbolic_hash is not None:
        edge = -lanes.at(gap.offset, thread)
        low, high = (edge, edge) if kind == "==" else (-HUGE, edge - 1) if holds else (edge, HUGE)
        lesser, greater = operands if holds else operands[::-1]
        is_bound = not greater.is_exact and greater.is_uniform(condition.may)
        is_size = kind == "<" and is_bound and (condition.is_iteration or lesser.is_exact or condition.varies)
        is_size = is_size and lanes.is_uniform(lesser.symbolic_hash, condition.may)
        found = _constraint(int(lanes.at(gap.symbolic_hash, thread)), low, high, is_size, condition, truth.sources)
        yield found._replace(is_of_grid=lesser.sources & (BLOCK | DATA) == BLOCK)
    else:
        yield _constraint(int(lanes.at(truth.value_hash, thread)), holds, holds, False, condition, truth.sources)


def _constraint(unknown: int, low: float, high: float, is_size: bool, condition: Condition, sources: int) -> Constraint:
    if unknown < 0:
        unknown, low, high = -unknown, -high, -low
    return Constraint(unknown, low, high, is_size, condition, sources)


def _contradict(constraints: list[Constraint]) -> bool:
    intervals: dict[int, tuple[float, float]] = {}
    for each in constraints:
        low, high = intervals.get(each.unknown, (-HUGE, HUGE))
        intervals[each.unknown] = max(low, each.low), min(high, each.high)
    return any(low > high for low, high in intervals.values())


def carries_over(truth: Number, holds: bool, thread: int, other: int, path: Path) -> bool:
    """Say whether a test that has this outcome in one thread is sure to have it in the other."""
    condition = Condition("branch", path.may, narrows=False)

    def ways(truth: Number, holds: bool, thread: int) -> list[list[Constraint]]:
        if lanes.at(truth.low, thread) == lanes.at(truth.high, thread):
            return [[]] if lanes.at(truth.low, thread) == holds else []
        kind, operands = (truth.test.kind, truth.test.operands) if truth.test else ("", ())
        if kind == "not":
            return ways(operands[0], not holds, thread)
        if kind == "and":
            first, second = (ways(each, holds, thread) for each in operands)
            return [one + another for one in first for another in second] if holds else first + second
        return [list(_of_truth(truth, holds, thread, condition))]

    return all(
        _contradict(one + another) for one in ways(truth, holds, thread) for another in ways(truth, not holds, other)
    )


def jointly(one_thread: tuple[Path, int], other_thread: tuple[Path, int], sources: Sources) -> Verdict:
    first, second = _constraints_on(*one_thread), _constraints_on(*other_thread)
    if _contradict([*first, *second]):
        return "never"
    common = {each[:3] for each in first} & {each[:3] for each in second}
    own = [[each for each in side if each[:3] not in common] for side in (first, second)]
    for one in own[0]:
        for other in own[1]:
            is_compared = one.unknown == other.unknown or (one.is_size and other.is_size)
            if not is_compared and sources.share_data(one.sources, other.sources):
                return "undecided"
    further = [each for side in own for each in side if not each.is_size and not each.condition.is_iteration]
    if sources_of(own[0] + own[1]) & OPAQUE or any(each.sources & (ARGUMENT | DATA) != DATA for each in further):
        return "undecided"
    if any(each.needs_large_size for each in (*first, *second)):
        return "large sizes"
    if any(each.condition.varies for each in further) or all(any(each in further for each in side) for side in own):
        return "data"
    return "sizes" if any(each.condition.varies for each in (*first, *second)) else "always"
