"""This check counts the accesses to shared memory, and keeps all that was not followed from passing as proved."""

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.events import Access, BrokenAssertion, Taped, Unknown
from smemcheck.model.accesses import AccessSite

_NOT_FOLLOWED = "its adjoint is followed only in a launch that is differentiated"
_NOT_RETRACED = "the backward pass may come to it with other indices"


class CoverageCheck(Check):
    _adjoint_doubt = _NOT_FOLLOWED  # of the present statement, beyond that of its forward access

    def on_taped(self, taped: Taped) -> None:
        self._adjoint_doubt = "" if taped.is_retraced else _NOT_RETRACED

    def on_access(self, access: Access) -> None:
        context, span = access.context, access.context.site.span
        if access.doubt is not None and context.timeline:
            self.record.with_adjoint.add(AccessSite(span, access.doubt))
        elif access.doubt is not None:
            self.record.count(span, access.doubt)
            if context.has_adjoint and not context.native:
                self.record.with_adjoint.add(AccessSite(span, access.doubt or self._adjoint_doubt))

    def on_broken_assertion(self, assertion: BrokenAssertion) -> None:
        self.record.breaks_assertion = True

    def on_unknown(self, unknown: Unknown) -> None:
        if unknown.leaves == "kernel" or unknown.span is None:
            self.record.unknowns.append(unknown)
        elif unknown.leaves in ("access", "adjoint"):
            if unknown.leaves == "access":
                self.record.count(unknown.span, unknown.reason)
            if unknown.leaves == "adjoint" or unknown.has_adjoint:
                self.record.with_adjoint.add(AccessSite(unknown.span, unknown.reason))
        else:
            self.record.leave_open(unknown.span, unknown.sources)
