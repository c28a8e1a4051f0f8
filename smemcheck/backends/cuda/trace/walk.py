"""Running a function's blocks until nothing more can be learnt, and following its calls."""

import heapq

from smemcheck.backends.cuda.ptx.body import Block, Instruction, listed
from smemcheck.backends.cuda.ptx.flow import Loop
from smemcheck.backends.cuda.ptx.module import Function
from smemcheck.backends.cuda.trace.arithmetic import negated
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.instructions import handler
from smemcheck.backends.cuda.trace.state import Doubt, State
from smemcheck.backends.cuda.trace.values import IF_LARGE, PER_THREAD, Pointer, Value, atoms
from smemcheck.core.errors import CannotCheck

_TENSOR_MAP_ALIGN = 64
_MAX_DEPTH = 100


class Walk:
    """Paths merge wherever they meet. A loop is followed trip by trip while its exit is known, then all at once."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.run, self.flow = frame, frame.run, frame.flow
        self.waiting: dict[int, State] = {0: frame.state}
        self.queue = [0]
        self.trips: dict[Loop, tuple[State, int, int]] = {}  # the state, steps and effects when the trip began
        self.unbounded: set[Loop] = set()
        self.repeating: Loop | None = None

    def finish(self) -> State | None:
        """The state on return, or None if no path returns."""
        returned = None
        while self.queue:
            position = self.frame.position = heapq.heappop(self.queue)
            node, state = self.flow.order[position], self.waiting.pop(position)
            if isinstance(node, Loop):
                self._go_round(node, state)
            elif node is self.flow.body.exit:
                returned = state
            else:
                self._visit(node, state)
        return returned

    def _visit(self, block: Block, state: State) -> None:
        frame = self.frame
        if state.doubts:
            state.doubts = frozenset(doubt for doubt in state.doubts if doubt.until is not block)
        if loop := self.flow.loop_at(block):
            self._begin_trip(loop, state)
        frame.state = state
        self.run.spend(len(block.instructions) + 1)
        for instruction in block.instructions:
            frame.guard = frame.read(instruction.guard) if instruction.guard else 1
            if frame.guard == 0:
                continue
            try:
                if instruction.op.name != "call":
                    handler(instruction.op.text)(frame, instruction)
                elif not call(frame, instruction):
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
        taken: Value = self.frame.read(jump.guard) if jump.guard else 1
        ways: list[tuple[Block, Value]] = []
        if taken != 0:
            index = self.frame.read(jump.operands[0]) if jump.op.name == "brx" else 0
            if isinstance(index, int):
                ways += [(target, taken) for target in block.targets[index : index + 1]]
            else:
                ways += [(target, index) for target in block.targets]
        if block.next is not None and taken != 1:
            ways.append((block.next, negated(taken)))
        if len(ways) == 1:
            self._send(ways[0][0], state)
            return
        for number, (target, test) in enumerate(ways, 1):
            loop = self.flow.loop_of[block]
            while loop and not loop.holds(self.flow.position[target]):
                self.unbounded.add(loop)
                loop = loop.outer
            branch = state if number == len(ways) else state.copy()
            if self.run.measures and test is not PER_THREAD:
                branch.doubts |= {self._doubt(block, target, test)}
            self._send(target, branch)

    def _doubt(self, block: Block, target: Block, test: Value) -> Doubt:
        until = self.flow.meeting_points.get(block)
        if self._is_header_test(block, target):
            return Doubt(until, self.flow.loop_of[block])
        return Doubt(until, self.flow.loop_after(target) if test is IF_LARGE else None)

    def _is_header_test(self, block: Block, target: Block) -> bool:
        """Whether this is the branch by which an unoptimised loop decides to run its body."""
        loop, position = self.flow.loop_at(block), self.flow.position
        if loop is None or not loop.holds(position[target]):
            return False
        return not all(loop.holds(position[after]) for after in block.successors)

    def _send(self, target: Block, state: State) -> None:
        position = self.flow.position[target]
        if position <= self.frame.position and (loop := self.flow.loop_at(target)):
            position = loop.last
        if position in self.waiting:
            self.waiting[position].absorb(state, by_thread=not self.run.one_thread)
        else:
            self.waiting[position] = state
            heapq.heappush(self.queue, position)

    def _begin_trip(self, loop: Loop, state: State) -> None:
        widened = self.frame.widened
        if self.repeating is not loop:
            if loop in widened and loop.outer in widened:
                state.absorb(self.trips[loop][0])  # else nested loops would cost exponential time
            else:
                widened.discard(loop)
                self.unbounded.discard(loop)
        self.repeating = None
        self.trips[loop] = (state.copy(), self.run.steps, self.run.effects)

    def _go_round(self, loop: Loop, state: State) -> None:
        run, widened = self.run, self.frame.widened
        if loop in self.trips:  # else a jump led into the middle of it
            before, steps, effects = self.trips[loop]
            if loop not in widened and loop not in self.unbounded and run.effects > effects and run.spare_steps > 0:
                run.spare_steps -= run.steps - steps
            else:
                changed = before.absorb(state)
                if not changed and (loop in widened or not before.doubts | state.doubts):
                    return
                state = before
                widened.add(loop)
        self.repeating = loop
        self.waiting[loop.first] = state
        heapq.heappush(self.queue, loop.first)


def call(frame: Frame, instruction: Instruction) -> bool:
    """Run the callee on the caller's memory, and say whether it returns."""
    operands, program = list(instruction.operands), frame.run.program
    results = listed(operands.pop(0)) if operands[0].startswith("(") else []
    arguments = listed(operands[1]) if len(operands) > 1 and operands[1].startswith("(") else []
    targets = atoms(frame.read(operands[0]))
    names = sorted(each.region.name for each in targets if isinstance(each, Pointer) and each.region.space == "code")
    guessed = len(names) < len(targets) or not names
    callees = program.pointed_to if guessed else [program.module.functions.get(name) for name in names]
    fitting = [each for each in callees if each and len(each.parameters) == len(arguments)]
    followed = [each for each in fitting if not _is_too_deep(frame, each)]
    if not followed or len(followed) < len(fitting):
        _skip(frame, instruction, names, fitting, arguments, results)
        return True
    before, outcomes = frame.state, []
    for callee in followed:
        is_only = len(followed) == 1 and frame.guard == 1
        state = State({}, before.memory if is_only else before.memory.copy())
        inner = Frame(frame.run, program.flow(callee), state, frame, instruction)
        inner.guessed |= guessed
        inner.called_surely &= len(followed) == 1 and not guessed
        for formal, actual in zip(callee.parameters + callee.results, arguments + results, strict=False):
            if formal.space == "param":
                inner.fixed[formal.name] = frame.read(actual)
            elif formal in callee.parameters:
                inner.write(formal.name, frame.read(actual))
        if after := Walk(inner).finish():
            inner.state = after
            for formal, actual in zip(callee.results, results, strict=False):
                if formal.space == "reg":
                    frame.write(actual, inner.read(formal.name))
            for region, size in inner.owned_regions():
                after.memory.clear(region, size)
            outcomes.append(after.memory)
    if frame.guard != 1:
        outcomes.append(before.memory)
    for memory in outcomes[1:]:
        outcomes[0].absorb(memory, by_thread=False)
    if outcomes:
        before.memory = outcomes[0]
    return bool(outcomes)


def _is_too_deep(frame: Frame, callee: Function) -> bool:
    """Recursion is followed one level down."""
    active, each = 0, frame.caller
    while each is not None:
        active += each.body.function is callee
        each = each.caller
    return active + (frame.body.function is callee) >= 2 or frame.depth >= _MAX_DEPTH


def _skip(
    frame: Frame,
    instruction: Instruction,
    names: list[str],
    callees: list[Function],
    arguments: list[str],
    results: list[str],
) -> None:
    """A call that cannot be followed. Its results are unknown, and so is the local memory that it was handed."""
    memory, program = frame.state.memory, frame.run.program
    handed: list[Pointer] = []
    for argument in map(frame.read, arguments):
        is_buffer = isinstance(argument, Pointer) and argument.region.name in frame.body.call_parameters
        values = [argument]
        if is_buffer and isinstance(argument, Pointer):
            values = [slot.value for _, word in memory.words_of(argument) for slot in word]
        handed += [each for value in values for each in atoms(value) if isinstance(each, Pointer) and each.is_private]
    if callees:
        may_use_map = any(program.reach(callee).reads_tensor_maps for callee in callees)
    else:
        may_use_map = not names or any(map(program.is_unseen, names))
    local = [each for each in handed if each.region.space == "local"]
    could_be_map = any(each.region.align >= _TENSOR_MAP_ALIGN > each.offset % _TENSOR_MAP_ALIGN == 0 for each in local)
    if may_use_map and (could_be_map or frame.depth >= _MAX_DEPTH):
        reason = "a local variable that may be a descriptor goes to a function that cannot be followed"
        frame.run.give_up_on(frame.site(instruction), reason)
    if callees or may_use_map:  # the driver's functions only read
        for pointer in local:
            memory.forget(pointer)
    for name in results:
        result = frame.read(name) if name in frame.body.call_parameters else None
        if isinstance(result, Pointer):
            memory.forget(result)
        else:
            frame.write(name, None)
