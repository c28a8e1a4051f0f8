"""A run-time loop is followed one iteration at a time while that is cheap, and then by one that stands for the rest."""

from collections.abc import Callable

from smemcheck.analysis import limits
from smemcheck.analysis.domain import arithmetic, lanes, numbers
from smemcheck.analysis.domain.numbers import HUGE, Number, exact
from smemcheck.analysis.domain.paths import Kind
from smemcheck.analysis.domain.sources import DATA, GENERAL, sources_of
from smemcheck.analysis.domain.values import AbstractValue, Range, Registers, Shared
from smemcheck.analysis.events import Unknown
from smemcheck.analysis.interpreter import joining, scalars
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.program import Block, Call, Jump, Loop, TileOperation, walk
from smemcheck.ir.values import Value

Execute = Callable[[Run, Block, State], State | None]

# These only save time: a loop that is cut short is followed in full if that leaves a question open.
_STEPS_A_LOOP = 20_000  # for following it iteration by iteration
_STEPS_BEFORE_HASTE = 60_000  # of the whole run; past these, no loop is followed for more than its first iterations
# Past these, a loop of unknown count has its first iteration followed once, and not on each iteration of the loops
# around it. The one iteration that stands for the rest covers it. A snippet's loops nest more deeply.
_STEPS_BEFORE_SKIPPING = 15_000
_STEPS_OF_A_SNIPPET = 3_000
_STEPS_A_MINOR_LOOP = 600  # for one that only global arrays depend on, and for a snippet's late in a run
_FIRST_ITERATIONS = 2  # enough to see what one iteration does to the next
_ONLY_READ = ("read", "plain")


def run_loop(run: Run, loop: Loop, state: State, execute: Execute) -> State | None:
    frame = run.frame
    outer_sources, outer_open_ended = frame.loop_sources, run.open_ended_loops
    run.iterations.append(0)
    try:
        follower = _Loop(run, loop, state, execute)
        return follower.sample(state) if loop in frame.code.array_loops else follower.finish(state)
    finally:
        run.iterations.pop()
        frame.loop_sources, run.open_ended_loops = outer_sources, outer_open_ended


class _Loop:
    def __init__(self, run: Run, loop: Loop, state: State, execute: Execute) -> None:
        self._run, self._loop, self._execute = run, loop, execute
        self._base = state.path
        self._own = run.sources.bit(loop.span)
        self._carried = run.frame.code.carried[loop]
        self._first_escape = len(run.frame.escapes)
        self._exits: list[State] = []
        self._has_jumped = False
        self._approximation = 0  # the source of all that is unknown only because iterations were skipped
        self._outer_open_ended = run.open_ended_loops
        self._iterator = run.read(loop.iterator, state) if loop.iterator else None
        self._count = _count(self._iterator, state)
        run.frame.loop_sources |= self._own

    def finish(self, entry: State) -> State | None:
        run, started = self._run, self._run.steps
        state: State | None = entry
        iteration = open_iterations = 0
        is_filling = False  # a tile stack
        while state is not None and not self._is_open_ended(open_iterations):
            if not is_filling and self._is_enough(iteration, run.steps - started):
                self._approximation = run.sources.approximation(self._loop.span)
                run.emit(Unknown("approximation", self._loop.span, f"the loop is cut short at iteration {iteration}"))
                break
            unknowns, stacked = len(state.path.unknowns), run.stacked
            state = self._iteration(state, exact(iteration))
            open_iterations += state is not None and len(state.path.unknowns) > unknowns
            is_filling = run.stacked > stacked
            iteration += 1
        if state is not None:
            self._remaining_iterations(state, iteration)
        return joining.join(run, self._base, self._exits, run.frame.escapes[self._first_escape :], self._loop)

    def sample(self, entry: State) -> State | None:
        """Follow the first iterations and the last of a loop that bears on no tile and no barrier.

        Nothing is proved of global arrays, and two threads that meet in some iteration mostly do in these.
        """
        run, started = self._run, self._run.steps
        is_nested, has_inner = run.sampled_loops > 0, run.frame.code.array_loops[self._loop]
        fewest, iteration = 1 if is_nested and has_inner else _FIRST_ITERATIONS, 0
        state: State | None = entry
        run.sampled_loops += 1
        try:
            while state is not None:
                has_time = self._count is not None and not is_nested and run.steps - started < _STEPS_A_MINOR_LOOP
                if iteration >= fewest and not has_time:
                    break
                state, iteration = self._iteration(state, exact(iteration)), iteration + 1
            if state is not None and self._count is not None and self._count > iteration and not is_nested:
                self._iteration(self._skipped(state, iteration, exact(self._count - 1)), exact(self._count - 1))
        finally:
            run.sampled_loops -= 1
        if state is not None and self._count == iteration:
            self._exits.append(state)
        elif state is not None:
            self._exits.append(self._skipped(state, iteration, numbers.unknown(lanes.fresh(), 0, low=iteration)))
        return joining.join(run, self._base, self._exits, run.frame.escapes[self._first_escape :], self._loop)

    def _skipped(self, state: State, first: int, iteration: Number) -> State:
        """Each call gives values of its own, or a buffer that takes turns would seem to be used twice in a row."""
        variables, skipped = {**state.variables}, numbers.subtract(iteration, exact(first))
        for value in filter(variables.__contains__, self._carried):
            variables[value] = self._widened(value, self._carried[value], state, skipped)
        return State(state.path, variables)

    def _is_open_ended(self, open_iterations: int) -> bool:
        run = self._run
        if open_iterations and self._count is None:
            run.of_unknown_count.add(self._loop)
        most = _STEPS_OF_A_SNIPPET if run.frame.function.native else _STEPS_BEFORE_SKIPPING
        if (run.steps > most or run.is_hasty) and self._count is None:
            return self._loop in run.of_unknown_count
        return open_iterations >= (_FIRST_ITERATIONS if self._outer_open_ended < _FIRST_ITERATIONS else 1)

    def _is_enough(self, iteration: int, steps: int) -> bool:
        if iteration < _FIRST_ITERATIONS or (self._count is not None and self._count - iteration <= _FIRST_ITERATIONS):
            return False
        if self._loop.span in self._run.in_full:
            return self._run.steps > limits.MOST_STEPS * 4 // 5  # the rest is for what follows the loop
        is_repetitive = not self._carried and self._loop.counter not in self._run.frame.code.needed
        is_late = self._run.frame.function.native and self._run.steps > _STEPS_BEFORE_SKIPPING
        budget = _STEPS_A_MINOR_LOOP if is_late else _STEPS_A_LOOP
        if self._run.is_hasty or self._run.steps > _STEPS_BEFORE_HASTE:
            return True
        return steps > budget if self._count is None else is_repetitive or steps * self._count / iteration > budget

    def _remaining_iterations(self, state: State, first: int) -> None:
        some_iteration = numbers.unknown(lanes.fresh(), self._approximation, low=first, high=self._count or HUGE)
        if (last := self._iteration(self._skipped(state, first, some_iteration), some_iteration)) is not None:
            self._exits.append(last)
            self._leave(last, numbers.add(some_iteration, exact(1)))
        # The last iterations are where an index goes too far, and where threads stop at different times.
        if self._count is not None and not self._has_jumped:
            exits = list(self._exits)
            for iteration in range(max(first, self._count - _FIRST_ITERATIONS), self._count):
                self._iteration(self._skipped(state, first, exact(iteration)), exact(iteration))
            self._exits = exits

    def _leave(self, state: State, iteration: Number) -> None:
        """A loop ends with an iteration that gets only as far as its test or its `break`, and may read a tile."""
        run, loop, first_escape = self._run, self._loop, len(self._run.frame.escapes)
        tested = self._execute(run, loop.test, State(state.path, dict(state.variables)))
        if tested is not None and self._has_jumped and (head := _up_to_break(loop)):
            goes_on, counter = self._test(tested, iteration)
            if (path := tested.path.where(goes_on.also_from(self._own), loop.span, "later-iteration")) is not None:
                inside = State(path, tested.variables)
                if loop.counter is not None and counter is not None:
                    run.write(loop.counter, path.narrowed(counter).also_from(self._own), inside)
                self._execute(run, head, inside)
        del run.frame.escapes[first_escape:]

    def _widened(self, value: Value, step: Value | None, state: State, iterations: Number) -> AbstractValue:
        run, found = self._run, state.variables[value]
        if isinstance(found, Shared) and found.is_view:
            reason, sources = "a loop moves the view", self._approximation | found.start.sources
            run.emit(Unknown("approximation", self._loop.span, reason, sources=sources))
            return found._replace(buffer=None, doubt=reason)
        if isinstance(found, Shared | Registers):
            return found
        number = run.as_number(found)
        if step is not None and value.scalar is not None and value.scalar.kind == "integer":
            return numbers.add(number, numbers.multiply(run.number(step, state), iterations))
        anything = numbers.drawn_from(numbers.unknown(lanes.fresh(number.value_hash), self._approximation), number)
        return arithmetic.limited(anything, value.scalar)

    def _iteration(self, state: State, iteration: Number) -> State | None:
        """Return the state at the start of the next iteration. Threads that leave the loop go to `_exits`."""
        run, loop, frame = self._run, self._loop, self._run.frame
        run.steps += 1
        run.iterations[-1] = None if iteration.constant is None else int(iteration.constant)
        is_first = iteration.constant == 0
        tested = self._execute(run, loop.test, state)
        if tested is None:
            return None
        goes_on, counter = self._test(tested, iteration)
        if counter is not None and goes_on.is_exact and self._count is None:  # a condition around the loop decided it
            counter = counter.also_from(goes_on.sources & ~GENERAL)
        # That the first iteration comes says nothing of the later ones.
        goes_on = goes_on.with_sources(goes_on.sources & ~self._own if is_first else goes_on.sources | self._own)
        if self._count is not None or goes_on.is_uniform(tested.path.may):  # the threads diverge at most near its end
            goes_on = goes_on.with_sources(goes_on.sources & ~self._approximation)
        kind: Kind = "first-iteration" if is_first else "later-iteration"
        path = tested.path.where(goes_on, loop.span, kind)
        if (done := tested.path.where(numbers.negation(goes_on), loop.span, kind)) is not None:
            self._exits.append(State(done, dict(tested.variables)))
        if path is None:
            return None
        if done is not None and not path.conditions[-1].is_known:
            run.open_ended_loops = self._outer_open_ended + 1
        inside = State(path, tested.variables)
        if loop.counter is not None and counter is not None:
            run.write(loop.counter, counter.also_from(self._own), inside)
        first_escape = len(frame.escapes)
        ended = self._execute(run, loop.body, inside)
        escapes = frame.escapes[first_escape:]
        if not escapes:
            return ended
        frame.escapes[first_escape:] = [each for each in escapes if each.kind == "return"]
        self._exits += [each.state for each in escapes if each.kind == "break"]
        gone = [each for each in escapes if each.kind != "continue"]
        self._has_jumped |= bool(gone)
        staying = [*filter(None, [ended]), *(each.state for each in escapes if each.kind == "continue")]
        joined = joining.join(run, path, staying, gone, loop)
        if joined is None:
            return None
        sources = self._own | sources_of(joined.path.since(path))
        return State(joined.path.changed_since(path, sources=sources, narrowed_by=None), joined.variables)

    def _test(self, state: State, iteration: Number) -> tuple[Number, Number | None]:
        """Return whether each thread makes this iteration, and its counter there."""
        run, iterator = self._run, self._iterator
        if self._loop.condition is not None:
            return scalars.truth_of(run, run.read(self._loop.condition, state), self._loop.condition), None
        assert iterator is not None
        if not isinstance(iterator, Range):  # a query
            source = run.as_number(iterator)
            item = numbers.drawn_from(numbers.unknown(lanes.fresh(source.value_hash), DATA), source)
            return numbers.function_of("more", item, low=0, high=1), item
        counter = numbers.add(iterator.start, numbers.multiply(iterator.step, iteration))
        if self._loop in run.frame.code.thread_tests and lanes.everywhere(iterator.step.high > 0):
            scalars.test_range(run, self._loop.span, counter, iterator.stop, state, is_carried=True)
        if lanes.everywhere(iterator.step.high < 0):
            return numbers.less(iterator.stop, counter), counter
        if lanes.everywhere(iterator.step.low >= 0) or iteration.constant == 0:
            return numbers.less(counter, iterator.stop), counter
        return numbers.function_of("more", counter, iterator.stop, low=0, high=1), counter


def _up_to_break(loop: Loop) -> Block:
    """Return the start of its body, as far as its first `break`; or nothing if a barrier would hide the loop's test."""
    is_endless = loop.condition is not None and bool(loop.condition.constant)
    for at, statement in enumerate(loop.body):
        for each in walk((statement,)):
            may_wait = isinstance(each, Call) or (isinstance(each, TileOperation) and each.role not in _ONLY_READ)
            if isinstance(each, Loop) or (may_wait and not is_endless):
                return ()
            if isinstance(each, Jump) and each.kind == "break":
                return loop.body[: at + 1]
    return ()


def _count(iterator: AbstractValue | None, state: State) -> int | None:
    """Return the most iterations that any thread makes, if that is known."""
    if not isinstance(iterator, Range) or not all(each.is_exact for each in iterator):
        return None
    start, stop, step = (each.offset for each in iterator)
    counts = -((start - stop) // lanes.choose(step == 0, 1, step))
    return max(0, int(counts[state.path.may].max() if lanes.is_vector(counts) else counts))
