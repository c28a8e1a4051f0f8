"""A path says which threads get to a statement, and under which conditions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.lanes import Integers, Lanes, Vector
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.sources import are_related, sources_of
from smemcheck.model.source import Span

Kind = Literal["branch", "first-iteration", "later-iteration", "short-block"]
_ByKey = dict[int, tuple[Lanes, Lanes]]


class Condition(Struct, frozen=True, eq=False, dict=True):
    """A condition leaves some threads out for sure (`narrows`), or is not known to hold, or both."""

    kind: Kind
    may: Vector  # the threads that are left after it
    narrows: bool
    is_known: bool = True
    varies: bool = False  # it is not known, and may hold for some threads only
    singles_out: bool = False  # if it holds for one thread, it fails for another, as `lane == leader` does
    value_hash: Integers = 0
    sources: int = 0
    span: Span | None = None
    origin: Span | None = None
    left_at: Span | None = None  # the statement by which the other threads left
    has_returned: bool = False  # that statement is a `return`
    narrowed_by: int | None = None  # the sources of the part that narrows, where those are not all of `sources`
    exited: Literal["", "forward", "both"] = ""  # the passes in which they are gone for good
    truth: Number | None = None  # where it is one test

    @cached_property
    def key(self) -> int:
        return lanes.key_of(self.value_hash)

    @cached_property
    def opposite_key(self) -> int:
        return lanes.key_of(lanes.wrapped(1 - self.value_hash))

    @property
    def is_iteration(self) -> bool:
        return self.kind in ("first-iteration", "later-iteration")

    def opposite(self) -> "Condition":
        return replace(self, value_hash=lanes.wrapped(1 - self.value_hash), truth=None)


class _Bounds(Struct, frozen=True, eq=False, dict=True):
    """These are the bounds that a path's conditions put on unknown parts. Many paths are never asked for them."""

    outer: _ByKey = {}
    truth: Number | None = None  # of the last condition

    @cached_property
    def by_key(self) -> _ByKey:
        bounds = dict(self.outer)
        for number, low, high in numbers.implied(self.truth, True) if self.truth else ():
            if number.symbolic_hash is not None:
                key = lanes.key_of(number.symbolic_hash)
                known_low, known_high = bounds.get(key, (-numbers.HUGE, numbers.HUGE))
                bounds[key] = (
                    lanes.higher(known_low, low - number.offset),
                    lanes.lower(known_high, high - number.offset),
                )
        return bounds


class Path(Struct, frozen=True, eq=False):
    may: Vector
    sure: Vector  # those that are here if every condition that is the same for all threads holds
    conditions: tuple[Condition, ...] = ()
    bounds: _Bounds = _Bounds()

    @property
    def unknowns(self) -> list[Condition]:
        return [each for each in self.conditions if not each.is_known]

    def selecting(self, sources: int) -> list[Condition]:
        """Return the unknown conditions that may rule out just the thread or iteration in which a value is bad."""
        return [each for each in self.unknowns if are_related(each.sources, sources)]

    def narrowed(self, number: Number) -> Number:
        if number.symbolic_hash is None or not (known := self.bounds.by_key):
            return number
        bounds = known.get(lanes.key_of(number.symbolic_hash))
        return number if bounds is None else number.within(bounds[0] + number.offset, bounds[1] + number.offset)

    def where(self, truth: Number, span: Span | None, kind: Kind = "branch") -> "Path | None":
        """Return the path on which a condition holds, or None if it holds for no thread."""
        if truth.constant is not None:
            return self if truth.constant else None
        is_possible = truth.high > 0
        may = self.may if is_possible is True else self.may & is_possible
        if not lanes.anywhere(may):
            return None
        narrows = may.tobytes() != self.may.tobytes()
        is_known = lanes.everywhere(truth.low > 0, may)
        if is_known and not narrows:
            return self
        varies = not is_known and not truth.is_uniform(may)
        singles_out = varies and _singles_out(truth, self.may)
        condition = Condition(
            kind,
            may,
            narrows,
            is_known,
            varies,
            singles_out,
            truth.value_hash,
            truth.sources,
            span,
            truth.origin,
            truth=truth,
        )
        if narrows and not is_known and kind == "branch":
            condition = replace(condition, narrowed_by=numbers.excluding_sources(truth))
        sure = self.sure & (truth.low > 0 if varies else may)
        return Path(may, sure, (*self.conditions, condition), _Bounds(self.bounds.by_key, truth))

    def since(self, base: "Path") -> tuple[Condition, ...]:
        return self.conditions[len(base.conditions) :]

    def changed_since(self, base: "Path", **changes: object) -> "Path":
        added = [replace(each, **changes) for each in self.since(base)]
        return replace(self, conditions=(*base.conditions, *added))


def _singles_out(truth: Number, threads: Vector, holds: bool = True) -> bool:
    kind, operands = (truth.test.kind, truth.test.operands) if truth.test else ("", ())
    if kind == "not":
        return _singles_out(operands[0], threads, not holds)
    if kind == "and":
        return holds and any(_singles_out(each, threads) for each in operands)
    if kind != "==" or not holds:
        return False
    one, other = operands
    return any(a.surely_differs(threads) and b.is_uniform(threads) for a, b in ((one, other), (other, one)))


def union(base: Path, paths: Sequence[Path]) -> Path:
    """Join these paths, all of which lead on from `base`, under one condition."""
    if len(paths) == 1:
        return paths[0]
    may, sure = paths[0].may, paths[0].sure & False
    for path in paths:
        may = may | path.may
    added = [condition for path in paths for condition in path.since(base)]
    doubtful = [path for path in paths if any(not each.is_known for each in path.since(base))]
    varies = any(each.varies for each in added) or any((path.may != may).any() for path in doubtful)
    for path in paths:
        if not varies or path not in doubtful:
            sure = sure | path.sure
    narrows = bool((may != base.may).any())
    if not narrows and not doubtful:
        return base
    # The one to show is the last by which threads left, or failing that, on which they disagree.
    shown = max(reversed(added), key=lambda each: (each.narrows or each.varies, each.left_at is not None))
    sources = sources_of(added)
    value_hash = lanes.fresh(*(each.value_hash for each in added if each.varies))
    joined = replace(
        shown, may=may, narrows=narrows, is_known=not doubtful, varies=varies, value_hash=value_hash, sources=sources
    )
    return Path(
        may, sure, (*base.conditions, replace(joined, narrowed_by=None, singles_out=False, truth=None)), base.bounds
    )
