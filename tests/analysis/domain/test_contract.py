"""The contract in `smemcheck.analysis.domain`, against Python's integers on seeded random expressions."""

import operator
import random
from typing import NamedTuple

import numpy
import pytest

from smemcheck.analysis.domain import arithmetic, lanes, numbers
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path, union
from smemcheck.ir.program import Compute
from smemcheck.ir.values import INT, SCALAR_TYPES, Value

THREADS, INPUTS, LARGEST = 8, 12, 1 << 24
EVERYONE = numpy.ones(THREADS, bool)


class Sample(NamedTuple):
    number: Number
    values: list[list[int]]  # by input and thread
    text: str


def truncated(one, other):
    return abs(one) // abs(other) * (1 if (one < 0) == (other < 0) else -1)


ARITHMETIC = {
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "div": (2, truncated),
    "floordiv": (2, operator.floordiv),
    "mod": (2, lambda one, other: one - truncated(one, other) * other),
    "min": (2, min),
    "max": (2, max),
    "clamp": (3, lambda value, low, high: min(max(value, low), high)),
    "neg": (1, operator.neg),
    "abs": (1, abs),
    "invert": (1, operator.invert),
    "bit_and": (2, operator.and_),
    "bit_or": (2, operator.or_),
    "bit_xor": (2, operator.xor),
    "lshift": (2, lambda one, bits: one << range(12).index(bits)),
    "rshift": (2, lambda one, bits: one >> range(12).index(bits)),
}
CASTS = {"uint8": lambda value: value % 256, "int8": lambda value: (value + 128) % 256 - 128}


def evaluated(opcode, kind):
    def apply(*inputs):
        statement = Compute(opcode, tuple(Value(scalar=INT) for _ in inputs), (Value(scalar=kind),))
        return arithmetic.evaluate(statement, list(inputs), kind)

    return apply


def both(one, other):
    return numbers.both(numbers.truth_of(one), numbers.truth_of(other))


def where(test, one, other):
    return numbers.select(numbers.truth_of(test), one, other)


OPERATIONS = {
    **{name: (count, evaluated(name, INT), concrete) for name, (count, concrete) in ARITHMETIC.items()},
    **{name: (1, evaluated("cast", SCALAR_TYPES[name]), concrete) for name, concrete in CASTS.items()},
    "less": (2, numbers.less, operator.lt),
    "equal": (2, numbers.equal, operator.eq),
    "not": (1, lambda one: numbers.negation(numbers.truth_of(one)), operator.not_),
    "and": (2, both, lambda one, other: bool(one and other)),
    "where": (3, where, lambda test, one, other: one if test else other),
}


def leaves(rng):
    found = [Sample(numbers.exact(numpy.arange(THREADS)), [list(range(THREADS))] * INPUTS, "lane")]
    for value in rng.sample([-4, -3, -1, 0, 1, 2, 3, 4, 6, 7, 8, 16], 4):
        found.append(Sample(numbers.exact(value), [[value] * THREADS] * INPUTS, str(value)))
    for name in "abc":
        low = rng.choice([-20, -1, 0, 0, 1, 5])
        high = low + rng.choice([1, 3, 10, 40])
        bounds = rng.choice([{}, {"low": low}, {"low": low, "high": high}])
        groups = numpy.arange(THREADS) // rng.choice([1, 4, THREADS, THREADS])  # of threads that agree
        draws = [[rng.choice([low, high, rng.randint(low, high)]) for _ in groups] for _ in range(INPUTS)]
        number = numbers.unknown(lanes.collapsed(lanes.mix(ord(name), groups)), 0, **bounds)
        found.append(Sample(number, [[row[each] for each in groups] for row in draws], f"{name}{bounds}"))
    return found


def samples(seed):
    rng = random.Random(seed)
    found = leaves(rng)
    while len(found) < 40:
        name = rng.choice([*OPERATIONS, "add", "sub", "mul", "less"])
        count, abstract, concrete = OPERATIONS[name]
        operands = [rng.choice(found) for _ in range(count)]
        try:
            rows = zip(*(each.values for each in operands), strict=True)
            values = [[int(concrete(*column)) for column in zip(*row, strict=True)] for row in rows]
        except (ZeroDivisionError, ValueError):  # the contract assumes that neither happens
            continue
        if numpy.abs(values).max() < LARGEST:
            with numpy.errstate(all="ignore"):
                number = abstract(*(each.number for each in operands))
            found.append(Sample(number, values, f"{name}({', '.join(each.text for each in operands)})"))
    return found


def hashes(number):
    return numpy.broadcast_to(number.value_hash, THREADS).tolist()


@pytest.fixture(scope="module")
def programs():
    return [samples(seed) for seed in range(300)]


def test_the_programs_are_not_all_trivial(programs):
    found = [each.number for program in programs for each in program[8:]]
    assert sum(each.is_exact for each in found) > 1000
    assert sum(each.stride > 1 for each in found) > 100
    assert sum(not each.is_exact and each.surely_differs(EVERYONE) for each in found) > 50


def test_a_value_lies_within_its_bounds(programs):
    for number, values, text in (each for program in programs for each in program):
        assert ((number.low <= numpy.array(values)) & (numpy.array(values) <= number.high)).all(), text


def test_a_value_is_its_offset_plus_a_multiple_of_its_stride(programs):
    for number, values, text in (each for program in programs for each in program):
        rest = numpy.array(values) - number.offset
        assert not (rest if number.is_exact else rest % number.stride).any(), text


def test_equal_hashes_mean_equal_values(programs):
    for program in programs:
        seen = {}
        for number, values, text in program:
            for thread, value_hash in enumerate(hashes(number)):
                column = [row[thread] for row in values]
                known, other = seen.setdefault(value_hash, (column, text))
                assert column == known, (text, other)


def test_small_operands_do_not_collide():
    one, other = (each.ravel() for each in numpy.mgrid[-8:8, -8:8])
    for name in range(20):
        assert len(set(lanes.mix(name, one, other).tolist())) == len(one)


def test_threads_that_surely_differ_do(programs):
    for number, values, text in (each for program in programs for each in program):
        assert not number.surely_differs(EVERYONE) or all(len(set(row)) > 1 for row in values), text


def test_a_path_keeps_every_thread_that_passes_and_bounds_its_values(programs):
    for seed, program in enumerate(programs):
        rng, path, passes = random.Random(seed), Path(EVERYONE, EVERYONE), numpy.ones((INPUTS, THREADS), bool)
        for test in rng.sample(
            [each for each in program if each.text.startswith(("less", "equal", "and", "not"))] * 3, 3
        ):
            path, passes = path.where(numbers.truth_of(test.number), None), passes & (numpy.array(test.values) != 0)
            if path is None:
                assert not passes.any(), test.text
                break
            assert (path.may | ~passes).all(), test.text
            for number, values, text in program:
                narrowed, values = path.narrowed(number), numpy.array(values)
                assert (~passes | ((narrowed.low <= values) & (values <= narrowed.high))).all(), (test.text, text)


def test_the_two_sides_of_a_branch_keep_every_thread(programs):
    base = Path(EVERYONE, EVERYONE)
    for number, _, text in (each for program in programs[:50] for each in program):
        truth = numbers.truth_of(number)
        sides = [side for each in (truth, numbers.negation(truth)) if (side := base.where(each, None))]
        assert union(base, sides).may.all(), text
