"""This module interprets the instructions that take an address, and records what they show about the kernel."""

from smemcheck.backends.cuda.ptx.body import Instruction, listed
from smemcheck.backends.cuda.trace.arithmetic import held_in, widened
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.run import MapUse, identity
from smemcheck.backends.cuda.trace.shared import touch
from smemcheck.backends.cuda.trace.values import Argument, Pointer, Value, atoms, join

_HINTS = {"prefetch", "prefetchu", "fence", "discard", "applypriority", "createpolicy"}


def load(frame: Frame, instruction: Instruction) -> None:
    op = instruction.op
    address = frame.address(instruction.operands[1])
    touch(frame, instruction, address, op.size * op.lanes)
    if not isinstance(address, (Pointer, frozenset)):
        for register in instruction.results:
            frame.write(register, None)
        return
    memory = frame.state.memory
    if op.lanes == 1 and not op.signed and isinstance(address, Pointer):  # most of a debug build
        frame.write(instruction.results[0], memory.load(address, op.size))
        return
    for lane, register in enumerate(instruction.results):
        choices = [
            memory.load(place.plus(lane * op.size), op.size) if isinstance(place, Pointer) else None
            for place in ([address] if isinstance(address, Pointer) else address)
        ]
        value = choices[0]
        for choice in choices[1:]:
            value = join(value, choice)
        frame.write(register, widened(value, op))


def store(frame: Frame, instruction: Instruction) -> None:
    op = instruction.op
    if "async" in op.modifiers or "bulk" in op.modifiers:
        other_access(frame, instruction)
        return
    address = frame.address(instruction.operands[0])
    touch(frame, instruction, address, op.size * op.lanes)
    if not isinstance(address, (Pointer, frozenset)):
        return
    surely = isinstance(address, Pointer) and frame.guard == 1
    site = frame.site(instruction)
    for place in [address] if isinstance(address, Pointer) else address:
        if isinstance(place, Pointer):
            frame.run.effects += place.exact and place.region.space == "local"
            for lane, operand in enumerate(listed(instruction.operands[1])):
                value = held_in(frame.read(operand), op.size)
                frame.state.memory.store(place.plus(lane * op.size), op.size, value, site, surely)


def other_access(frame: Frame, instruction: Instruction) -> None:
    """Handle atomics, barriers, matrix loads and asynchronous copies."""
    op = instruction.op
    operands = [operand for operand in instruction.operands if operand.startswith("[")]
    for index, operand in enumerate(operands):
        address = frame.address(operand)
        if op.reads_tensor_map and ("," in operand or op.name == "prefetch"):
            _use_tensor_map(frame, instruction, address)
        elif op.name not in _HINTS and (index == 0 or isinstance(address, Pointer)):
            touch(frame, instruction, address, _width(frame, instruction, index, len(operands)))
            if op.name in ("atom", "red") and isinstance(address, Pointer) and address.exact:
                frame.state.memory.store(address, op.size or 4, None, frame.site(instruction), True)
    for register in instruction.results:
        frame.write(register, None)


def _width(frame: Frame, instruction: Instruction, index: int, count: int) -> int:
    """Return the least number of bytes that the instruction touches at the `index`th of its `count` addresses."""
    op = instruction.op
    if index == count - 1 and "mbarrier" in op.text:
        return 8
    if op.name in ("ldmatrix", "stmatrix"):
        return 16
    if op.name == "tensormap":
        return 128
    if op.reads_tensor_map or op.name == "wmma":
        return 1  # the descriptor or a stride sets the rest
    if op.name == "cp" or "bulk" in op.modifiers:
        size = frame.read(next((each for each in instruction.operands if not each.startswith("[")), ""))
        return size if isinstance(size, int) else 0
    return op.size * op.lanes


def _use_tensor_map(frame: Frame, instruction: Instruction, address: Value) -> None:
    if isinstance(address, Pointer) and not address.is_private:
        return
    run, site, places = frame.run, frame.site(instruction), atoms(address)
    private = [place for place in places if isinstance(place, Pointer) and place.is_private]
    if private and frame.guessed:
        run.give_up_on(site, "it is reached by a call through a function pointer")
        return
    if None in places and not private:
        run.give_up_on(site, "its address is read from memory, or comes from code that is not in this file")
    for place in sorted(private, key=lambda place: (place.region.name, place.offset)):
        memory = frame.state.memory
        word = memory.word(place.region, place.offset // 8)
        copied_at = word[0].stored_at if word else None
        from_parameter = bool(word) and isinstance(word[0].value, Argument)
        use = MapUse(site, place.region.space, copied_at, from_parameter, len(private) == len(places))
        run.misplaced[(*identity(site), place.region, place.blurred().offset)] = use
