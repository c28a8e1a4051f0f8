"""This module interprets statements and calls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from smemcheck.analysis import limits
from smemcheck.analysis.domain import arithmetic, lanes, numbers
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Condition, Path
from smemcheck.analysis.domain.sources import DATA, OPAQUE, STORED_VALUES, TILE_DATA
from smemcheck.analysis.domain.values import AbstractValue, Buffer, Contents, Fields, Several, Shared
from smemcheck.analysis.events import Barrier, Unknown
from smemcheck.analysis.interpreter import (
    collectives,
    elements,
    joining,
    loops,
    pointers,
    scalars,
    stacks,
    synchronization,
    views,
)
from smemcheck.analysis.interpreter.run import Activation, Escape, Run, State, untracked
from smemcheck.analysis.slicing.slicer import SMALL
from smemcheck.ir import native
from smemcheck.ir.builtin import VIEW_ROLES
from smemcheck.ir.program import (
    Assign,
    Block,
    Call,
    Compute,
    Function,
    If,
    Jump,
    Loop,
    Operation,
    Return,
    TileOperation,
)
from smemcheck.ir.values import Value
from smemcheck.model.source import Label

_STEPS_AN_OPERATION = 4
_BY_ROLE: dict[str, Callable[[Run, TileOperation, State], None]] = {
    **dict.fromkeys(("read", "write", "update"), elements.access),
    **dict.fromkeys(VIEW_ROLES, views.make_view),
    **dict.fromkeys(("stack", "push", "pop", "clear"), stacks.operate),
    "empty": collectives.make_empty,
}
_NATIVE: dict[type, Callable[[Run, Any, State], None]] = {
    native.SharedAddress: pointers.shared_address,
    native.TileAddress: pointers.tile_address,
    native.PointerAccess: pointers.access,
    native.ArrayAlignment: pointers.array_alignment,
    native.AsyncControl: pointers.control_copies,
    native.Unfollowed: pointers.pass_over,
    native.BlockBarrier: synchronization.block_barrier,
    native.NamedBarrier: synchronization.named_barrier,
    native.WarpCollective: synchronization.warp_collective,
}


def run_kernel(run: Run, *, has_adjoint: bool) -> bool:
    """Emit the events of one block, and say whether it got to the end within the limits."""
    kernel = run.kernel
    frame = _new_frame(run, kernel, base=0, for_result=False)
    frame.has_adjoint = has_adjoint and kernel.adjoint is not None
    frame.is_reversed = frame.has_adjoint and run.tape is not None
    run.enter(frame)
    live = run.threads < run.launch.live_threads
    short = () if live.all() else (Condition("short-block", live, narrows=True, exited="both"),)
    state = State(Path(live, live, short), {})
    for parameter in kernel.parameters:
        if parameter in frame.code.needed:
            run.write(parameter, scalars.argument(run, parameter.name, parameter), state)
    try:
        with numpy.errstate(all="ignore"):
            execute(run, frame.code.body, state)
        if run.tape and run.tape.past_limit:
            run.emit(Unknown("kernel", None, str(run.tape.past_limit), run.tape.past_limit.help))
    except limits.PastLimit as error:
        run.emit(Unknown("kernel", None, str(error), error.help))
        for operation in (each for function in run.slicer.call_graph.reachable(kernel) for each in function.operations):
            if operation.role and any(tile.shared for tile in operation.tiles):
                run.emit(Unknown("access", operation.span, str(error)))
        return False
    return True


def _new_frame(run: Run, function: Function, *, base: int, for_result: bool) -> Activation:
    """A function takes all its shared tiles on entry."""
    code = run.slicer.slice(
        function, for_result=for_result, with_values=STORED_VALUES in run.in_full, only_arrays=run.is_hasty
    )
    frame = Activation(function, code, base)
    for value in function.variables:
        if value.owns_shared and (tile := value.tile) is not None:
            span = function.origin_of(value)
            size = tile.dense_bytes // tile.itemsize
            buffer = Buffer(frame.top, size, tile.itemsize, value.name, span, Contents(), shape=tile.shape)
            whole = Shared(buffer, numbers.exact(0), tile.shape, tile.strides, made_at=span)
            frame.values[value] = views.confined(whole, None)
        frame.top += value.allocated
    return frame


def execute(run: Run, block: Block, state: State) -> State | None:
    """Return the state after the block, or None if no thread gets there."""
    run.steps += len(block)
    if run.steps > limits.MOST_STEPS:
        message = f"the analysis of its threads stopped at the limit of {limits.MOST_STEPS:,} steps"
        raise limits.PastLimit(message)
    for statement in block:
        following: State | None = state
        if run.tape and not run.frame.timeline and (taped := run.tape.event_of(statement, run.frame.calls, state.path)):
            run.emit(taped)
        if type(statement) is Compute:
            scalars.compute(run, statement, state)
        elif type(statement) is Assign:
            scalars.assign(run, statement, state)
        elif type(statement) is If:
            following = _branch(run, statement, state)
        elif type(statement) is Loop:
            following = loops.run_loop(run, statement, state, _iterate if run.frame.is_reversed else execute)
        elif type(statement) is Jump:
            run.frame.escapes.append(Escape(statement.kind, statement.span, state))
            return None
        elif isinstance(statement, Operation):
            following = _operation(run, statement, state)
        if following is None:
            return None
        state = following
    return state


def _iterate(run: Run, block: Block, state: State) -> State | None:
    following = execute(run, block, state)
    _replay(run, block)
    return following


def _replay(run: Run, block: Block, cleared: Buffer | None = None) -> None:
    """The reverse sweep runs an iteration or a helper again before it comes to their adjoints."""
    if run.tape and run.tape.may_synchronize(block):
        run.order_adjoints(is_of_replay=True, cleared=cleared)


def _branch(run: Run, statement: If, state: State) -> State | None:
    base, escapes = state.path, run.frame.escapes
    truth = scalars.truth_of(run, run.read(statement.condition, state), statement.condition)
    taken, skipped = base.where(truth, statement.span), base.where(numbers.negation(truth), statement.span)
    if taken is None or skipped is None:
        return execute(run, statement.otherwise if taken is None else statement.then, state)
    first_escape = len(escapes)
    then = execute(run, statement.then, State(taken, dict(state.variables)))
    if then is None:
        skipped = joining.after(run, base, skipped, escapes[first_escape:])
    otherwise = execute(run, statement.otherwise, State(skipped, state.variables))
    return joining.join(run, base, list(filter(None, (then, otherwise))), escapes[first_escape:], statement)


def _operation(run: Run, operation: Operation, state: State) -> State | None:
    run.steps += _STEPS_AN_OPERATION
    if isinstance(operation, Return):
        results = tuple(run.read(each, state) for each in operation.operands if each in run.frame.code.needed)
        run.frame.escapes.append(Escape("return", operation.span, state, results))
        return None
    for callback in operation.callbacks:
        if not isinstance(operation, Call) and run.slicer.summaries[callback].cooperates:
            _invoke(run, operation, callback, [], state)
    if isinstance(operation, Call):
        _call(run, operation, operation.callee, state)
    elif isinstance(operation, TileOperation):
        _BY_ROLE.get(operation.role, collectives.operate)(run, operation, state)
        if operation in run.slicer.reach_shared:
            pointers.pass_array(run, operation, state)
    elif type(operation) in _NATIVE:
        _NATIVE[type(operation)](run, operation, state)
    else:
        message = f"`wp.{operation.name}` is new to smemcheck, so what its threads do with a tile is not known"
        run.emit(Unknown("kernel", operation.span, message, "upgrade smemcheck"))
        run.emit(Barrier(run.context(operation, state.path), "block", "never"))
    return state


def _call(run: Run, operation: Call, callee: Function, state: State) -> None:
    arguments = [run.read(each, state) for each in operation.operands if each not in operation.results]
    wanted = [each for each in operation.results if each in run.frame.code.needed or each.tile]
    has_numbers = any(each.scalar is None or each.scalar.kind != "float" for each in wanted)
    summary = run.slicer.summaries[callee]
    # A large helper that returns no integer is followed only once a question turns on it.
    is_followed = summary.cooperates or (wanted and summary.size <= SMALL) or (has_numbers and summary.returns_integers)
    is_followed = bool(is_followed or callee in run.in_full or operation in run.frame.code.array_accesses)
    is_followed |= run.tape is not None and operation in run.tape.watched
    returned = _invoke(run, operation, callee, arguments, state, for_result=bool(wanted)) if is_followed else None
    if wanted and not is_followed:
        run.emit(Unknown("approximation", operation.span, f"the result of `{callee.name}` is not worked out"))
    if run.frame.has_adjoint:
        _call_in_backward(run, operation, arguments, state)
    for value in operation.changes:
        run.write(value, run.opaque(), state)
    if operation.is_grad:
        returned = None
    if returned is not None and len(operation.results) == 1 and len(returned) > 1:
        returned = [Several(returned)]
    for at, result in enumerate(operation.results):
        found = returned[at] if returned is not None and at < len(returned) else None
        _receive(run, operation, result, found or _summarized(run, callee, arguments, result, at, is_followed), state)


def _summarized(
    run: Run, callee: Function, arguments: list[AbstractValue], result: Value, at: int, was_followed: bool
) -> AbstractValue:
    summary = run.slicer.summaries[callee]
    if result.tile is not None:
        return untracked(result)
    if summary.is_opaque or summary.cooperates:
        return arithmetic.limited(run.opaque(), result.scalar)
    value = numbers.function_of((callee.symbol, at), *map(run.as_number, arguments))
    if summary.reads_arrays:
        value.sources |= DATA | TILE_DATA
    if not was_followed and not summary.reads_arrays:
        value.sources |= run.sources.approximation(callee)
    if result.scalar is None and lanes.is_vector(value.value_hash):
        value.sources |= OPAQUE  # some of its parts may be the same in all threads
    return arithmetic.limited(value, result.scalar)


def _receive(run: Run, operation: Operation, result: Value, found: AbstractValue, state: State) -> None:
    if result.owns_shared:  # the caller's own tile is assigned from the one that is returned
        context = run.context(operation, state.path)
        run.adjoint_barrier(context, is_replayed=True)
        collectives.receive(run, context, result, found)
    elif result.tile is not None and isinstance(found, Shared) and not result.tile.shared:
        run.write(result, untracked(result), state)
    elif isinstance(found, Shared) and found.buffer is not None and found.buffer.base >= run.frame.top:
        run.write(result, found._replace(buffer=None, doubt="its tile is freed"), state)
    else:
        run.write(result, found, state)


def _invoke(
    run: Run,
    operation: Operation,
    callee: Function,
    arguments: Sequence[AbstractValue],
    state: State,
    *,
    for_result: bool = False,
    is_backward: bool = False,
    timeline: int = 0,
) -> list[AbstractValue] | None:
    """Return what it returns, if that is known."""
    caller = run.frame
    if len(run.frames) > limits.DEEPEST_CALLS:
        raise limits.PastLimit(f"its calls nest deeper than the limit of {limits.DEEPEST_CALLS}")
    if any(frame.function is callee for frame in run.frames):  # a custom gradient may call its own function
        run.emit(Unknown("approximation", operation.span, f"`{callee.name}` is already being followed"))
        return None
    frame = _new_frame(run, callee, base=caller.top, for_result=for_result)
    frame.calls = (Label(operation.span, f"`{caller.function.name}` calls `{callee.name}`"), *caller.calls)
    run.timelines += is_backward
    frame.timeline = (timeline or run.timelines) if is_backward else caller.timeline
    frame.has_adjoint = (
        caller.has_adjoint and callee.adjoint is not None and not (is_backward or "adjoint" in callee.overrides)
    )
    frame.is_reversed = caller.is_reversed and frame.has_adjoint and bool(operation.operands)
    frame.loop_sources = caller.loop_sources
    run.enter(frame)
    try:
        entry = State(state.path, {})
        passed = [_passed(run, operation, each, arguments, at) for at, each in enumerate(callee.parameters)]
        for parameter, found in zip(callee.parameters, passed, strict=True):
            run.write(parameter, found, entry)
        if not for_result:
            _execute_for_effect(run, passed, entry)
            return None
        execute(run, frame.code.body, entry)
        returns = [each for each in frame.escapes if each.results]
        if not returns or len({len(each.results) for each in returns}) > 1:
            return None
        return [
            joining.one_of(run, state.path, [(each.state.path, each.results[at]) for each in returns], {})
            for at in range(len(returns[0].results))
        ]
    finally:
        run.leave()
        if frame.is_reversed and not callee.native:
            first = next((frame.values.get(each) for each in callee.variables if each.allocated), None)
            _replay(run, callee.body, first.buffer if isinstance(first, Shared) else None)


def _execute_for_effect(run: Run, arguments: list[AbstractValue], entry: State) -> None:
    frame = run.frame

    def execute_body() -> int:
        before = run.steps
        execute(run, frame.code.body, entry)
        return run.steps - before

    if frame.timeline or frame.function.native:
        execute_body()
    else:
        circumstances = (frame.function, frame.top, frame.has_adjoint, frame.loop_sources, run.open_ended_loops)
        run.repeats.follow(circumstances, arguments, entry.path, frame.calls, execute_body)


def _passed(
    run: Run, operation: Operation, parameter: Value, arguments: Sequence[AbstractValue], at: int
) -> AbstractValue:
    if at >= len(arguments) or (parameter.by_reference and parameter.tile is None):
        return untracked(parameter) if parameter.tile else run.opaque()
    found = arguments[at]
    if isinstance(found, Number):  # so that `if k < n` is seen to guard `tile[k]`, though `k` is a constant here
        return found.also_from(run.sources.parameter(parameter))
    if isinstance(found, Fields):
        known = {
            name: number.also_from(run.sources.parameter((parameter, name))) for name, number in found.known.items()
        }
        return found._replace(known=known)
    if isinstance(found, Shared) and found.passed_at is None:
        return found._replace(passed_at=(operation.span, at))
    return found


def _call_in_backward(run: Run, operation: Call, arguments: list[AbstractValue], state: State) -> None:
    """Follow what the program itself has written for the backward pass: a custom gradient or replay, or a snippet."""
    callee = operation.callee
    is_called = bool(operation.operands)  # Warp leaves out the adjoint of a call that has no arguments
    for variant, override in callee.overrides.items():
        if run.slicer.summaries[override].cooperates and (is_called or variant != "adjoint"):
            _invoke(run, operation, override, arguments, state, is_backward=True)
    bodies = callee.native.bodies if callee.native else {}
    if "replay" in bodies:
        _invoke(run, operation, bodies["replay"], arguments, state, is_backward=True)
    if "adjoint" in bodies and is_called:
        _call_adjoint_snippet(run, operation, bodies["adjoint"], arguments, state)


def _call_adjoint_snippet(
    run: Run, operation: Call, body: Function, arguments: list[AbstractValue], state: State
) -> None:
    """Two calls with no barrier between them in the reverse sweep are on one timeline, whichever comes first."""
    timeline = run.unordered_adjoints.get(body, 0)
    _invoke(run, operation, body, arguments, state, is_backward=True, timeline=timeline)
    if native.BlockBarrier in map(type, body.statements):
        run.adjoint_barrier(run.context(operation, state.path))
    if run.frame.is_reversed:
        run.unordered_adjoints[body] = timeline or run.timelines
