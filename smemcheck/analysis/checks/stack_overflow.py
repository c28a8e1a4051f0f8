"""This check finds a push onto a tile stack that has no room for it."""

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.events import Access
from smemcheck.model.threads import StackPush


class StackOverflowCheck(Check):
    def on_access(self, access: Access) -> None:
        context, push = access.context, access.push
        if push is None:
            return
        unknowns = context.path.unknowns
        self.record.want_all(unknowns)
        if not all(each.is_iteration for each in unknowns):
            self.record.leave_open(context.site.span, 0, unknowns)
        if push.held > push.capacity:
            fact = StackPush(context.site, "witness", push.held, push.capacity, push.is_result_used, push.made_at)
            self.record.add(context.direction, fact, context.site.span)
