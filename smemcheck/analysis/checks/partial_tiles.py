"""This check finds the use of a tile that lacks the elements of threads which never reached its operation."""

import functools
from typing import NamedTuple

import numpy
from msgspec.structs import replace

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.checks.divergence import awaited, divergence
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.values import Buffer, Contents
from smemcheck.analysis.events import SOME_THREAD, Access, Barrier, Context, Work
from smemcheck.model.threads import DivergentBarrier

_PRODUCERS = ("fill", "load", "map", "rebind", "lanes")  # a hole in their result does no harm until it is used


class _Holes(NamedTuple):
    cause: DivergentBarrier | None  # None where only spare elements are missing
    absence: DivergentBarrier  # why threads are missing
    present: Vector  # the threads that made their elements
    are_spare: bool  # they mean nothing: the absent threads had no value to give
    refilled: set[int]  # the elements that were written later


class PartialTileCheck(Check):
    @functools.cached_property
    def _holes(self) -> dict[Contents, _Holes]:
        return {}

    def on_barrier(self, barrier: Barrier) -> None:
        context, work, role = barrier.context, barrier.work, barrier.context.operation.role
        if work is None or role in ("plain", "untile") or not (context.path.conditions or self._holes):
            return
        inputs = [self._holes[each] for each in work.inputs if each in self._holes]
        cause = next((each.cause for each in inputs if each.cause), None)
        are_spare = role == "lanes" or any(each.are_spare for each in inputs)
        if (absent := self._absence(context, work)) is not None:
            arrived = int(context.path.may.sum())
            is_tail_absent = bool(context.path.sure[:arrived].all())
            if work.array is not None and is_tail_absent and not are_spare:
                self.record.want(work.array.covered()[1])
                are_spare = work.array.is_spare_from(arrived)
            # A reduction counts the threads that are there, as long as those are the first ones.
            if not are_spare or role == "collective" or (role == "reduce" and not is_tail_absent):
                cause = cause or absent
        if lacking := self._absent_provider(context, work):
            self.record.add(context.direction, lacking, lacking.branch)
        if work.result is not None and role in _PRODUCERS:
            self._holes.pop(work.result, None)
            if why := cause or absent:
                present = context.path.sure if cause else context.path.may
                self._holes[work.result] = _Holes(cause, why, present, are_spare and absent is not None, set())
        elif cause is not None and (absent is not None or role != "store" or not are_spare):
            self.record.add(context.direction, cause, cause.branch)

    def _absence(self, context: Context, work: Work) -> DivergentBarrier | None:
        path, workers = context.path, work.workers
        if not path.conditions or path.sure[:workers].all() or (work.has_barrier and awaited(context)):
            return None
        diverging = [each for each in path.conditions if each.varies or (each.narrows and not each.may[:workers].all())]
        return divergence(self, context, diverging, "share")

    def _absent_provider(self, context: Context, work: Work) -> DivergentBarrier | None:
        thread = work.provider and work.provider.constant
        if not isinstance(thread, int) or not 0 <= thread < self.launch.block_dim or awaited(context):
            return None
        return divergence(self, context, [each for each in context.path.conditions if not each.may[thread]], "share")

    def on_access(self, access: Access) -> None:
        buffer, start = access.buffer, access.start
        holes = self._holes.get(buffer.contents) if buffer else None
        if holes is None or buffer is None or start is None or access.measure is None:
            return
        if access.reads:
            self.record.want(access.sources)
        if not start.is_exact:
            if access.writes and holes.cause is None:
                del self._holes[buffer.contents]
        elif access.reads and (access.element or holes.cause is None):  # an operation's own absence is judged apart
            self._check_read(access, buffer, holes)
        elif access.writes:
            holes.refilled.update(_elements(access, buffer, access.context.path.may).tolist())
            missing = numpy.flatnonzero(~numpy.resize(holes.present, buffer.size))
            if holes.refilled.issuperset(missing.tolist()):
                del self._holes[buffer.contents]

    def _check_read(self, access: Access, buffer: Buffer, holes: _Holes) -> None:
        path = access.context.path
        if holes.cause is None and access.basis != "witness":  # it may stop at the array's end
            return
        elements = _elements(access, buffer, path.may if holes.cause else path.sure)
        if not holes.refilled.issuperset(elements[~holes.present[elements % self.launch.block_dim]].tolist()):
            fact = holes.cause or replace(holes.absence, site=access.context.site, others=(holes.absence.site,))
            self.record.add(access.context.direction, fact, fact.branch)
        self.record.want_all(path.unknowns)


def _elements(access: Access, buffer: Buffer, present: Vector) -> Vector:
    threads, addresses, _ = access.footprint
    is_made = numpy.logical_or(threads == SOME_THREAD, present[threads])
    elements: Vector = (addresses[is_made] - buffer.base) // buffer.itemsize
    return elements
