"""This module has Warp's arithmetic and casts on scalars, within the limits of their types."""

import functools
import operator
from collections.abc import Callable

import numpy
from msgspec.structs import replace

from smemcheck.analysis.domain import bits, lanes, numbers
from smemcheck.analysis.domain.numbers import HUGE, Number, drawn_from, exact, function_of
from smemcheck.ir.program import Compute
from smemcheck.ir.values import ScalarType


def _bitwise(name: str, apply: Callable[[lanes.Lanes, lanes.Lanes], lanes.Lanes]) -> Callable[..., Number]:
    def operate(one: Number, other: Number) -> Number:
        if one.is_exact and other.is_exact:
            return drawn_from(exact(lanes.collapsed(apply(one.offset, other.offset))), one, other)
        if name == "and" and (masked := _masked(one, other) or _masked(other, one)):
            return masked
        masks = [each.high for each in (one, other) if name == "and" and lanes.everywhere(each.low >= 0)]
        if masks:
            return function_of(name, one, other, low=0, high=functools.reduce(lanes.lower, masks))
        return function_of(name, one, other)

    return operate


def _masked(number: Number, mask: Number) -> Number | None:
    """Keep just the low bits or just the high ones, where the part that is not known lies above the low ones."""
    if not isinstance(kept := mask.constant, int):
        return None
    unit = kept + 1 if kept >= 0 else -kept
    if unit & (unit - 1) or number.stride % unit:
        return None
    low_bits = drawn_from(exact(lanes.collapsed(number.offset % unit)), number, mask)
    return low_bits if kept >= 0 else numbers.subtract(number, low_bits)


def _shift(apply: Callable[[Number, Number], Number]) -> Callable[..., Number]:
    def operate(number: Number, places: Number) -> Number:
        if not places.is_exact or not lanes.everywhere((places.offset >= 0) & (places.offset < 31 + number.is_exact)):
            return function_of(apply.__name__, number, places)
        return apply(number, exact(1 << places.integer, places.sources, places.origin))

    return operate


_INTEGER: dict[tuple[str, int], Callable[..., Number]] = {
    ("add", 2): numbers.add,
    ("sub", 2): numbers.subtract,
    ("mul", 2): numbers.multiply,
    ("div", 2): numbers.divide,
    ("floordiv", 2): numbers.floor_divide,
    ("mod", 2): numbers.remainder,
    ("min", 2): numbers.minimum,
    ("max", 2): numbers.maximum,
    ("clamp", 3): lambda number, low, high: numbers.minimum(numbers.maximum(number, low), high),
    ("neg", 1): lambda number: numbers.scaled(number, -1),
    ("pos", 1): lambda number: number,
    ("abs", 1): lambda number: numbers.maximum(number, numbers.scaled(number, -1)).within(0, HUGE),
    ("invert", 1): lambda number: numbers.subtract(exact(-1), number),
    ("bit_and", 2): _bitwise("and", operator.and_),
    ("bit_or", 2): _bitwise("or", operator.or_),
    ("bit_xor", 2): _bitwise("xor", operator.xor),
    ("popcount", 1): bits.popcount,
    ("first_set", 1): bits.first_set,
    ("leading_zeros", 1): bits.leading_zeros,
    ("lshift", 2): _shift(numbers.multiply),
    ("rshift", 2): _shift(numbers.floor_divide),
}
_FLOAT: dict[tuple[str, int], Callable[..., lanes.Lanes]] = {
    ("add", 2): numpy.add,
    ("sub", 2): numpy.subtract,
    ("mul", 2): numpy.multiply,
    ("div", 2): numpy.divide,
    ("min", 2): numpy.minimum,
    ("max", 2): numpy.maximum,
    ("neg", 1): numpy.negative,
    ("abs", 1): numpy.abs,
    ("floor", 1): numpy.floor,
    ("ceil", 1): numpy.ceil,
    ("sqrt", 1): numpy.sqrt,
    ("sin", 1): numpy.sin,
    ("cos", 1): numpy.cos,
    ("exp", 1): numpy.exp,
}
_CONFINING = ("bit_and", "mod", "min", "clamp")
_ANY = 1 << 16  # a bound that only a type gives
_CAN_WRAP = ("mul", "lshift", "cast")


def limited(number: Number, kind: ScalarType | None) -> Number:
    """Give it the bounds of its type, where those are narrow enough to say something."""
    if kind is None or kind.kind == "float" or (kind.is_signed and kind.bits >= 32):
        return number
    low, high = _limits(kind)
    return number.within(low, high)


def _limits(kind: ScalarType) -> tuple[int, int]:
    if kind.is_signed:
        return -(1 << (kind.bits - 1)), (1 << (kind.bits - 1)) - 1
    return 0, (1 << min(kind.bits, 62)) - 1


def evaluate(statement: Compute, inputs: list[Number], kind: ScalarType) -> Number | None:
    """Return None for a builtin that is not followed."""
    name, key = statement.opcode, (statement.opcode, len(inputs))
    is_integral = statement.operand_kind == "integral"
    is_cast = name == "cast" and len(inputs) == 1
    if name == "wrap":  # an integer of which nothing is known is taken not to be negative where it is unsigned
        is_unbounded = kind.bits == 32 and lanes.everywhere(inputs[0].low <= -(1 << 31)) and not inputs[0].is_exact
        is_positive = kind.bits == 32 and lanes.everywhere(inputs[0].low >= 0) and not inputs[0].is_exact
        return inputs[0] if is_unbounded or is_positive else _in_type(inputs[0], kind)
    if kind.kind == "bool":
        return numbers.truth_of(inputs[0]) if is_cast and is_integral else None
    if is_integral and kind.kind == "integer" and (is_cast or key in _INTEGER):
        if kind.bits == 64 and name in _CAN_WRAP[:2] and _may_pass_64_bits(inputs):
            return None
        result = inputs[0] if is_cast else _INTEGER[key](*inputs)
        if name in _CONFINING and inputs[-1].constant is not None and not result.is_exact:
            result = replace(result, is_confined=lanes.everywhere(inputs[0].high >= _ANY))
        may_wrap = name in _CAN_WRAP or kind.bits < 32 or not kind.is_signed
        return _in_type(result, kind) if may_wrap else result
    if not (is_cast or key in _FLOAT) or not all(each.is_exact for each in inputs):
        return None
    with numpy.errstate(all="ignore"):
        figures = [numpy.asarray(each.offset, f"float{max(kind.bits, 32)}") for each in inputs]
        value = numpy.asarray(figures[0] if is_cast else _FLOAT[key](*figures), float)
    if not (abs(value) < 1 << 31).all():
        return None
    value = value.astype(numpy.int64) if kind.kind == "integer" else value
    return drawn_from(exact(value if value.ndim else value.item()), *inputs)


def _may_pass_64_bits(inputs: list[Number]) -> bool:
    sizes = [lanes.magnitude(each.offset) for each in inputs if each.is_exact]
    large = [size for size in sizes if not lanes.everywhere(size < 1 << 31)]
    return bool(large) and (len(sizes) < 2 or len(large) > 1 or not lanes.everywhere(large[0] < 1 << 32))


def _in_type(number: Number, kind: ScalarType) -> Number:
    low, high = _limits(kind)
    if lanes.everywhere((number.low >= low) & (number.high <= high)):
        return number
    if number.is_exact and kind.bits < 64:
        return drawn_from(exact((number.offset - low) % (1 << kind.bits) + low), number)
    if not number.is_exact and kind.is_signed and kind.bits >= 32:
        return number  # an unknown int is taken not to overflow
    return function_of(("wrap", kind), number, low=low, high=high)
