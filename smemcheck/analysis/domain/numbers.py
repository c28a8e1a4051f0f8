"""A number is a scalar in every thread of a block, with a part that is known and a part that is not."""

import math
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from numpy import ndarray

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.lanes import (
    Integers,
    Lanes,
    Truths,
    Vector,
    choose,
    everywhere,
    higher,
    lower,
    mix,
    wrapped,
)
from smemcheck.model.source import Span

HUGE = 2.0**63


class Number(Struct, eq=False, gc=False):
    """A number is `offset` plus an unknown multiple of `stride`.

    `symbolic_hash` is a hash of the unknown part for each thread, and None where there is none. Sums and multiples of
    numbers have the sums and multiples of their hashes, so two threads with one `value_hash` have one value.
    """

    offset: Lanes
    low: Lanes
    high: Lanes
    symbolic_hash: Integers | None = None
    stride: int = 0
    sources: int = 0
    origin: Span | None = None  # where it began to differ between threads
    test: "Test | None" = None  # what a truth value says of other numbers, or what a number was chosen from
    is_confined: bool = False  # a mask, a remainder or a clamp has given it `high`, so data is expected to reach that

    @property
    def is_exact(self) -> bool:
        return self.symbolic_hash is None

    @property
    def integer(self) -> Integers:
        """Return its offset, where it is no known float. Only those have a fraction there."""
        return self.offset  # type: ignore[return-value]

    @property
    def constant(self) -> int | float | None:
        """Return it if it is known, and the same in all threads."""
        return None if self.symbolic_hash is not None or isinstance(self.offset, ndarray) else self.offset

    @property
    def value_hash(self) -> Integers:
        offset, symbolic_hash = self.offset, self.symbolic_hash
        if symbolic_hash is None:
            return offset if type(offset) is int else lanes.bits_of(offset)
        return symbolic_hash if type(offset) is int and not offset else wrapped(self.integer + symbolic_hash)

    def is_uniform(self, mask: Vector) -> bool:
        return lanes.is_uniform(self.value_hash, mask)

    def surely_differs(self, mask: Vector) -> bool:
        return lanes.is_uniform(self.symbolic_hash, mask) and not lanes.is_uniform(self.offset, mask)

    def is_off_multiple(self, unit: int, mask: Vector) -> bool:
        """Say whether it is sure to be no multiple of `unit` in one of these threads."""
        return self.stride % unit == 0 and not everywhere(self.offset % unit == 0, mask)

    def with_sources(self, sources: int) -> "Number":
        return replace(self, sources=sources)

    def also_from(self, sources: int) -> "Number":
        return replace(self, sources=self.sources | sources)

    def within(self, low: Lanes, high: Lanes) -> "Number":
        low, high = higher(self.low, low), lower(self.high, high)
        return replace(self, low=low, high=high)


class Test(Struct, eq=False, gc=False):
    kind: Literal["<", "==", "not", "and", "select"]
    operands: tuple[Number, ...]


def exact(value: Lanes, sources: int = 0, origin: Span | None = None) -> Number:
    return Number(value, value, value, None, 0, sources, origin)


def unknown(
    value_hash: Integers, sources: int, origin: Span | None = None, *, low: Lanes = -HUGE, high: Lanes = HUGE
) -> Number:
    return Number(0, low, high, value_hash, 1, sources, origin)


def drawn_from(result: Number, *operands: Number) -> Number:
    """Give a new number the sources of its operands, and the origin of the first that differs between threads."""
    for operand in operands:
        result.sources |= operand.sources
        if operand.origin and not result.origin and ndarray in (type(operand.offset), type(operand.symbolic_hash)):
            result.origin = operand.origin
    return result


def function_of(name: object, *operands: Number, low: Lanes = -HUGE, high: Lanes = HUGE) -> Number:
    return drawn_from(Number(0, low, high, mix(name, *[each.value_hash for each in operands]), 1), *operands)


def _bounded(bound: Lanes) -> Lanes:
    return higher(lower(bound, HUGE), -HUGE)


def add(one: Number, other: Number) -> Number:
    offset = one.integer + other.integer
    if one.symbolic_hash is None or other.symbolic_hash is None:
        symbolic_hash = other.symbolic_hash if one.symbolic_hash is None else one.symbolic_hash
    else:
        symbolic_hash = wrapped(one.symbolic_hash + other.symbolic_hash)
        symbolic_hash = None if everywhere(symbolic_hash == 0) else symbolic_hash
    if symbolic_hash is None:
        return drawn_from(exact(offset), one, other)
    total = Number(
        wrapped(offset), one.low + other.low, one.high + other.high, symbolic_hash, math.gcd(one.stride, other.stride)
    )
    return drawn_from(total, one, other)


def scaled(number: Number, factor: int) -> Number:
    if number.symbolic_hash is None or factor == 0:
        return drawn_from(exact(number.offset * factor), number)
    low, high = _bounded(number.low * float(factor)), _bounded(number.high * float(factor))
    if factor < 0:
        low, high = high, low
    stride = number.stride * abs(factor)
    product = Number(wrapped(number.integer * factor), low, high, wrapped(number.symbolic_hash * factor), stride)
    if stride >= 1 << 31:  # a hash function, whose bits nobody follows
        return function_of("mul", number, exact(factor))
    return drawn_from(product, number)


def subtract(one: Number, other: Number) -> Number:
    return add(one, scaled(other, -1))


def multiply(one: Number, other: Number) -> Number:
    if one.symbolic_hash is None and other.symbolic_hash is None:
        return drawn_from(exact(one.offset * other.offset), one, other)
    for number, factor in ((one, other), (other, one)):
        if factor.constant is not None:
            return drawn_from(scaled(number, int(factor.constant)), factor)
    ends = [left * 1.0 * right for left in (one.low, one.high) for right in (other.low, other.high)]
    low, high = lower(lower(*ends[:2]), lower(*ends[2:])), higher(higher(*ends[:2]), higher(*ends[2:]))
    return function_of("mul", one, other, low=_bounded(low), high=_bounded(high))


def floor_divide(one: Number, other: Number) -> Number:
    if one.symbolic_hash is None and other.symbolic_hash is None:
        return drawn_from(exact(lanes.collapsed(one.offset // _nonzero(other.offset))), one, other)
    divisor = int(other.constant or 0)
    if one.symbolic_hash is None or divisor <= 0:
        is_shrunk = everywhere(one.low >= 0) and everywhere(other.low >= 0)
        return function_of("div", one, other, low=0 if is_shrunk else -HUGE, high=one.high if is_shrunk else HUGE)
    low, high = one.low // divisor, one.high // divisor
    if one.stride % divisor == 0:
        offset = lanes.collapsed(one.offset // divisor)
        quotient = Number(offset, low, high, mix("div", one.symbolic_hash, divisor), one.stride // divisor)
    else:
        step = math.gcd(one.stride, divisor)  # offsets within one step of each other fall on the same side
        quotient = unknown(
            mix("div", one.symbolic_hash, lanes.collapsed(one.integer // step), divisor), 0, low=low, high=high
        )
    return drawn_from(quotient, one, other)


def divide(one: Number, other: Number) -> Number:
    """Divide, rounding towards zero."""
    if everywhere(one.low >= 0) and everywhere(other.low >= 0):
        return floor_divide(one, other)
    if one.symbolic_hash is None and other.symbolic_hash is None:
        size = lanes.magnitude(one.offset) // _nonzero(lanes.magnitude(other.offset))
        return drawn_from(exact(choose((one.offset < 0) != (other.offset < 0), -size, size)), one, other)
    size = higher(lanes.magnitude(one.low), lanes.magnitude(one.high)) // higher(other.low, 1)
    return function_of("trunc", one, other, low=-size, high=size)


def remainder(one: Number, other: Number) -> Number:
    """The result has the sign of `one`, as in C."""
    if one.symbolic_hash is None and other.symbolic_hash is None:
        size = lanes.magnitude(one.offset) % _nonzero(lanes.magnitude(other.offset))
        return drawn_from(exact(lanes.collapsed(choose(one.offset < 0, -size, size))), one, other)
    divisor = other.constant
    if divisor and divisor > 0 and one.stride % divisor == 0 and everywhere(one.low >= 0):
        return drawn_from(exact(lanes.collapsed(one.offset % divisor)), one, other)
    largest = higher(lanes.magnitude(other.low), lanes.magnitude(other.high)) - 1
    return function_of(
        "mod", one, other, low=higher(lower(one.low, 0), -largest), high=lower(higher(one.high, 0), largest)
    )


def _nonzero(divisor: Lanes) -> Lanes:
    """A thread that would divide by zero is one that a branch has left out."""
    return choose(divisor == 0, 1, divisor)


def minimum(one: Number, other: Number) -> Number:
    if one.symbolic_hash is None and other.symbolic_hash is None:
        return drawn_from(exact(lanes.collapsed(lower(one.offset, other.offset))), one, other)
    return select(less(one, other), one, other).within(lower(one.low, other.low), lower(one.high, other.high))


def maximum(one: Number, other: Number) -> Number:
    if one.symbolic_hash is None and other.symbolic_hash is None:
        return drawn_from(exact(lanes.collapsed(higher(one.offset, other.offset))), one, other)
    return select(less(one, other), other, one).within(higher(one.low, other.low), higher(one.high, other.high))


def _truth(is_sure: Truths, is_possible: Truths, value_hash: Integers, test: Test | None) -> Number:
    low, high = lanes.collapsed(is_sure * 1), lanes.collapsed(is_possible * 1)
    if everywhere(low == high):
        return exact(low)
    return Number(0, low, high, choose(low == high, low, value_hash), 1, test=test)


def less(one: Number, other: Number, *, is_integer: bool = True) -> Number:
    if one.symbolic_hash is None and other.symbolic_hash is None:
        return drawn_from(exact(lanes.collapsed((one.offset < other.offset) * 1)), one, other)
    if not is_integer:
        return drawn_from(_truth(False, True, mix("<", one.value_hash, other.value_hash), None), one, other)
    is_sure, is_possible = one.high < other.low, one.low < other.high
    if is_sure is True or is_possible is False:
        return drawn_from(exact(int(is_sure is True)), one, other)
    gap = one if other.constant == 0 else subtract(one, other)
    if gap.symbolic_hash is None:
        return less(gap, exact(0))
    value_hash = mix("<", gap.symbolic_hash, lanes.collapsed(gap.integer // gap.stride))
    return drawn_from(_truth(is_sure, is_possible, value_hash, Test("<", (one, other))), one, other)


def equal(one: Number, other: Number, *, is_integer: bool = True) -> Number:
    if one.symbolic_hash is None and other.symbolic_hash is None:
        return drawn_from(exact(lanes.collapsed((one.offset == other.offset) * 1)), one, other)
    value_hash = mix("==", wrapped(one.value_hash - other.value_hash))
    if not is_integer:
        return drawn_from(_truth(False, True, value_hash, None), one, other)
    if (gap := subtract(one, other)).symbolic_hash is None:
        return equal(gap, exact(0))
    is_sure = (one.low == other.high) & (one.high == other.low)
    is_possible = (one.low <= other.high) & (other.low <= one.high)
    return drawn_from(_truth(is_sure, is_possible, value_hash, Test("==", (one, other))), one, other)


def truth_of(number: Number) -> Number:
    if everywhere(number.low >= 0) and everywhere(number.high <= 1) and not isinstance(number.offset, float):
        return number
    return negation(equal(number, exact(0)))


def negation(truth: Number) -> Number:
    if truth.symbolic_hash is None:
        return drawn_from(exact(1 - truth.offset), truth)
    opposite = Number(0, 1 - truth.high, 1 - truth.low, wrapped(1 - truth.value_hash), 1, test=Test("not", (truth,)))
    return drawn_from(opposite, truth)


def both(one: Number, other: Number) -> Number:
    if one.constant is not None:
        return drawn_from(replace(other), one) if one.constant else one
    value_hash = choose(
        one.low == 1,
        other.value_hash,
        choose(other.low == 1, one.value_hash, mix("and", one.value_hash, other.value_hash)),
    )
    result = _truth(
        (one.low > 0) & (other.low > 0), (one.high > 0) & (other.high > 0), value_hash, Test("and", (one, other))
    )
    return drawn_from(result, one, other)


def implied(truth: Number, holds: bool) -> Iterator[tuple[Number, Lanes, Lanes]]:
    """Yield the bounds that unknown numbers have where a condition holds, or does not."""
    if truth.symbolic_hash is None:
        return
    yield truth, int(holds), int(holds)
    kind, operands = (truth.test.kind, truth.test.operands) if truth.test else ("", ())
    if kind == "not":
        yield from implied(operands[0], not holds)
    elif kind == "and" and holds:
        for operand in operands:
            yield from implied(operand, True)
    elif kind == "<" and holds:
        yield operands[0], -HUGE, operands[1].high - 1
        yield operands[1], operands[0].low + 1, HUGE
    elif kind == "<":
        yield operands[0], operands[1].low, HUGE
        yield operands[1], -HUGE, operands[0].high
    elif kind == "==" and holds:
        yield operands[0], operands[1].low, operands[1].high
        yield operands[1], operands[0].low, operands[0].high


def excluding_sources(truth: Number, holds: bool = True) -> int:
    """Return the sources of those parts of a condition that rule some thread out for sure."""
    kind, operands = (truth.test.kind, truth.test.operands) if truth.test else ("", ())
    if kind == "not":
        return excluding_sources(operands[0], not holds)
    if kind != "and" or not holds:
        return truth.sources
    sources = 0
    for operand in operands:
        if not everywhere(operand.high > 0):
            sources |= excluding_sources(operand)
    return sources


def compared_in(truth: Number) -> Iterator[int]:
    """Yield the sources of each comparison in a condition."""
    if truth.test and truth.test.kind in ("not", "and"):
        for operand in truth.test.operands:
            yield from compared_in(operand)
    elif not truth.is_exact:
        yield truth.sources


def _given(number: Number, truth: Number, holds: bool) -> Number:
    for subject, low, high in () if number.symbolic_hash is None else implied(truth, holds):
        if subject.symbolic_hash is not None and everywhere(subject.symbolic_hash == number.symbolic_hash):
            shift = number.offset - subject.offset
            number = number.within(low + shift, high + shift)
    return number


def select(truth: Number, one: Number, other: Number) -> Number:
    if truth.constant is not None:
        return drawn_from(replace(one if truth.constant else other), truth)
    if truth.symbolic_hash is None and one.symbolic_hash is None and other.symbolic_hash is None:
        return drawn_from(exact(choose(truth.offset, one.offset, other.offset)), truth, one, other)
    one, other = _given(one, truth, True), _given(other, truth, False)
    if_true, if_false = one.value_hash, other.value_hash
    is_true, is_false = truth.low > 0, truth.high == 0
    low = choose(is_true, one.low, choose(is_false, other.low, lower(one.low, other.low)))
    high = choose(is_true, one.high, choose(is_false, other.high, higher(one.high, other.high)))
    undecided = choose(if_true == if_false, if_true, mix("select", truth.value_hash, if_true, if_false))
    chosen = unknown(choose(is_true, if_true, choose(is_false, if_false, undecided)), 0, low=low, high=high)
    chosen.test = Test("select", (truth, one, other))
    chosen.is_confined = other.is_confined and everywhere(high == other.high)  # as Warp wraps a negative index
    if type(one.offset) is int and type(other.offset) is int:
        chosen.stride = math.gcd(one.stride, other.stride, one.offset, other.offset) or 1
    return drawn_from(chosen, truth, one, other)
