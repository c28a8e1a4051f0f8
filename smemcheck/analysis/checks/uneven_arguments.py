"""This check finds a cooperative operation whose threads each pass it another array or offset."""

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.events import Access
from smemcheck.model.threads import Basis, UnevenArgument


class UnevenArgumentCheck(Check):
    def on_access(self, access: Access) -> None:
        context, arguments = access.context, access.arguments
        if arguments is None:
            return
        for argument in arguments.doubtful:
            self.record.want(argument.sources)
            self.record.leave_open(context.site.span, argument.sources)
        if (uneven := arguments.uneven) is not None:
            basis: Basis = "data" if uneven in arguments.doubtful else "witness"
            is_plain = "dim.tiled" in self.launch.values and not self.launch.is_tiled
            fact = UnevenArgument(context.site, basis, uneven.origin, is_plain)
            self.record.add(context.direction, fact, uneven.origin)
