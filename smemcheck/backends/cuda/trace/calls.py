"""This module follows a call into its callee, as if it were inlined."""

from collections.abc import Callable

from smemcheck.backends.cuda.ptx.body import Instruction, listed
from smemcheck.backends.cuda.ptx.module import Function
from smemcheck.backends.cuda.static import shared_variables
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.run import Extent, identity
from smemcheck.backends.cuda.trace.state import State
from smemcheck.backends.cuda.trace.values import Pointer, atoms
from smemcheck.model.binary import TENSOR_MAP_ALIGN

_MAX_DEPTH = 100  # each level takes several frames of Python's own stack


def call(frame: Frame, instruction: Instruction, interpret: Callable[[Frame], State | None]) -> bool:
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
        state = State({}, before.memory if is_only else before.memory.copy(), frame.threads)
        inner = Frame(frame.run, program.flow(callee), state, frame, instruction)
        inner.guessed |= guessed
        inner.called_surely &= len(followed) == 1 and not guessed
        for formal, actual in zip(callee.parameters + callee.results, arguments + results, strict=False):
            if formal.space == "param":
                inner.fixed[formal.name] = frame.read(actual)
            elif formal in callee.parameters:
                inner.write(formal.name, frame.read(actual))
        if after := interpret(inner):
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
    """Skip a call that cannot be followed. Its results are unknown, and so is the local memory that it was handed."""
    memory, program = frame.state.memory, frame.run.program
    handed: list[Pointer] = []
    for argument in map(frame.read, arguments):
        values = [argument]
        if isinstance(argument, Pointer) and argument.region.name in frame.body.call_parameters:
            values = [slot.value for _, word in memory.words_of(argument) for slot in word]
        handed += [each for value in values for each in atoms(value) if isinstance(each, Pointer)]
    gets_shared = any(each.region.space == "shared" for each in handed)
    if frame.run.measures and (gets_shared or any(shared_variables(program, callee) for callee in callees)):
        site = frame.site(instruction)
        frame.run.extents[(*identity(site), None, None)] = Extent(site, None, is_known=False)
        if callees:
            frame.run.too_deep = site
    if callees:
        may_use_map = any(program.reach(callee).reads_tensor_maps for callee in callees)
    else:
        may_use_map = not names or any(map(program.is_unseen, names))
    local = [each for each in handed if each.region.space == "local"]
    could_be_map = any(each.region.align >= TENSOR_MAP_ALIGN and each.offset % TENSOR_MAP_ALIGN == 0 for each in local)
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
