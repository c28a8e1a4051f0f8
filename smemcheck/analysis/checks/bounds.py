"""This check finds an index, a view or a window that is out of the bounds of its tile or array."""

import functools

import numpy

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.indexing import Axis, Bounds
from smemcheck.analysis.domain.sources import DATA, OPAQUE, is_of_data
from smemcheck.analysis.events import Access, Context
from smemcheck.model.kernel import Direction
from smemcheck.model.threads import OutOfBounds

_WIDEST_MASK = 4  # times the tile's length
_BYTE = 0xFF


class BoundsCheck(Check):
    @functools.cached_property
    def _always_outside(self) -> dict[object, tuple[Direction, OutOfBounds] | None]:
        """An axis that is outside each time that it is reached, in every thread, is a fault whatever guards it."""
        return {}

    def on_access(self, access: Access) -> None:
        context, bounds = access.context, access.bounds
        if bounds is None:
            return
        unproved = {axis.number for axis in bounds.unproved}
        for axis in bounds.axes:
            place = (context.site.span, bounds.kind == "array", axis.number)
            fact = self._fault(context, bounds, axis) if axis.number in unproved else None
            if fact is None and axis.number in unproved:
                fact = self._past_its_mask(context, bounds, axis)
            if fact is not None and not bounds.path.selecting(axis.sources):
                self._add(context.direction, fact)
            elif fact is not None and fact.basis == "witness" and lanes.everywhere(axis.is_outside, bounds.path.may):
                self._always_outside.setdefault(place, (context.direction, fact))
            else:
                self._always_outside[place] = None

    def on_end(self) -> None:
        for found in filter(None, self._always_outside.values()):
            self._add(*found)

    def _add(self, direction: Direction, fact: OutOfBounds) -> None:
        self.record.add(direction, fact, fact.site.span.file, fact.site.span.line, fact.kind == "array")

    def _past_its_mask(self, context: Context, bounds: Bounds, axis: Axis) -> OutOfBounds | None:
        """Loaded data is confined to a range, and that is a little longer than the tile."""
        start, length = axis.start, axis.length.constant if axis.length else None
        if not start.is_confined or not is_of_data(start.sources) or not length or lanes.is_vector(start.high):
            return None
        # A far wider mask, or one of a byte, takes a field out of a word and says nothing of its values.
        if not length < start.high + axis.extent <= _WIDEST_MASK * length or start.high == _BYTE:
            return None
        place = (bounds.kind, bounds.name, axis.number, bounds.rank, int(start.high), axis.extent, int(length))
        return OutOfBounds(context.site, "data", *place, self.witness(context, None), bounds.made_at)

    def _fault(self, context: Context, bounds: Bounds, axis: Axis) -> OutOfBounds | None:
        """Return a thread that is outside, if the conditions of the path let it get there."""
        start, path = axis.start, bounds.path
        self.record.may_leave_tile |= bounds.kind != "array" and not start.sources & DATA
        if not start.sources & DATA and (start.is_exact or not start.sources & OPAQUE or self.launch.block is None):
            self.record.want(axis.sources)
            self.record.want_all(path.unknowns)
        self.record.leave_open(context.site.span, axis.sources, path.selecting(axis.sources))
        witnesses = path.may & axis.is_outside
        if not witnesses.any():
            return None
        thread = int(numpy.argmax(witnesses))
        low, high = lanes.at(start.low, thread), lanes.at(start.high, thread)
        length = axis.length.constant if axis.length else None
        return OutOfBounds(
            site=context.site,
            basis="witness",
            kind=bounds.kind,
            subject=bounds.name,
            axis=axis.number,
            rank=bounds.rank,
            start=int(high if high < 0 else low),
            extent=axis.extent,
            length=None if length is None else int(length),
            witness=self.witness(context, None if start.is_uniform(path.may) else thread),
            made_at=bounds.made_at,
        )
