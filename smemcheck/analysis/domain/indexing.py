"""This module works out whether indices stay in bounds, and whether threads agree on them."""

from functools import cached_property
from typing import Literal

from msgspec import Struct

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.lanes import Truths, Vector
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import is_of_data, why_unknown
from smemcheck.model.source import Span

OUT_OF_BOUNDS = "it is out of bounds"


class Axis(Struct, frozen=True):
    """An access covers the positions from `start` to `start + extent` of this axis."""

    number: int
    start: Number
    extent: int
    length: Number | None  # None where going past the end does no harm

    @property
    def sources(self) -> int:
        return self.start.sources | (self.length.sources if self.length else 0)

    @property
    def is_inside(self) -> Truths:
        is_inside = self.start.low >= 0
        return is_inside & (self.start.high + self.extent <= self.length.low) if self.length else is_inside

    @property
    def is_outside(self) -> Truths:
        is_outside = self.start.high < 0
        return is_outside | (self.start.low + self.extent > self.length.high) if self.length else is_outside


class Bounds(Struct, frozen=True, eq=False, dict=True):
    kind: Literal["index", "view", "window", "array", "variable"]  # of a variable, the one axis counts bytes
    name: str  # of the tile or the array
    rank: int
    axes: list[Axis]
    path: Path
    made_at: Span | None = None

    @cached_property
    def unproved(self) -> list[Axis]:
        return [axis for axis in self.axes if not lanes.everywhere(axis.is_inside, self.path.may)]

    @property
    def doubt(self) -> str:
        """Say why it is not proved to stay inside, or nothing."""
        doubts = list(map(self._doubt, self.unproved))
        return OUT_OF_BOUNDS if OUT_OF_BOUNDS in doubts else next(iter(doubts), "")

    def _doubt(self, axis: Axis) -> str:
        selecting = self.path.selecting(axis.sources)
        if (self.path.may & axis.is_outside).any():
            return why_unknown(selecting[0].sources) if selecting else OUT_OF_BOUNDS
        return why_unknown(axis.sources | (selecting[0].sources if selecting else 0))


class SharedArguments:
    """All the threads that share an operation's work must give it the same array and offsets."""

    def __init__(self, arguments: list[Number], present: Vector) -> None:
        self.doubtful: list[Number] = []  # threads may or may not agree on these
        self.uneven: Number | None = None  # the first on which they differ, for sure or for some data
        for argument in arguments:
            if argument.is_uniform(present):
                continue
            if not (is_sure := argument.surely_differs(present)):
                self.doubtful.append(argument)
            if is_sure or is_of_data(argument.sources):
                self.uneven = argument
                break
