"""This module carries out the instructions that touch shared and global memory, whose addresses are plain numbers here.

Shared memory keeps the integers that are stored in it, since allocators and reductions keep their counters there.
What global memory holds is unknown.
"""

import numpy as np

from smemcheck.backends.cuda.counting.tally import Tally
from smemcheck.backends.cuda.counting.wavefronts import IDLE, Addresses, Kind
from smemcheck.backends.cuda.ptx.body import Instruction, listed
from smemcheck.backends.cuda.ptx.opcode import opcode
from smemcheck.backends.cuda.trace.arithmetic import binary, widened
from smemcheck.backends.cuda.trace.frame import Frame, split_address
from smemcheck.backends.cuda.trace.lanes import Number, number_from, numbers_of
from smemcheck.backends.cuda.trace.shared import lanes_with_rows
from smemcheck.backends.cuda.trace.values import Value, is_address
from smemcheck.model.gpus import WARP_SIZE

SHARED_BYTES = 1 << 18
SHARED_WINDOW = 1 << 32  # where shared memory starts among generic addresses
_UNKNOWN = -1
_ADD, _SUBTRACT = opcode("add.u64"), opcode("sub.u64")
_PRIVATE_SPACES = {"local", "param", "const"}


class DeviceMemory:
    """Each instruction's method returns False where the address is a thread's own, which the interpreter keeps."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._bytes = np.full(SHARED_BYTES + 16, _UNKNOWN, np.int16)
        self._is_waiting = False  # for a global load

    def change_space(self, frame: Frame, instruction: Instruction) -> bool:
        value, modifiers = frame.read(instruction.operands[1]), instruction.op.modifiers
        if not isinstance(value, Number):
            return False
        if instruction.op.addresses_shared:
            op = _SUBTRACT if "to" in modifiers else _ADD
            value = binary(op.name, op, value, SHARED_WINDOW)
        frame.write(instruction.results[0], value)
        return True

    def load(self, frame: Frame, instruction: Instruction) -> bool:
        op = instruction.op
        if _is_private(frame, instruction, instruction.operands[1]):
            return False
        shared = self._touch(frame, instruction, instruction.operands[1], op.size * op.lanes, "load")
        for lane, register in enumerate(instruction.results):
            value = None if shared is None or op.is_float else self._read(shared, lane * op.size, op.size)
            if value is not None and op.text.endswith("shared.u32"):
                self._tally.on_counter_read()
            frame.write(register, widened(value, op))
        return True

    def store(self, frame: Frame, instruction: Instruction) -> bool:
        op = instruction.op
        if _is_private(frame, instruction, instruction.operands[0]):
            return False
        shared = self._touch(frame, instruction, instruction.operands[0], op.size * op.lanes, "store")
        if shared is not None:
            for lane, operand in enumerate(listed(instruction.operands[1])):
                self._write(shared, lane * op.size, op.size, frame.read(operand))
        return True

    def atomic(self, frame: Frame, instruction: Instruction) -> bool:
        op, operands = instruction.op, instruction.operands[len(instruction.results) > 0 :]
        added = frame.read(operands[1]) if "add" in op.modifiers and not op.is_float else None
        kind: Kind = "float atomic" if op.is_float else "store" if added == 1 else "atomic"
        shared = self._touch(frame, instruction, operands[0], op.size * op.lanes, kind)
        old = None if shared is None else self._add(shared, op.size, added)
        for register in instruction.results:
            frame.write(register, old)
        return True

    def matrix(self, frame: Frame, instruction: Instruction) -> bool:
        """`ldmatrix` and `stmatrix` move a row of 16 B for each lane that gives an address."""
        is_write = instruction.op.name == "stmatrix"
        rows = lanes_with_rows(instruction)
        addresses = _addresses(frame, instruction.operands[not is_write], is_shared=instruction.op.addresses_shared)
        if addresses is not None:
            addresses = np.where(np.arange(addresses.size) % WARP_SIZE < rows, addresses, IDLE)
            self._tally.add_shared(frame.site(instruction), _in_shared(addresses), 16, "store")  # eight rows at a time
        for register in instruction.results:
            frame.write(register, None)
        return True

    def copy(self, frame: Frame, instruction: Instruction) -> bool:
        """`cp.async` reads global memory and writes shared memory."""
        size = frame.read(instruction.operands[2]) if len(instruction.operands) > 2 else None
        if "bulk" in instruction.op.modifiers or not isinstance(size, int):
            return False
        if (shared := self._touch(frame, instruction, instruction.operands[0], size, "store")) is not None:
            self._write(shared, 0, size, None)
        if (source := _addresses(frame, instruction.operands[1], is_shared=False)) is not None:
            self._tally.add_global(source, is_write=False)
        return True

    def _touch(self, frame: Frame, instruction: Instruction, operand: str, width: int, kind: Kind) -> Addresses | None:
        """Count an access, and return its offsets if they are known and in shared memory."""
        tally, op, is_write = self._tally, instruction.op, kind != "load"
        addresses = _addresses(frame, operand, is_shared=op.addresses_shared)
        is_shared = op.addresses_shared or (addresses is not None and addresses.max() >> 32 == SHARED_WINDOW >> 32)
        tally.global_waits += not (is_shared or is_write or self._is_waiting)
        self._is_waiting = not (is_shared or is_write)
        threads = frame.threads
        assert threads is not None
        if not is_shared:
            if addresses is None:
                tally.add_unplaced_global(int(threads.sum()), width)
            else:
                tally.add_global(addresses, is_write=is_write, is_atomic=op.name in ("atom", "red"))
            return None
        tally.has_loaded_address |= addresses is None
        offsets = (
            np.where(threads, np.arange(threads.size) * width, IDLE) if addresses is None else _in_shared(addresses)
        )
        tally.add_shared(frame.site(instruction), offsets, width, kind)
        return None if addresses is None else offsets

    def _read(self, offsets: Addresses, start: int, size: int) -> Value:
        active = offsets != IDLE
        found = self._bytes[offsets[active, None] + np.arange(start, start + size)]
        if found.min() == _UNKNOWN or size > 8:
            return None
        values = found.astype(np.uint8).view(f"<u{size}").ravel()
        numbers = np.full(offsets.size, values[0], np.uint64)
        numbers[active] = values
        return number_from(numbers)

    def _write(self, offsets: Addresses, start: int, size: int, value: Value) -> None:
        active = offsets != IDLE
        places = offsets[active, None] + np.arange(start, start + size)
        if isinstance(value, Number) and size <= 8:
            numbers = np.broadcast_to(numbers_of(value), offsets.shape)[active]
            self._bytes[places] = numbers.astype(f"<u{size}").view(np.uint8).reshape(-1, size)
        else:
            self._bytes[places] = _UNKNOWN

    def _add(self, offsets: Addresses, size: int, added: Value) -> Value:
        """Return what each thread finds, if the threads take their turns in order."""
        before = self._read(offsets, 0, size)
        if not isinstance(before, Number) or not isinstance(added, Number):
            self._write(offsets, 0, size, None)
            return None
        amounts = np.broadcast_to(numbers_of(added), offsets.shape)
        earlier = np.tril(offsets[:, None] == offsets, -1).astype(np.uint64)
        found = numbers_of(before) + earlier @ amounts
        self._write(offsets, 0, size, number_from(found + amounts, size))
        return number_from(found, size)


def _is_private(frame: Frame, instruction: Instruction, operand: str) -> bool:
    is_named = not _PRIVATE_SPACES.isdisjoint(word.partition("::")[0] for word in instruction.op.modifiers)
    return is_named or is_address(frame.read(split_address(operand)[0]))


def _addresses(frame: Frame, operand: str, *, is_shared: bool) -> Addresses | None:
    """Return each thread's generic address."""
    name, offset = split_address(operand)
    base = frame.read(name)
    if not isinstance(base, Number) or offset is None:
        return None
    addresses = numbers_of(base).astype(np.int64) + offset
    if is_shared:
        addresses = addresses % SHARED_WINDOW + SHARED_WINDOW
    assert frame.threads is not None
    return np.where(frame.threads, addresses, IDLE)


def _in_shared(addresses: Addresses) -> Addresses:
    return np.where(addresses == IDLE, IDLE, addresses % SHARED_BYTES)
