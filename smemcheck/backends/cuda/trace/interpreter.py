"""This module runs a function's blocks until nothing more can be learnt."""

import heapq
import math

from smemcheck.backends.cuda.ptx.body import Block, Instruction
from smemcheck.backends.cuda.ptx.flow import Loop
from smemcheck.backends.cuda.trace.arithmetic import negated
from smemcheck.backends.cuda.trace.calls import call
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.instructions import handler
from smemcheck.backends.cuda.trace.lanes import Lanes
from smemcheck.backends.cuda.trace.run import ThreadSet
from smemcheck.backends.cuda.trace.state import Doubt, State
from smemcheck.backends.cuda.trace.values import IF_LARGE, PER_THREAD, Value
from smemcheck.support.errors import CannotCheck

# Iterations that a block is followed through a loop which reaches no new byte, and so may only be working out a size.
_IDLE_ITERATIONS = 32


class Interpreter:
    """Paths merge wherever they meet. A loop's iterations are run singly while its exit is known, then all at once."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.run, self.flow = frame, frame.run, frame.flow
        self.waiting: dict[int, State] = {0: frame.state}
        self.queue = [0]
        self.iterations: dict[
            Loop, tuple[State, int, int]
        ] = {}  # the state, steps and effects when the iteration began
        self.idle: dict[Loop, int] = {}  # iterations since the last effect
        self.unbounded: set[Loop] = set()
        self.repeating: Loop | None = None

    def finish(self, last: float = math.inf) -> State | None:
        """Return the state on return, or None if no path returns. Blocks after position `last` are left out."""
        returned = None
        while self.queue and self.queue[0] <= last:
            position = self.frame.position = heapq.heappop(self.queue)
            node, state = self.flow.order[position], self.waiting.pop(position)
            if isinstance(node, Loop):
                self.end_iteration(node, state)
            elif node is self.flow.body.exit:
                returned = state
            else:
                self._visit(node, state)
        return returned

    def execute(self, instruction: Instruction) -> None:
        handler(instruction.op.text)(self.frame, instruction)

    def run_callee(self, callee: Frame) -> State | None:
        return Interpreter(callee).finish()

    def on_unknown_branch(self) -> None:
        """A value that is not known decides the way, so all ways are taken."""

    def _visit(self, block: Block, state: State) -> None:
        frame = self.frame
        if state.doubts:
            state.doubts = frozenset(doubt for doubt in state.doubts if doubt.until is not block)
        if loop := self.flow.loop_at(block):
            self.begin_iteration(loop, state)
        frame.state = state
        self.run.spend(len(block.instructions) + 1)
        for instruction in block.instructions:
            frame.guard = frame.test(instruction.guard) if instruction.guard else 1
            if frame.guard == 0:
                continue
            try:
                if instruction.op.name != "call":
                    self.execute(instruction)
                elif not call(frame, instruction, self.run_callee):
                    return
            except (IndexError, ValueError, ZeroDivisionError):
                line, name = frame.body.line_of(instruction), instruction.op.text
                raise CannotCheck(f"the PTX is damaged at line {line}: `{name}` has the wrong operands") from None
        self._leave(block, frame.state)

    def _leave(self, block: Block, state: State) -> None:
        jump = block.jump
        if jump is None:
            self._send(block.successors[0], state)
            return
        taken = self.frame.test(jump.guard)
        ways: list[tuple[Block, Value]] = []
        if taken != 0:
            index = self.frame.read(jump.operands[0]) if jump.op.name == "brx" else 0
            if isinstance(index, int):
                ways += [(target, taken) for target in block.targets[index : index + 1]]
            else:
                ways += [(target, None if isinstance(index, Lanes) else index) for target in block.targets]
        if block.next is not None and taken != 1:
            ways.append((block.next, negated(taken)))
        if len(ways) == 1:
            self._send(ways[0][0], state)
            return
        for number, (target, test) in enumerate(ways, 1):
            branch = state if number == len(ways) else state.copy()
            if isinstance(test, Lanes):
                branch.threads = self.frame.threads_where(test)
                self._send(target, branch)
                continue
            self.on_unknown_branch()
            loop = self.flow.loop_of[block]
            while loop and not loop.holds(self.flow.position[target]):
                self.unbounded.add(loop)
                loop = loop.outer
            if self.run.measures and test is not PER_THREAD:
                branch.doubts |= {self._doubt(block, target, test)}
            self._send(target, branch)

    def _doubt(self, block: Block, target: Block, test: Value) -> Doubt:
        until = self.flow.meeting_points.get(block)
        if self._is_header_test(block, target):
            return Doubt(until, self.flow.loop_of[block])
        return Doubt(until, self.flow.loop_after(target) if test is IF_LARGE else None)

    def _is_header_test(self, block: Block, target: Block) -> bool:
        """Tell whether this is the branch by which an unoptimised loop decides to run its body."""
        loop, position = self.flow.loop_at(block), self.flow.position
        if loop is None or not loop.holds(position[target]):
            return False
        return not all(loop.holds(position[after]) for after in block.successors)

    def _send(self, target: Block, state: State) -> None:
        position = self.flow.position[target]
        if position <= self.frame.position and (loop := self.flow.loop_at(target)):
            position = loop.last
        if position in self.waiting:
            self.waiting[position].absorb(state, by_thread=self.run.thread_set is ThreadSet.ANY)
        else:
            self.waiting[position] = state
            heapq.heappush(self.queue, position)

    def begin_iteration(self, loop: Loop, state: State) -> None:
        widened = self.frame.widened
        if self.repeating is not loop:
            if loop in widened and loop.outer in widened:
                state.absorb(self.iterations[loop][0])  # else nested loops would cost exponential time
            else:
                widened.discard(loop)
                self.unbounded.discard(loop)
                self.idle.pop(loop, None)
        self.repeating = None
        self.iterations[loop] = (state.copy(), self.run.steps, self.run.effects)

    def end_iteration(self, loop: Loop, state: State) -> None:
        run, widened = self.run, self.frame.widened
        if loop in self.iterations:  # else a jump led into the middle of it
            before, steps, effects = self.iterations[loop]
            self.idle[loop] = 0 if run.effects > effects else self.idle.get(loop, 0) + 1
            is_busy = run.is_patient or self.idle[loop] <= (
                _IDLE_ITERATIONS if run.thread_set is ThreadSet.BLOCK else 0
            )
            is_known = loop not in widened and loop not in self.unbounded
            if is_known and is_busy and run.spare_steps > 0:
                run.spare_steps -= run.steps - steps
            else:
                if is_known:
                    run.cut_loops.add(loop)
                changed = before.absorb(state)
                if not changed and (loop in widened or not before.doubts | state.doubts):
                    return
                state = before
                widened.add(loop)
        self.repeat(loop, state)

    def repeat(self, loop: Loop, state: State) -> None:
        self.repeating = loop
        self.waiting[loop.first] = state
        heapq.heappush(self.queue, loop.first)
