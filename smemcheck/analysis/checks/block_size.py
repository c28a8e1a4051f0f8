"""This check finds a builtin that does not work with the launch's block_dim."""

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.events import Barrier
from smemcheck.ir.program import TileOperation
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.kernel import LARGEST_BLOCK
from smemcheck.model.threads import BlockNeed


class BlockSizeCheck(Check):
    def on_barrier(self, barrier: Barrier) -> None:
        context, operation, block_dim = barrier.context, barrier.context.operation, self.launch.block_dim
        if barrier.work is None or not isinstance(operation, TileOperation):
            return
        for fails_at, need, effect, fixed_in in operation.constraints:
            if fails_at(block_dim):
                whole_warps = range(WARP_SIZE, LARGEST_BLOCK + 1, WARP_SIZE)
                sizes = [size for size in whole_warps if not any(each.fails_at(size) for each in operation.constraints)]
                nearest = tuple(sorted(sorted(sizes, key=lambda size: abs(size - block_dim))[:2]))
                fact = BlockNeed(context.site, "witness", block_dim, need, effect, nearest, fixed_in)
                self.record.add(context.direction, fact, context.site.span)
                self.record.want_all(context.path.unknowns)
