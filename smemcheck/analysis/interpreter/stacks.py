"""Tile stacks: at least how much each holds."""

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.sources import DATA, LANE, OPAQUE, TILE_DATA
from smemcheck.analysis.domain.values import Stack
from smemcheck.analysis.interpreter import divergence
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.program import TileOperation
from smemcheck.model.threads import StackPush


def operate(run: Run, operation: TileOperation, state: State) -> None:
    divergence.meet(run, operation, state.path, in_forward=True, in_adjoint=False)
    run.interval.barrier(state.path)
    if operation.role == "stack":
        (result,) = operation.results
        run.write(result, Stack(result.stack.shape[0] if result.stack else 0, operation.span), state)
        return
    stack = run.read(operation.arguments["s"], state)
    if isinstance(stack, Stack):
        run.stacked -= stack.held
        if operation.role == "push":
            _push(run, operation, state, stack)
        else:
            stack.held = max(0, stack.held - len(run.threads)) if operation.role == "pop" else 0
        run.stacked += stack.held
    # Whether a slot is valid is the same for all threads if the stack is full enough, which is not followed.
    for result in operation.results:
        slot = numbers.unknown(lanes.fresh(run.threads), DATA | TILE_DATA | LANE, operation.span)
        run.write(result, slot if operation.role == "pop" else slot.with_sources(OPAQUE | LANE), state)


def _push(run: Run, operation: TileOperation, state: State, stack: Stack) -> None:
    has_value = numbers.truth_of(run.number(operation.arguments["has_value"], state))
    path = state.path.where(has_value, operation.span)
    if path is None:
        return
    run.record.want_all(path.unknowns)
    pushed = int(path.sure.sum())
    # Under a condition that is not known, earlier pushes may not have happened, and this one may not count later.
    held = pushed if path.unknowns else stack.held + pushed
    if not path.unknowns:
        stack.held = min(held, stack.capacity)
    elif not all(each.is_iteration for each in path.unknowns):
        run.record.leave_open(run.site(operation).span, 0, path.unknowns)
    if held > stack.capacity:
        site = run.site(operation)
        is_used = any(result in run.frame.code.used for result in operation.results)
        run.note(("push", site.span), StackPush(site, "witness", held, stack.capacity, is_used, stack.span))
