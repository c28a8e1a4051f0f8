"""This check counts the accesses to shared memory, and keeps all that was not followed from passing as proved."""

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.events import Access, Unknown


class CoverageCheck(Check):
    def on_access(self, access: Access) -> None:
        context = access.context
        if access.doubt is not None:
            self.record.count(context.site.span, access.doubt, has_adjoint=context.has_adjoint and not context.native)

    def on_unknown(self, unknown: Unknown) -> None:
        if unknown.leaves == "kernel" or unknown.span is None:
            self.record.unknowns.append(unknown)
        elif unknown.leaves == "access":
            self.record.count(unknown.span, unknown.reason, has_adjoint=unknown.has_adjoint)
        elif unknown.leaves == "adjoint":
            self.record.with_adjoint.add(unknown.span)
        else:
            self.record.leave_open(unknown.span, unknown.sources)
