"""This check finds a barrier that only some of a block's threads reach."""

from typing import Literal

import numpy

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.domain.paths import Condition, Path
from smemcheck.analysis.domain.sources import ARGUMENT, BLOCK, DATA, LANE, are_related, is_of_data
from smemcheck.analysis.events import Barrier, Context
from smemcheck.model.threads import Basis, DivergentBarrier


class DivergenceCheck(Check):
    _judged: Context | None = None  # the barriers of one operation stand or fall together

    def on_barrier(self, barrier: Barrier) -> None:
        context, path = barrier.context, barrier.context.path
        if barrier.waits == "never" or not path.conditions or context is self._judged:
            return
        self._judged, is_forward = context, barrier.waits == "always"
        if context.native and is_forward and any(map(_may_split, path.unknowns)):
            doubt = "whether all threads reach the snippet's barrier could not be worked out"
            self.record.count(context.site.span, doubt)
        diverging, direction = awaited(context) if is_forward else [], context.direction
        if not diverging and context.has_adjoint:
            # In a backward pass, a `return` goes on with the adjoints of what came before it.
            diverging, direction = [each for each in _diverging(context) if each.exited != "both"], "backward"
        if fact := divergence(self, context, diverging, "barrier"):
            self.record.add(direction, fact, fact.branch)


def _may_split(condition: Condition) -> bool:
    return condition.varies or not condition.sources & (ARGUMENT | DATA | BLOCK)


def leaving_snippet(context: Context) -> list[Condition]:
    """A snippet is often all of its kernel, so its own `return` counts as an exit until those threads show up again."""
    found = [each for each in context.path.conditions if each.narrows or each.varies] if context.native else []
    return [each for each in found if each.has_returned and each.left_at == context.native]


def _diverging(context: Context) -> list[Condition]:
    exempt = leaving_snippet(context)
    return [each for each in context.path.conditions if (each.narrows or each.varies) and each not in exempt]


def awaited(context: Context) -> list[Condition]:
    """Return the conditions that keep threads from a barrier which waits for them. It does not wait after an exit."""
    return [each for each in _diverging(context) if not each.exited]


def divergence(
    check: Check, context: Context, diverging: list[Condition], need: Literal["barrier", "share", "collective"]
) -> DivergentBarrier | None:
    """Return the fault that one of these conditions is sure to cause, or leave the question open."""
    if not diverging:
        return None
    path = context.path
    check.record.want_all(path.unknowns)
    found = [(condition, basis) for condition in diverging if (basis := _basis(condition, path))]
    if not found:
        for condition in diverging:
            check.record.leave_open(context.site.span, condition.sources, path.selecting(condition.sources & ~LANE))
        return None
    culprit, basis = min(found, key=lambda pair: pair[1] != "witness")
    cause: Literal["branch", "loop", "return", "short-block"] = "loop" if culprit.is_iteration else "branch"
    if culprit.exited:
        cause = "short-block" if culprit.kind == "short-block" else "return"
    is_counted = culprit.narrows and not any(each.varies for each in path.conditions)
    return DivergentBarrier(
        site=context.site,
        basis=basis,
        need=need,
        cause=cause,
        arrived=int(path.may.sum()) if is_counted else None,
        block_dim=check.launch.block_dim,
        witness=check.witness(context, int(numpy.argmin(culprit.may)) if culprit.narrows else None),
        branch=culprit.span,
        origin=culprit.origin,
        left_at=culprit.left_at,
    )


def _basis(culprit: Condition, path: Path) -> Basis | None:
    """Return None where the threads may well agree, for all that is known."""
    if culprit.singles_out:
        return "witness"
    if not culprit.narrows:
        return "data" if is_of_data(culprit.sources) else None
    # Threads that diverge on a later iteration only do so if that iteration comes.
    deciding = (culprit.sources if culprit.narrowed_by is None else culprit.narrowed_by) & ~LANE
    selecting = [
        each
        for each in path.unknowns
        if are_related(each.sources, deciding) and (each is not culprit or each.kind == "later-iteration")
    ]
    if not selecting:
        return "witness"
    if not all(is_of_data(each.sources) for each in selecting):
        return None
    # That a loop has a first iteration is only what it takes to reach the line.
    return "witness" if all(each.kind == "first-iteration" for each in selecting) else "data"
