"""This module holds what each instruction does to the registers."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from smemcheck.backends.cuda.ptx.body import Instruction, listed
from smemcheck.backends.cuda.ptx.opcode import opcode
from smemcheck.backends.cuda.trace import accesses
from smemcheck.backends.cuda.trace.arithmetic import BINARY, binary, compare, convert, held_in, negated, wrapped
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.lanes import Lanes, Number, number_from, read_as
from smemcheck.backends.cuda.trace.run import ThreadSet
from smemcheck.backends.cuda.trace.values import (
    FROM_HOST,
    PER_THREAD,
    Pointer,
    Value,
    assemble,
    chosen,
    is_address,
    is_from_host,
    piece,
)
from smemcheck.model.gpus import WARP_SIZE

Handler = Callable[[Frame, Instruction], None]


def _move(frame: Frame, instruction: Instruction) -> None:
    size, results, source = instruction.op.size, instruction.results, instruction.operands[1]
    if source.startswith("{"):
        parts = listed(source)
        value = assemble([(frame.read(part), size // len(parts)) for part in parts])
    else:
        value = frame.read(source)
    if len(results) == 1:
        frame.write(results[0], wrapped(value, size) if isinstance(value, int) else value)
        return
    for index, register in enumerate(results):
        frame.write(register, piece(value, index * size // len(results), size // len(results)))


def _change_space(frame: Frame, instruction: Instruction) -> None:
    """Convert an address, which stays that of the same byte.

    One made from a global or constant address is not private.
    """
    value, modifiers = frame.read(instruction.operands[1]), instruction.op.modifiers
    if not is_address(value):
        is_public = "to" not in modifiers and modifiers[0] in ("global", "const", "param")
        value = FROM_HOST if is_public or is_from_host(value) else None
    frame.write(instruction.results[0], value)


def _convert(frame: Frame, instruction: Instruction) -> None:
    frame.write(instruction.results[0], convert(instruction.op, frame.read(instruction.operands[1])))


def _binary(frame: Frame, instruction: Instruction) -> None:
    op, operands = instruction.op, instruction.operands
    frame.write(operands[0], binary(op.name, op, frame.read(operands[1]), frame.read(operands[2])))


def _multiply_add(frame: Frame, instruction: Instruction) -> None:
    op, operands = instruction.op, instruction.operands
    product = binary("mul", op, frame.read(operands[1]), frame.read(operands[2]))
    frame.write(operands[0], binary("add", opcode(f"add.s{8 * op.result_size}"), frame.read(operands[3]), product))


def _unary(frame: Frame, instruction: Instruction) -> None:
    op, value = instruction.op, frame.read(instruction.operands[1])
    if op.size == 0:
        value = negated(value)
    elif isinstance(value, Number):
        value = binary("sub", op, -1 if op.name == "not" else 0, value)
    elif value is not PER_THREAD:
        value = None
    frame.write(instruction.results[0], value)


def _magnitude(frame: Frame, instruction: Instruction) -> None:
    op, value = instruction.op, frame.read(instruction.operands[1])
    frame.write(instruction.results[0], binary("max", op, value, binary("sub", op, 0, value)))


def _count_bits(frame: Frame, instruction: Instruction) -> None:
    op, value = instruction.op, frame.read(instruction.operands[1])
    if not isinstance(value, Number):
        _opaque(frame, instruction)
        return
    numbers = np.atleast_1d(read_as(value, op)).tolist()
    counts = [each.bit_count() if op.name == "popc" else 8 * op.size - each.bit_length() for each in numbers]
    frame.write(instruction.results[0], number_from(np.array(counts)))


def _bit_field(frame: Frame, instruction: Instruction) -> None:
    op = instruction.op
    value, start, length = map(frame.read, instruction.operands[1:4])
    if isinstance(value, Number) and isinstance(start, int) and isinstance(length, int) and not op.signed:
        field = binary("and", op, binary("shr", op, value, start & 255), (1 << (length & 255)) - 1)
        frame.write(instruction.results[0], field)
    else:
        _opaque(frame, instruction)


def _insert_bits(frame: Frame, instruction: Instruction) -> None:
    op = instruction.op
    field, into, start, length = map(frame.read, instruction.operands[1:5])
    if isinstance(field, Number) and isinstance(into, Number) and isinstance(start, int) and isinstance(length, int):
        mask = (1 << (length & 255)) - 1 << (start & 255)
        placed = binary("and", op, binary("shl", op, field, start & 255), mask)
        frame.write(instruction.results[0], binary("or", op, placed, binary("and", op, into, ~mask)))
    else:
        _opaque(frame, instruction)


def _set_predicate(frame: Frame, instruction: Instruction) -> None:
    op, operands = instruction.op, instruction.operands
    test = compare(op, frame.read(operands[1]), frame.read(operands[2]), frame.run.thread_set is not ThreadSet.ANY)
    for register in instruction.results:  # a second result takes the opposite test
        value = test
        if len(operands) > 3:
            logic = next((word for word in op.modifiers if word in ("and", "or", "xor")), "and")
            value = binary(logic, opcode("and.pred"), test, frame.read(operands[3]))
        frame.write(register, value)
        test = negated(test)


def _select(frame: Frame, instruction: Instruction) -> None:
    yes, no, test = map(frame.read, instruction.operands[1:4])
    frame.write(instruction.results[0], held_in(chosen(test, yes, no), instruction.op.size))


def _shuffle(frame: Frame, instruction: Instruction) -> None:
    value, lane, bounds = map(frame.read, instruction.operands[1:4])
    by_index = "idx" in instruction.op.modifiers
    if isinstance(value, Lanes) and by_index and lane == 0 and bounds == WARP_SIZE - 1:  # how a warp learns its index
        value = number_from(value.numbers[np.arange(value.numbers.size) // WARP_SIZE * WARP_SIZE])
    elif isinstance(value, Pointer) and value.offsets:
        value = value.blurred()
    elif isinstance(value, Lanes) or (frame.run.thread_set is ThreadSet.THREAD and not (by_index and lane == 0)):
        value = None
    for register, result in zip(instruction.results, (value, None), strict=False):
        frame.write(register, result)


def _elect(frame: Frame, instruction: Instruction) -> None:
    for register in instruction.results:
        frame.write(register, PER_THREAD if frame.run.thread_set is ThreadSet.ANY else None)


def _opaque(frame: Frame, instruction: Instruction) -> None:
    """Handle any other instruction, whose results are unknown numbers."""
    operands = instruction.operands
    if any(operand.startswith("[") for operand in operands):
        accesses.other_access(frame, instruction)
    elif instruction.results:
        value: Value = PER_THREAD if any(frame.read(operand) is PER_THREAD for operand in operands[1:]) else None
        for register in instruction.results:
            frame.write(register, value)


def _unknown_results(frame: Frame, instruction: Instruction) -> None:
    for register in instruction.results:
        frame.write(register, None)


_MOVES_DATA: dict[str, Handler] = {
    "ld": accesses.load,
    "ldu": accesses.load,
    "st": accesses.store,
    "mov": _move,
    "selp": _select,
    **dict.fromkeys(("atom", "red", "wmma", "cp", "multimem"), accesses.other_access),
}
_ON_INTEGERS: dict[str, Handler] = {
    **dict.fromkeys(BINARY, _binary),
    "mad": _multiply_add,
    "not": _unary,
    "neg": _unary,
    "abs": _magnitude,
    "popc": _count_bits,
    "clz": _count_bits,
    "bfe": _bit_field,
    "bfi": _insert_bits,
    "cvt": _convert,
    "cvta": _change_space,
    "mapa": _change_space,  # the same offset in another block of the cluster, which has as many bytes
    "setp": _set_predicate,
    "shfl": _shuffle,
    "elect": _elect,
}


@lru_cache(maxsize=4096)
def handler(text: str) -> Handler:
    op = opcode(text)
    if op.name in ("ld", "st") and "global" in op.modifiers and op.size != 8:  # too small to be an address
        return _unknown_results
    if op.name in _MOVES_DATA:
        return _MOVES_DATA[op.name]
    if op.is_float or op.name in ("bar", "barrier", "fence", "wgmma"):
        return _unknown_results
    if {"sat", "relu", "pack"} & set(op.modifiers):
        return _opaque
    return _ON_INTEGERS.get(op.name, _opaque)
