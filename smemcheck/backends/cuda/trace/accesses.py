"""The instructions that take an address: what they do to memory, and what they show about the kernel."""

from smemcheck.backends.cuda.ptx.body import Instruction, listed
from smemcheck.backends.cuda.trace.arithmetic import signed, wrapped
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.run import Access, MapUse, identity
from smemcheck.backends.cuda.trace.values import Argument, Pointer, Value, atoms, join

_HINTS = {"prefetch", "prefetchu", "fence", "discard", "applypriority", "createpolicy"}


def load(frame: Frame, instruction: Instruction) -> None:
    op = instruction.op
    address = frame.address(instruction.operands[1])
    if not isinstance(address, (Pointer, frozenset)):
        for register in instruction.results:
            frame.write(register, None)
        return
    _touch(frame, instruction, address, op.size * op.lanes)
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
        frame.write(register, wrapped(signed(value, op.size), 8) if op.signed and isinstance(value, int) else value)


def store(frame: Frame, instruction: Instruction) -> None:
    op = instruction.op
    if "async" in op.modifiers or "bulk" in op.modifiers:
        other_access(frame, instruction)
        return
    address = frame.address(instruction.operands[0])
    if not isinstance(address, (Pointer, frozenset)):
        return
    _touch(frame, instruction, address, op.size * op.lanes)
    surely = isinstance(address, Pointer) and frame.guard == 1
    site = frame.site(instruction)
    for place in [address] if isinstance(address, Pointer) else address:
        if isinstance(place, Pointer):
            frame.run.effects += place.exact and place.region.space == "local"
            for lane, operand in enumerate(listed(instruction.operands[1])):
                value = frame.read(operand)
                value = wrapped(value, op.size) if isinstance(value, int) else value
                frame.state.memory.store(place.plus(lane * op.size), op.size, value, site, surely)


def other_access(frame: Frame, instruction: Instruction) -> None:
    """Atomics, barriers, matrix loads and asynchronous copies."""
    op = instruction.op
    operands = [operand for operand in instruction.operands if operand.startswith("[")]
    for index, operand in enumerate(operands):
        address = frame.address(operand)
        if op.reads_tensor_map and ("," in operand or op.name == "prefetch"):
            _use_tensor_map(frame, instruction, address)
        elif op.name not in _HINTS and isinstance(address, Pointer):
            _touch(frame, instruction, address, _width(frame, instruction, index, len(operands)))
            if op.name in ("atom", "red") and address.exact:
                frame.state.memory.store(address, op.size or 4, None, frame.site(instruction), True)
    for register in instruction.results:
        frame.write(register, None)


def _width(frame: Frame, instruction: Instruction, index: int, count: int) -> int:
    """The least number of bytes that the instruction touches at the `index`th of its `count` addresses."""
    op = instruction.op
    if index == count - 1 and "mbarrier" in op.text:
        return 8
    if op.name in ("ldmatrix", "stmatrix"):
        # Each matrix takes its rows from eight lanes, and the addresses in the other lanes are ignored.
        return 16 if "x4" in op.modifiers or not frame.run.special.get("%laneid") or not frame.run.one_thread else 0
    if op.name == "tensormap":
        return 128
    if op.reads_tensor_map or op.name == "wmma":
        return 1  # the descriptor or a stride sets the rest
    if op.name == "cp" or "bulk" in op.modifiers:
        size = frame.read(next((each for each in instruction.operands if not each.startswith("[")), ""))
        return size if isinstance(size, int) else 0
    return op.size * op.lanes


def _touch(frame: Frame, instruction: Instruction, address: Value, width: int) -> None:
    run = frame.run
    if not isinstance(address, Pointer):
        run.left_open = True
        return
    if not address.region.is_dynamic or not width:
        return
    if not address.exact:
        run.left_open = True
        return
    run.effects += 1
    end = address.offset + width
    if end <= (run.furthest.end if run.furthest else 0):
        return
    if frame.is_sure:
        run.furthest = Access(end, frame.site(instruction))
        return
    run.left_open = True
    # In the first trip of a loop over a run-time size, an offset says nothing: the compiler may have unrolled it.
    in_sized_loop = any(loop and loop not in frame.widened for _, loop in frame.state.doubts)
    if not in_sized_loop and end > (run.furthest_in_doubt.end if run.furthest_in_doubt else 0):
        run.furthest_in_doubt = Access(end, frame.site(instruction))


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
