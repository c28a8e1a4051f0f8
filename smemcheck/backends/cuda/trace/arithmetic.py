"""This module holds integer and address arithmetic on partly known values."""

import operator
from collections.abc import Callable
from typing import Any

from smemcheck.backends.cuda.ptx.opcode import Opcode
from smemcheck.backends.cuda.trace import lanes
from smemcheck.backends.cuda.trace.lanes import Lanes, Number, number_from, numbers_of, read_as
from smemcheck.backends.cuda.trace.values import (
    FROM_HOST,
    IF_LARGE,
    IF_SMALL,
    PER_THREAD,
    Argument,
    Part,
    Pointer,
    Value,
    any_of,
    is_address,
    is_from_host,
    piece,
)


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


BINARY: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _quotient,
    "rem": lambda a, b: a - b * _quotient(a, b),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << min(b & 0xFFFFFFFF, 128),
    "shr": lambda a, b: a >> min(b & 0xFFFFFFFF, 128),
    "min": min,
    "max": max,
}
_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "lo": operator.lt,
    "ls": operator.le,
    "hi": operator.gt,
    "hs": operator.ge,
}
_OPPOSITES: dict[Value, Value] = {IF_LARGE: IF_SMALL, IF_SMALL: IF_LARGE, PER_THREAD: PER_THREAD}
_HUGE = 1 << 62


def wrapped(number: int, size: int) -> int:
    """Return the number as a register of `size` bytes holds it. Size 0 is a predicate."""
    return number & ((1 << 8 * size) - 1 or 1)


def signed(number: int, size: int) -> int:
    half = 1 << 8 * (size or 8) - 1
    return (number + half & 2 * half - 1) - half


def typed(number: int, op: Opcode) -> int:
    return signed(number, op.size) if op.signed else wrapped(number, op.size)


def held_in(value: Value, size: int) -> Value:
    if isinstance(value, Lanes):
        return number_from(value.numbers, size)
    return wrapped(value, size) if isinstance(value, int) else value


def widened(value: Value, op: Opcode) -> Value:
    """Return a number of the instruction's source type, in 64 bits."""
    if isinstance(value, Lanes):
        return number_from(read_as(value, op))
    return wrapped(typed(value, op), 8) if isinstance(value, int) else value


def moved(address: Value, distance: Number | None) -> Value:
    """Return an address plus a number of bytes, which may be unknown."""
    if isinstance(address, Pointer):
        return address.plus(distance)
    if isinstance(address, frozenset):
        return any_of(frozenset(atom.plus(distance) if isinstance(atom, Pointer) else atom for atom in address))
    return FROM_HOST if is_from_host(address) else None


def binary(name: str, op: Opcode, a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        if name in ("div", "rem") and not wrapped(b, op.size):
            return None
        result = BINARY[name](typed(a, op), typed(b, op))
        return wrapped(result >> 8 * op.size if "hi" in op.modifiers else result, op.result_size)
    if isinstance(a, Number) and isinstance(b, Number):
        return lanes.binary(name, op, a, b)
    if op.size == 0:
        return _logical(name, a, b)
    if (a is None or a is PER_THREAD) and (b is a or (type(b) is int and b)):  # the commonest case by far
        return a
    if name == "add" and type(a) is Pointer and (b is None or b is PER_THREAD):
        return a.blurred()
    if name in ("add", "and", "or", "xor") and (is_address(b) or (is_from_host(b) and not is_address(a))):
        a, b = b, a
    if is_address(a):
        return _on_address(name, op, a, b)
    if name in ("mul", "and") and (a == 0 or b == 0):
        return 0
    if is_from_host(a) and name in ("add", "sub", "and", "or") and not is_address(b):
        return FROM_HOST
    return PER_THREAD if a is PER_THREAD or b is PER_THREAD else None


def _logical(name: str, a: Value, b: Value) -> Value:
    if isinstance(a, int):
        a, b = b, a
    if not isinstance(b, int):
        return a if a is b else None
    if name == "xor":
        return negated(a) if b else a
    return a if bool(b) == (name == "and") else wrapped(b, 0)


def _on_address(name: str, op: Opcode, address: Value, other: Value) -> Value:
    if is_address(other):
        distance = _distance(address, other)
        return held_in(distance, op.size) if name == "sub" else None
    if isinstance(other, Lanes) and name in ("add", "sub"):
        return moved(address, other if name == "add" else Lanes(-other.numbers))
    number = signed(other, op.size) if isinstance(other, int) else None
    if name in ("add", "sub"):
        return moved(address, -number if number and name == "sub" else number)
    if isinstance(address, Pointer) and address.exact and number is not None:
        region, offset = address.region, address.offset
        if name == "or" and 0 <= number < region.align:
            return Pointer(region, offset | number)
        if name == "and" and number < 0 and -number & -number - 1 == 0:
            # Rounding to more than the region's own alignment: take the lowest offset that can come of it.
            known = min(-number, region.align)
            return Pointer(region, offset // known * known - (-number - known))
    keeps_region = name in ("or", "xor") or (name == "and" and (number is None or number < 0))
    return moved(address, None) if keeps_region else None


def _distance(a: Value, b: Value) -> Number | None:
    if not isinstance(a, Pointer) or not isinstance(b, Pointer) or a.region is not b.region:
        return None
    one, other = a.known_offset, b.known_offset
    if one is None or other is None:
        return None
    if isinstance(one, int) and isinstance(other, int):
        return one - other
    distance = number_from((numbers_of(one) - numbers_of(other)).astype("i4"))
    return signed(distance, 8) if isinstance(distance, int) else distance


def negated(test: Value) -> Value:
    if isinstance(test, int):
        return int(not test)
    if isinstance(test, Lanes):
        return number_from(test.numbers == 0)
    return _OPPOSITES.get(test)


def compare(op: Opcode, a: Value, b: Value, sizes_are_positive: bool) -> Value:
    """`sizes_are_positive` settles tests such as `0 < n`, which only skip an empty problem."""
    name = op.modifiers[0]
    if name not in _TESTS:
        return None
    test = _TESTS[name]
    if isinstance(a, int) and isinstance(b, int):
        return int(test(typed(a, op), typed(b, op)))
    if isinstance(a, Number) and isinstance(b, Number):
        return number_from(test(read_as(a, op), read_as(b, op)))
    if isinstance(distance := _distance(a, b), Lanes):
        return number_from(test(distance.numbers.astype("i8"), 0))
    if distance is not None:
        return int(test(distance, 0))
    if a is PER_THREAD or b is PER_THREAD:
        return PER_THREAD
    if name in ("eq", "ne"):
        return None
    if isinstance(a, int):
        unknown, at_one, at_most = b, test(typed(a, op), 1), test(typed(a, op), _HUGE)
    elif isinstance(b, int):
        unknown, at_one, at_most = a, test(1, typed(b, op)), test(_HUGE, typed(b, op))
    else:
        return None
    if sizes_are_positive and at_one == at_most and isinstance(unknown, Argument):
        return int(at_most)
    return IF_LARGE if at_most else IF_SMALL


def convert(op: Opcode, value: Value) -> Value:
    if op.is_float or "sat" in op.modifiers:
        return None
    if isinstance(value, Number):
        return held_in(widened(value, op), op.result_size)
    if isinstance(value, Part):
        return piece(value, 0, min(value.size, op.result_size))
    return None if is_address(value) and op.result_size < 4 else value  # shared addresses fit in 32 bits
