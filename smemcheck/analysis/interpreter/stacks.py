"""This module interprets tile stacks. It follows the least that each one holds."""

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.sources import DATA, LANE, OPAQUE, TILE_DATA
from smemcheck.analysis.domain.values import Buffer, Contents, Stack
from smemcheck.analysis.events import Access, Push
from smemcheck.analysis.interpreter.elements import unmasked
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.analysis.interpreter.steps import Steps
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import STACK_COUNTER, Value, aligned


def operate(run: Run, operation: TileOperation, state: State) -> None:
    if operation.role == "stack":
        run.write(operation.results[0], _new_stack(run, operation, operation.results[0]), state)
    Steps(run, operation, state).take_steps()
    if operation.role == "stack":
        return
    stack = run.read(operation.arguments["s"], state)
    if isinstance(stack, Stack):
        run.stacked -= stack.held
        stack.may_be_drained = operation.role != "push"
        if operation.role == "push":
            _push(run, operation, state, stack)
        else:
            stack.held = max(0, stack.held - len(run.threads)) if operation.role == "pop" else 0
        run.stacked += stack.held
    # Whether a slot is valid is the same for all threads if the stack is full enough, which is not followed.
    for result in operation.results:
        slot = numbers.unknown(lanes.fresh(run.threads), DATA | TILE_DATA | LANE, operation.span)
        run.write(result, slot if operation.role == "pop" else slot.with_sources(OPAQUE | LANE), state)


def _new_stack(run: Run, operation: TileOperation, value: Value) -> Stack:
    """Its items and then its count lie among the tiles that its function took on entry."""
    variables, items = run.frame.function.variables, value.stack
    assert items is not None
    base = run.frame.top - sum(each.allocated for each in variables[variables.index(value) :])
    return Stack(
        Buffer(base, items.shape[0], items.itemsize, value.name, operation.span, Contents()),
        Buffer(base + aligned(items.dense_bytes), 1, STACK_COUNTER, value.name, operation.span, Contents()),
    )


def _push(run: Run, operation: TileOperation, state: State, stack: Stack) -> None:
    if (path := unmasked(run, operation, state)) is None:
        return
    # Under a condition that is not known, earlier pushes may not have happened, and this one may not count later.
    held = int(path.sure.sum()) + (0 if path.unknowns else stack.held)
    if not path.unknowns:
        stack.held = min(held, stack.items.size)
    push = Push(held, stack.items.size, stack.items.span, not run.frame.code.used.isdisjoint(operation.results))
    run.emit(Access(run.context(operation, path), "shared", "write", push=push))
