"""This module carries out votes and shuffles on numbers that are known for each thread."""

import numpy as np

from smemcheck.backends.cuda.ptx.body import Instruction
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.lanes import Number, Threads, number_from, numbers_of
from smemcheck.model.gpus import WARP_SIZE


def vote(frame: Frame, instruction: Instruction) -> bool:
    """`activemask` is a vote for which all are."""
    threads, modifiers = frame.threads, instruction.op.modifiers
    test = frame.read(instruction.operands[1]) if instruction.op.name == "vote" else 1
    if threads is None or not isinstance(test, Number):
        return False
    present, ballot = _ballot(threads), _ballot(threads & (numbers_of(test) != 0))
    results = {"all": ballot == present, "any": ballot != 0, "uni": (ballot == present) | (ballot == 0)}
    frame.write(
        instruction.results[0], number_from(next((results[each] for each in modifiers if each in results), ballot))
    )
    return True


def _ballot(threads: Threads) -> np.typing.NDArray[np.int64]:
    """Return for each thread the mask of those in its warp."""
    numbers = np.arange(threads.size)
    masks = np.add.reduceat(threads.astype(np.int64) << numbers % WARP_SIZE, numbers[::WARP_SIZE])
    return masks[numbers // WARP_SIZE]


def shuffle(frame: Frame, instruction: Instruction) -> bool:
    value, operand, bounds = map(frame.read, instruction.operands[1:4])
    if frame.threads is None or not isinstance(operand, Number) or not isinstance(bounds, int):
        return False
    threads = np.arange(frame.threads.size)
    lane, given = threads % WARP_SIZE, numbers_of(operand).astype(np.int64) % WARP_SIZE
    segment = bounds >> 8 & WARP_SIZE - 1
    limit = lane & segment | bounds & WARP_SIZE - 1 & ~segment
    sources = {"up": lane - given, "down": lane + given, "bfly": lane ^ given, "idx": lane & segment | given & ~segment}
    mode = next(word for word in instruction.op.modifiers if word in sources)
    is_valid = sources[mode] >= limit if mode == "up" else sources[mode] <= limit
    source = np.minimum(threads - lane + np.where(is_valid, sources[mode], lane), threads.size - 1)
    moved = (
        number_from(np.broadcast_to(numbers_of(value), threads.shape)[source]) if isinstance(value, Number) else None
    )
    for register, result in zip(instruction.results, (moved, number_from(is_valid)), strict=False):
        frame.write(register, result)
    return True
