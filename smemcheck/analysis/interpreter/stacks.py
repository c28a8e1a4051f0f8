"""This module interprets tile stacks. It follows the least that each one holds."""

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.sources import DATA, LANE, OPAQUE, TILE_DATA
from smemcheck.analysis.domain.values import Stack
from smemcheck.analysis.events import Access, Push
from smemcheck.analysis.interpreter.elements import unmasked
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.program import TileOperation


def operate(run: Run, operation: TileOperation, state: State) -> None:
    run.barrier(run.context(operation, state.path))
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
    if (path := unmasked(run, operation, state)) is None:
        return
    # Under a condition that is not known, earlier pushes may not have happened, and this one may not count later.
    held = int(path.sure.sum()) + (0 if path.unknowns else stack.held)
    if not path.unknowns:
        stack.held = min(held, stack.capacity)
    push = Push(held, stack.capacity, stack.span, not run.frame.code.used.isdisjoint(operation.results))
    run.emit(Access(run.context(operation, path), "shared", "write", push=push))
