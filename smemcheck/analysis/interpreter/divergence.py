"""Whether the threads that an operation needs all get to it."""

from typing import Literal

import numpy

from smemcheck.analysis.domain.paths import Condition, Path
from smemcheck.analysis.domain.sources import ARGUMENT, BLOCK, DATA, LANE, are_related, is_of_data
from smemcheck.analysis.interpreter.run import Run
from smemcheck.ir.program import Operation
from smemcheck.model.kernel import Direction
from smemcheck.model.threads import Basis, DivergentBarrier


def report(run: Run, arrival: DivergentBarrier, direction: Direction | None = None) -> None:
    run.record.add(("arrival", arrival.branch), direction or run.frame.direction, arrival)


def meet(run: Run, operation: Operation, path: Path, *, in_forward: bool, in_adjoint: bool) -> bool:
    """Whether all threads reach the operation's barriers. A barrier does not wait for threads that have exited."""
    has_adjoint = run.frame.has_adjoint
    run.has_adjoint_barrier |= in_adjoint and has_adjoint
    if not path.conditions:
        return True
    apart = [each for each in path.conditions if each.narrows or each.varies]
    if run.frame.function.native is not None:  # a snippet is often all of its kernel, so that its `return` is an exit
        apart = [each for each in apart if not (each.has_returned and each.left_at == run.frame.function.span)]
        if in_forward and any(each.varies or not each.sources & (ARGUMENT | DATA | BLOCK) for each in path.unknowns):
            run.count_access(operation, "whether all threads reach the snippet's barrier could not be worked out")
    waiting = [each for each in apart if not each.exited]
    if in_forward and waiting:
        if arrival := _arrival(run, operation, path, waiting, "barrier"):
            report(run, arrival)
        return False
    # In a backward pass, a `return` goes on with the adjoints of what came before it.
    waiting = [each for each in apart if each.exited != "both"]
    if has_adjoint and (in_adjoint or in_forward) and (arrival := _arrival(run, operation, path, waiting, "barrier")):
        report(run, arrival, "backward")
    return True


def absence(run: Run, operation: Operation, path: Path, workers: int) -> DivergentBarrier | None:
    """Of any of the first `workers` threads, each of which has elements to do."""
    if not path.conditions or path.sure[:workers].all():
        return None
    apart = [each for each in path.conditions if each.varies or (each.narrows and not each.may[:workers].all())]
    return _arrival(run, operation, path, apart, "share")


def _arrival(
    run: Run, operation: Operation, path: Path, apart: list[Condition], need: Literal["barrier", "share"]
) -> DivergentBarrier | None:
    if not apart:
        return None
    run.record.want_all(path.unknowns)
    found = [(condition, basis) for condition in apart if (basis := _basis(condition, path))]
    if not found:
        for condition in apart:
            run.record.leave_open(
                run.site(operation).span, condition.sources, path.selecting(condition.sources & ~LANE)
            )
        return None
    culprit, basis = min(found, key=lambda pair: pair[1] != "witness")
    cause: Literal["branch", "loop", "return", "short-block"] = "loop" if culprit.is_iteration else "branch"
    if culprit.exited:
        cause = "short-block" if culprit.kind == "short-block" else "return"
    is_counted = culprit.narrows and not any(each.varies for each in path.conditions)
    return DivergentBarrier(
        site=run.site(operation),
        basis=basis,
        need=need,
        cause=cause,
        arrived=int(path.may.sum()) if is_counted else None,
        block_dim=len(run.threads),
        witness=run.witness(int(numpy.argmin(culprit.may)) if culprit.narrows else None),
        branch=culprit.span,
        origin=culprit.origin,
        left_at=culprit.left_at,
    )


def _basis(culprit: Condition, path: Path) -> Basis | None:
    """None where the threads may well agree, for all that is known."""
    if not culprit.narrows:
        return "data" if is_of_data(culprit.sources) else None
    # Threads that part on a later iteration only do so if that iteration comes.
    deciding = (culprit.sources if culprit.narrowed_by is None else culprit.narrowed_by) & ~LANE
    selecting = [
        each
        for each in path.unknowns
        if are_related(each.sources, deciding) and (each is not culprit or each.kind == "later-iteration")
    ]
    if not selecting:
        return "witness"
    return "data" if all(is_of_data(each.sources) for each in selecting) else None
