"""This module has the operations on bits that only native code uses."""

from collections.abc import Callable

import numpy

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.numbers import Number, drawn_from, exact, function_of

_WIDTH = 32


def _counting(count: Callable[[int], int]) -> Callable[[Number], Number]:
    def operate(number: Number) -> Number:
        if not number.is_exact:
            return function_of(count, number, low=0, high=_WIDTH)
        bits = number.integer & (1 << _WIDTH) - 1
        counts = lanes.collapsed(numpy.array([count(each) for each in numpy.ravel(bits).tolist()]))
        return drawn_from(exact(counts), number)

    return operate


popcount = _counting(int.bit_count)
first_set = _counting(lambda bits: (bits & -bits).bit_length())
leading_zeros = _counting(lambda bits: _WIDTH - bits.bit_length())
