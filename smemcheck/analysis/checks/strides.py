"""This check finds an operation that goes over a tile with other strides than it has."""

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.events import Access
from smemcheck.ir.program import TileOperation
from smemcheck.model.threads import StrideMismatch


class StrideCheck(Check):
    def on_access(self, access: Access) -> None:
        context, operation = access.context, access.context.operation
        if access.layout is None or not isinstance(operation, TileOperation):
            return
        cause, operand, tile, assumed = access.layout
        fact = StrideMismatch(
            site=context.site,
            basis=access.basis,
            cause=cause,
            subject=operation.argument_name(operand),
            shape=tile.shape,
            strides=tile.strides,
            assumed=assumed,
            operand=operand,
            position=operation.position_of(operand),
            is_written=operand in operation.builtin.written,
            made_at=tile.made_at,
            passed_at=tile.passed_at,
        )
        self.record.want(access.sources)
        self.record.add(context.direction, fact, context.site.span, operand)
