"""This module holds numbers that are known for each thread of a block, and arithmetic on them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from smemcheck.backends.cuda.ptx.opcode import Opcode

Threads: TypeAlias = NDArray[np.bool_]  # which of a block's threads


@dataclass(eq=False, slots=True)
class Lanes:
    numbers: NDArray[np.uint64]


Number: TypeAlias = int | Lanes


class Meeting(NamedTuple):
    """These are the threads that come by each of two paths. A thread is in both if data decides its way."""

    ours: Threads
    theirs: Threads


def numbers_of(number: Number) -> Any:
    return number.numbers if isinstance(number, Lanes) else np.uint64(number % 2**64)


def number_from(numbers: Any, size: int = 8) -> Number:
    """Return the numbers as a register of `size` bytes holds them, and as a plain int if all threads agree."""
    held = numbers.astype(np.uint64) & np.uint64((1 << 8 * min(size, 8)) - 1 or 1)
    return int(held[0]) if (held == held[0]).all() else Lanes(held)


def read_as(number: Number, op: Opcode) -> Any:
    """Return the numbers as the instruction's source type, widened to 64 bits."""
    kind = "i" if op.signed else "u"
    return numbers_of(number).astype(f"{kind}{min(op.size or 1, 8)}").astype(f"{kind}8")


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda a, b: (a - np.fmod(a, b)) // b,
    "rem": np.fmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "min": np.minimum,
    "max": np.maximum,
}


def binary(name: str, op: Opcode, a: Number, b: Number) -> Number | None:
    left, right = read_as(a, op), read_as(b, op)
    if name in ("div", "rem") and not right.all():
        return None
    if "hi" in op.modifiers:  # how a division by a constant is done
        product = left.astype(object) * right.astype(object) if op.size == 8 else left * right
        return number_from((product >> 8 * op.size) % 2**64 if op.size == 8 else product >> 8 * op.size, op.size)
    return number_from(_BINARY[name](left, right), op.result_size)


def merged(ours: Number, theirs: Number, meeting: Meeting) -> Number | None:
    """Return each thread's own number, unless one of them may have either of two."""
    differs = (numbers_of(ours) != numbers_of(theirs)) & meeting.theirs
    if not differs.any():
        return ours
    if (differs & meeting.ours).any():
        return None
    return number_from(np.where(differs, numbers_of(theirs), numbers_of(ours)))


def split(test: Lanes) -> Meeting:
    """Return the threads for which a predicate fails, and those for which it holds."""
    return Meeting(test.numbers == 0, test.numbers != 0)
