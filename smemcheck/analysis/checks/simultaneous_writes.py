"""This check finds the threads of one write or update that get in each other's way."""

import numpy

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.sources import is_of_data
from smemcheck.analysis.domain.values import Registers, Shared, Tile
from smemcheck.analysis.events import Access, Context
from smemcheck.ir.program import TileOperation
from smemcheck.model.threads import Basis, Race, RacingAccess, RepeatedUpdate


class SimultaneousWriteCheck(Check):
    def on_access(self, access: Access) -> None:
        context, element, place = access.context, access.element, access.start
        if access.kind == "write" and access.tile and access.source:
            self._check_broadcast(context, access.tile, access.source)
        if element is None or element.value is None or place is None:
            return
        if element.components:
            place = numbers.function_of("component", place, *element.components)
        threads = numpy.flatnonzero(context.path.sure)
        if len(threads) < 2:
            if context.path.may.sum() > 1:
                self.record.leave_open(context.site.span, place.sources, context.path.unknowns)
        elif access.kind == "atomic":
            self._check_repetition(context, place, element.value)
        else:
            self._check_collision(access, threads, place, element.value if access.kind == "write" else None)

    def _check_broadcast(self, context: Context, target: Shared, source: Tile) -> None:
        """Writing through a broadcast view gives one element several writers."""
        if target.buffer is None or (isinstance(source, Registers) and source.is_filled):
            return
        repeats = [axis for axis, length in enumerate(target.shape) if length > 1 and target.strides[axis] == 0]
        if any(isinstance(source, Registers) or source.strides[axis] for axis in repeats):
            write = RacingAccess(context.site, True, None)
            race = Race(write, write, "data", target.buffer.name, None, is_one_operation=True)
            self.record.add(context.direction, race, context.site.span)

    def _check_repetition(self, context: Context, place: Number, value: Number) -> None:
        operation, path = context.operation, context.path
        if any((each.narrows and not each.exited) or each.varies for each in path.conditions):
            return
        is_harmless = value.constant == 0 or (
            isinstance(operation, TileOperation) and operation.builtin.trait == "idempotent"
        )
        if not is_harmless and place.is_uniform(path.may) and value.is_uniform(path.may):
            fact = RepeatedUpdate(context.site, "witness", operation.operands[0].name, int(path.sure.sum()))
            self.record.add(context.direction, fact, context.site.span)

    def _check_collision(self, access: Access, threads: Vector, place: Number, value: Number | None) -> None:
        """Threads may all write one `value` to an element. An update, which has none, needs an element each."""
        context, variable = access.context, access.buffer if access.pointer else None
        span, path = context.site.span, context.path
        if value is not None and value.is_uniform(path.sure):
            return
        places = lanes.spread(place.value_hash, threads)
        values = threads if value is None else lanes.spread(value.value_hash, threads)
        order = numpy.argsort(places, kind="stable")
        collides = (places[order[1:]] == places[order[:-1]]) & (values[order[1:]] != values[order[:-1]])
        if not collides.any():
            if place.symbolic_hash is not None:
                self.record.want(place.sources)
                if not lanes.is_uniform(place.symbolic_hash, path.sure):
                    self.record.leave_open(span, place.sources)
            return
        basis: Basis = "witness"
        if value is not None and not value.surely_differs(path.sure):
            self.record.want(value.sources)
            self.record.leave_open(span, value.sources)
            if not is_of_data(value.sources):
                return
            basis = "data"
        self.record.want_all(path.unknowns)
        if any(not each.varies for each in path.selecting(place.sources)):
            self.record.leave_open(span, place.sources, path.selecting(place.sources))
            return
        # The lowest threads are the witness, since the order of hashes changes from one process to the next.
        pair = min(zip(threads[order[:-1]][collides], threads[order[1:]][collides], strict=True))
        first, second = (RacingAccess(context.site, True, int(thread)) for thread in pair)
        subject = variable.name if variable else context.operation.operands[0].name
        race = Race(first, second, basis, subject, None, is_one_operation=True, is_variable=bool(variable))
        self.record.add(context.direction, race, span)
