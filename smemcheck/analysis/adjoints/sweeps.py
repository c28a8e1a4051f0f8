"""This module compares the definitions that reach each read in the forward pass and in Warp's backward pass.

Warp keeps no values for an adjoint. The backward pass of a function runs it again, less its run-time loops and its
stores to arrays, and then runs the adjoints last to first. It takes a `for` loop's iterations last to first and a
`while` loop's in order, and replays each just before its adjoints. A call's adjoint replays the callee.

Both passes are simulated, with every branch taken and two iterations of each loop. A read that other definitions reach
the second time is stale, and so is all that is computed from it. That matters where an adjoint needs the value for a
gradient that flows from one array to another. Whether a launch gets there is left to the thread analysis.
"""

import functools
from collections import defaultdict

from smemcheck.analysis import limits
from smemcheck.analysis.adjoints.definitions import (
    Cell,
    Definition,
    Guard,
    Scope,
    Step,
    differences,
    reaching,
    value_number_of,
)
from smemcheck.analysis.adjoints.derivatives import Derivative, copying, derivative_of, is_differentiable
from smemcheck.analysis.adjoints.flow import Activity, Cause, GradientFlow, Place, StaleValue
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
    Statement,
)
from smemcheck.ir.values import Value
from smemcheck.model.source import Label

_ITERATIONS = (0, 1)  # enough to see what one does to the next


class _Frame(dict[Value, Cell]):
    def __missing__(self, value: Value) -> Cell:
        return self.setdefault(value, Cell(value.name))


def gradient_flow(kernel: Function) -> GradientFlow:
    return _Sweeps(kernel).run()


class _Sweeps:
    def __init__(self, kernel: Function) -> None:
        self._kernel = kernel
        self._arrays: dict[str, Cell] = {}
        self._steps: list[Step] = []
        self._derivatives: dict[Statement, Derivative] = {}
        self._returned = defaultdict[int, Value](Value)  # a variable for each place among a function's results
        self._stale = defaultdict[StaleValue, Activity](Activity)
        self._strayed: set[Place] = set()
        self._is_backward = False
        self._work = 0

    def run(self) -> GradientFlow:
        scope, body = Scope(self._kernel), self._kernel.body
        self._forward(body, scope, self._arguments(), frozenset())
        active = defaultdict[Place, Activity](Activity)
        for step in reversed(self._steps):
            for value in step.derivative.partials:
                for source in step.seen[value, True]:
                    source.outputs |= step.outputs
            if step.outputs:
                active[step.place] = active[step.place].joined(Activity(step.varied_by, step.outputs))
        self._is_backward = True
        flowing = [each for each in active.values() if each.inputs]
        frame = self._arguments()
        self._forward(body, scope, frame, frozenset(), is_replay=True)
        self._reverse(body, scope, frame)
        inputs, outputs = functools.reduce(Activity.joined, flowing, Activity())
        whole = Activity(inputs - outputs or inputs, outputs - inputs or outputs)
        return GradientFlow(
            dict(active), dict(self._stale), whole, {each.place for each in self._steps} - self._strayed
        )

    def _arguments(self) -> _Frame:
        wholes = [each for each in self._kernel.parameters if each.scalar is None]
        return _Frame({each: Cell(each.name, referent=self._array(each.name)) for each in wholes})

    def _array(self, name: str) -> Cell:
        return self._arrays.setdefault(name, Cell(name, is_array=True))

    def _forward(self, block: Block, scope: Scope, frame: _Frame, guard: Guard, *, is_replay: bool = False) -> None:
        for statement in block:
            if isinstance(statement, If):
                test = self._execute(statement, scope, frame, guard, Derivative((statement.condition,)))
                for side, outcome in ((statement.then, True), (statement.otherwise, False)):
                    self._forward(side, scope, frame, guard | {(test, outcome)}, is_replay=is_replay)
                for side, outcome in ((statement.then, True), (statement.otherwise, False)):
                    if side and isinstance(side[-1], Jump | Return):
                        guard |= {(test, not outcome)}
            elif isinstance(statement, Loop):
                for iteration in () if is_replay else _ITERATIONS:
                    self._iterate(statement, iteration, scope, frame, guard, is_replay=False)
            elif isinstance(statement, Jump):
                self._execute(statement, scope, frame, guard, Derivative(()))
            elif isinstance(statement, Return):
                for at, value in enumerate(statement.operands):
                    self._return(statement, scope, frame, guard, value, self._returned[at])
            elif (callee := _differentiated_callee(statement)) is not None:
                assert isinstance(statement, Operation)
                inner, inner_frame = self._enter(statement, callee, scope, frame, guard)
                self._forward(callee.body, inner, inner_frame, guard)
                for at, result in enumerate(statement.results):
                    frame[result] = inner_frame[self._returned[at]]
                    frame[result].name = result.name
            else:
                self._execute(statement, scope, frame, guard, self._derivative(statement))

    def _derivative(self, statement: Compute | Assign | Operation) -> Derivative:
        if statement not in self._derivatives:
            found = _opaque(statement) if isinstance(statement, Call) else derivative_of(statement)
            self._derivatives[statement] = found
        return self._derivatives[statement]

    def _return(self, at: Return, scope: Scope, frame: _Frame, guard: Guard, value: Value, result: Value) -> None:
        earlier = frame[result].definitions
        self._execute(at, scope, frame, guard, copying(value, result), part=result)
        frame[result].definitions[:0] = earlier
        frame[result].referent = frame[value].referent if not earlier else None
        frame[result].is_part = frame[value].is_part

    def _iterate(
        self, loop: Loop, iteration: int, scope: Scope, frame: _Frame, guard: Guard, *, is_replay: bool
    ) -> Scope:
        header = self._execute(loop, scope, frame, guard, Derivative((loop.iterator,) if loop.iterator else ()))
        if (loop, iteration) not in scope.children:
            inner = scope.children[loop, iteration] = Scope(scope.function, scope.calls, anchor=scope.anchor)
            inner.loops = (*scope.loops, (header, inner))
        inner, guard = scope.children[loop, iteration], guard | {(header, True)}
        self._forward(loop.test, inner, frame, guard, is_replay=is_replay)
        reads, results = (loop.condition,) if loop.condition else (), (loop.counter,) if loop.counter else ()
        test = self._execute(loop, inner, frame, guard, Derivative(reads, results=results))
        test.counters |= {loop.span} if loop.counter else set()
        self._forward(loop.body, inner, frame, guard | {(test, True)}, is_replay=is_replay)
        return inner

    def _enter(
        self, call: Operation, callee: Function, scope: Scope, frame: _Frame, guard: Guard
    ) -> tuple[Scope, _Frame]:
        if call not in scope.children:
            if len(scope.calls) > limits.DEEPEST_CALLS:
                raise limits.PastLimit(f"its calls nest deeper than the limit of {limits.DEEPEST_CALLS}")
            calls = (Label(call.span, f"`{scope.function.name}` calls `{callee.name}`"), *scope.calls)
            here = None if isinstance(call, Call) else Place(call, tuple(each.span for each in scope.calls))
            scope.children[call] = Scope(callee, calls, scope.loops, scope.anchor or here)
        inner = _Frame()
        passed = [each for each in call.operands if not each.function and each not in call.results]
        for parameter, value in zip(callee.parameters, passed, strict=False):
            if parameter.by_reference:
                inner[parameter] = frame[value]
            else:
                self._execute(call, scope, frame, guard, copying(value, parameter), part=parameter)
                inner[parameter] = frame.pop(parameter)
        return scope.children[call], inner

    def _execute(
        self,
        statement: Statement,
        scope: Scope,
        frame: _Frame,
        guard: Guard,
        derivative: Derivative,
        part: Value | None = None,
    ) -> Step:
        self._work += 1
        if self._work > limits.MOST_STEPS:
            raise limits.PastLimit(f"the analysis of its gradients stopped at the limit of {limits.MOST_STEPS:,} steps")
        is_reference = _makes_reference(statement, derivative, frame)
        if (step := scope.steps.get((statement, part))) is None:
            own = derivative._replace(partials={}) if is_reference else derivative
            step = scope.steps[statement, part] = Step(statement, scope, own, guard, len(self._steps))
            self._record(step, frame)
        elif self._is_backward:
            addresses = (*derivative.reads, *filter(None, [derivative.target]))
            step.causes = self._causes(step, frame, addresses, () if is_reference else derivative.reads)
            indices = tuple(each for each in derivative.reads if not is_differentiable(each))
            if step.causes and isinstance(statement, Operation) and self._causes(step, frame, addresses, indices):
                self._strayed.add(step.place)
        definition = Definition(step, step.causes, is_whole=True)
        if is_reference:
            source, result = frame[derivative.reads[0]], derivative.results[0]
            referent, is_part = source.referent or source, source.is_part or getattr(statement, "role", "") == "view"
            if isinstance(statement, Compute) and statement.opcode == "field":
                referent = self._array(f"{referent.name}.{statement.labels[0]}")
            frame[result] = Cell(result.name or source.name, [definition], referent, is_part)
            return step
        for result in derivative.results:
            frame[result].definitions = [definition]
        for value in statement.changes if isinstance(statement, Compute | Call) else ():
            frame[value].definitions.append(definition)
        if derivative.target is not None:
            cell = frame[derivative.target]
            contents = cell.referent or cell
            if not (contents.is_array and self._is_backward):  # arrays stay as the forward pass left them
                step.is_whole = derivative.covers_target and not cell.is_part and not contents.is_array
                contents.definitions.append(definition._replace(is_whole=step.is_whole))
        return step

    def _record(self, step: Step, frame: _Frame) -> None:
        self._steps.append(step)
        derivative = step.derivative
        needed = [each for values in derivative.partials.values() for each in values]
        for value in (*derivative.reads, *filter(None, [derivative.target])):
            for is_contents in (True, False):
                found = step.seen[value, is_contents] = [
                    each.step for each in reaching(frame[value], step, is_contents)
                ]
                step.counters = step.counters.union(*(each.counters for each in found))
        step.value_number = value_number_of(step)
        for value in needed:  # a result, or a constant
            step.seen.setdefault((value, True), [step] if value in derivative.results else [])
        for value in derivative.partials:
            contents = frame[value].referent or frame[value]
            behind = frozenset[str]().union(*(each.varied_by for each in step.seen[value, True]))
            step.inputs[value] = frozenset([contents.name]) if contents.is_array and value.array_rank else behind
            step.varied_by |= step.inputs[value]
        if derivative.target is not None and (array := frame[derivative.target].referent) and array.is_array:
            step.outputs = frozenset([array.name])

    def _causes(
        self, step: Step, frame: _Frame, addresses: tuple[Value, ...], contents: tuple[Value, ...]
    ) -> frozenset[Cause]:
        """Return why the backward pass has other values here than the forward pass had."""
        causes = {cause for test, _ in step.guard for cause in test.causes}
        for values, is_contents in ((addresses, False), (contents, True)):
            for value in values:
                cell = frame[value]
                then, now = step.seen.get((value, is_contents), []), reaching(cell, step, is_contents)
                if then or now:
                    self._work += len(now) // 8
                    causes.update(differences(step, cell, then, now))
        return frozenset(causes)

    def _reverse(self, block: Block, scope: Scope, frame: _Frame) -> None:
        for statement in reversed(block):
            if isinstance(statement, If):
                self._reverse(statement.then + statement.otherwise, scope, frame)
            elif isinstance(statement, Loop):
                self._reverse_loop(statement, scope, frame)
            elif (callee := _differentiated_callee(statement)) is not None:
                assert isinstance(statement, Operation)
                if scope.children[statement].steps and statement.operands:
                    guard = next(iter(scope.children[statement].steps.values())).guard
                    inner, inner_frame = self._enter(statement, callee, scope, frame, guard)
                    self._forward(callee.body, inner, inner_frame, guard, is_replay=True)
                    self._reverse(callee.body, inner, inner_frame)
            elif (step := scope.steps.get((statement, None))) is not None:
                self._adjoint(step, frame)

    def _reverse_loop(self, loop: Loop, scope: Scope, frame: _Frame) -> None:
        header = scope.steps[loop, None]
        is_reversed = loop.iterator is not None and _is_range(loop.iterator, scope.function)
        jumps = [
            each for each in scope.children[loop, 0].steps.values() if getattr(each.statement, "kind", "") == "break"
        ]
        for iteration in _ITERATIONS[::-1] if is_reversed else _ITERATIONS:
            inner = self._iterate(loop, iteration, scope, frame, header.guard, is_replay=True)
            # The reverse loop starts at the end of the range, and its replay takes the `break` as well.
            for jump in jumps if is_reversed else ():
                cause = Cause("break", jump.place, jump.place, jump.site, "", loop.span, is_later=False, memory="")
                inner.steps[loop, None].causes |= {cause}
            self._reverse(loop.body, inner, frame)

    def _adjoint(self, step: Step, frame: _Frame) -> None:
        derivative = step.derivative
        if isinstance(step.statement, Operation) and step.statement.role == "transpose":
            cell = frame[derivative.reads[0]]  # Warp's adjoint adds the tile to itself, and means its gradient
            step.is_whole = not cell.is_part
            (cell.referent or cell).definitions.append(Definition(step, frozenset(), step.is_whole))
        addresses = (*derivative.reads, *filter(None, [derivative.target]))
        indices = tuple(each for each in derivative.reads if not is_differentiable(each))
        if isinstance(step.statement, Operation) and self._causes(step, frame, addresses, indices):
            self._strayed.add(step.place)
        for value, needed in derivative.partials.items():
            if step.inputs[value] and step.outputs:
                for cause in self._causes(step, frame, addresses, (*indices, *needed)):
                    if not cause.needs_counter or cause.loop in step.counters:
                        stale = StaleValue(cause, step.place, step.site)
                        self._stale[stale] = self._stale[stale].joined(Activity(step.inputs[value], step.outputs))


def _differentiated_callee(statement: Statement) -> Function | None:
    """Return the helper whose generated adjoint serves this statement."""
    if isinstance(statement, Call) and not statement.is_grad:
        callee = statement.callee
    elif isinstance(statement, Operation) and statement.name == "tile_map" and statement.callbacks:
        callee = statement.callbacks[0]
    else:
        return None
    return None if callee.native or callee.overrides else callee


def _opaque(call: Call) -> Derivative:
    """Gradients may flow through what the program differentiates itself, and nothing is known of what that needs."""
    callee = call.callee
    has_adjoint = not call.is_grad and (not callee.native or bool(callee.native.snippets.get("adjoint")))
    operands = tuple(each for each in call.operands if each not in call.results)
    flows = has_adjoint and any(map(is_differentiable, call.results))
    return Derivative(operands, dict.fromkeys(filter(is_differentiable, operands), ()) if flows else {}, call.results)


def _is_range(iterator: Value, function: Function) -> bool:
    source = function.computed_by.get(iterator)
    return source is not None and source.opcode in ("range", "reversed")


def _makes_reference(statement: Statement, derivative: Derivative, frame: _Frame) -> bool:
    """Tell whether its result points into the memory of its first operand."""
    if not derivative.reads or len(derivative.results) != 1 or isinstance(statement, Return):
        return False
    source, result = derivative.reads[0], derivative.results[0]
    if source.tile is not None:
        is_view = isinstance(statement, Operation) and statement.role in VIEW_ROLES
        return is_view or (result.is_view and len(derivative.reads) == 1)
    if frame[source].referent is None or result.scalar is not None or result.tile is not None:
        return False
    if isinstance(statement, Compute):
        is_field = statement.opcode == "field" and not source.array_rank
        return is_field or statement.opcode == "copy" or bool(result.array_rank)
    return result not in getattr(statement, "results", ())  # a parameter
