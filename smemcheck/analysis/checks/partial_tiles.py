"""This check finds the use of a tile that lacks the elements of threads which never reached its operation."""

import functools
from typing import NamedTuple

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.checks.divergence import awaited, divergence
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.values import Contents
from smemcheck.analysis.events import Access, Barrier, Context, Work
from smemcheck.model.threads import DivergentBarrier

_PRODUCERS = ("fill", "load", "map", "rebind", "lanes")  # a hole in their result does no harm until it is used


class _Holes(NamedTuple):
    cause: DivergentBarrier | None
    present: Vector  # the threads that made their elements
    are_spare: bool  # they mean nothing: the absent threads had no value to give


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
            if not are_spare or (role == "reduce" and not is_tail_absent):
                cause = cause or absent
        if work.result is not None and role in _PRODUCERS:
            self._holes.pop(work.result, None)
            if cause or absent:
                self._holes[work.result] = _Holes(cause, context.path.sure, are_spare and absent is not None)
        elif cause is not None and (absent is not None or role != "store" or not are_spare):
            self.record.add(context.direction, cause, cause.branch)

    def _absence(self, context: Context, work: Work) -> DivergentBarrier | None:
        path, workers = context.path, work.workers
        if not path.conditions or path.sure[:workers].all() or (work.has_barrier and awaited(context)):
            return None
        diverging = [each for each in path.conditions if each.varies or (each.narrows and not each.may[:workers].all())]
        return divergence(self, context, diverging, "share")

    def on_access(self, access: Access) -> None:
        holes = self._holes.get(access.buffer.contents) if access.element and access.buffer else None
        if holes is None or holes.cause is None or access.start is None or not access.reads:
            return
        if access.start.is_exact:
            makers = lanes.spread(access.start.offset, access.footprint.threads) % self.launch.block_dim
            if not holes.present[makers].all():
                self.record.add(access.context.direction, holes.cause, holes.cause.branch)
        self.record.want(access.sources)
