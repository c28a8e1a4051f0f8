"""This check finds a result of the whole block that each of its threads adds to one element of a global array."""

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.sources import STORED_VALUES, TILE_DATA
from smemcheck.analysis.events import Access
from smemcheck.model.threads import RepeatedUpdate


class RepeatedAtomicCheck(Check):
    def on_access(self, access: Access) -> None:
        context, path = access.context, access.context.path
        if context.operation.name not in ("atomic_add", "atomic_sub") or not access.region or not access.element:
            return
        is_whole_block = self.launch.block_dim > 1 and path.sure.all()
        if not is_whole_block or not lanes.is_uniform(access.region.first_address()) or access.region.part:
            return
        if (value := access.element.value) is None:
            self.record.leave_open(context.site.span, self.sources.approximation(STORED_VALUES))
        elif value.sources & TILE_DATA and value.is_uniform(path.may):  # any other value may be meant for each thread
            fact = RepeatedUpdate(context.site, "witness", access.region.name, self.launch.block_dim, is_global=True)
            self.record.add(context.direction, fact, context.site.span)
