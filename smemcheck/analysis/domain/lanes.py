"""A quantity for each thread of a block is one Python number where all agree, and else a NumPy vector."""

import itertools
import struct
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy
from numpy import ndarray

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Vector = numpy.ndarray[Any, numpy.dtype[Any]]
Lanes = int | float | Vector
Integers = int | Vector  # hashes are these
Truths = bool | Vector
_Scalar = TypeVar("_Scalar", bound=float)

_MULTIPLIER = 0x2545F4914F6CDD1D
_HALF, _WHOLE = 1 << 63, (1 << 64) - 1
_LOW_BITS = _WHOLE >> 29
# NumPy would convert Python's own integers anew on each use.
_VECTOR_MULTIPLIER, _VECTOR_SHIFT, _VECTOR_LOW_BITS = map(numpy.array, (_MULTIPLIER, 29, _LOW_BITS))
_serials = itertools.count()


def is_vector(lanes: object) -> "TypeIs[Vector]":
    """What runs on every step spells this test out, since a large kernel would call it millions of times."""
    return type(lanes) is ndarray


def lower(one: Lanes, other: Lanes) -> Lanes:
    if type(one) is ndarray or type(other) is ndarray:
        return numpy.minimum(one, other)
    return one if one <= other else other


def higher(one: Lanes, other: Lanes) -> Lanes:
    if type(one) is ndarray or type(other) is ndarray:
        return numpy.maximum(one, other)
    return one if one >= other else other


def magnitude(lanes: Lanes) -> Lanes:
    return numpy.abs(lanes) if is_vector(lanes) else abs(lanes)


def choose(condition: Lanes, one: _Scalar | Vector, other: _Scalar | Vector) -> _Scalar | Vector:
    if type(condition) is ndarray:
        return numpy.where(condition, one, other)
    return one if condition else other


def everywhere(truth: Truths, mask: Vector | None = None) -> bool:
    if type(truth) is not ndarray:
        return bool(truth)
    return 0 not in (truth if mask is None else truth[mask]).tobytes()  # many times quicker than `all` on so few


def anywhere(truth: Vector) -> bool:
    return 1 in truth.tobytes()


def is_uniform(lanes: Lanes | None, mask: Vector | None = None) -> bool:
    if type(lanes) is not ndarray:
        return True
    chosen = lanes if mask is None else lanes[mask]
    return 1 not in (chosen[1:] != chosen[:-1]).tobytes()


def is_uniform_in_groups(lanes: Lanes, groups: Integers, mask: Vector) -> bool:
    """Say whether, among the threads of the mask, those of one group agree."""
    if not is_vector(lanes) or not is_vector(groups):
        return is_uniform(lanes, mask)
    order = numpy.argsort(groups[mask], kind="stable")
    values, keys = lanes[mask][order], groups[mask][order]
    return bool(((values[1:] == values[:-1]) | (keys[1:] != keys[:-1])).all())


def collapsed(lanes: _Scalar | Vector) -> _Scalar | Vector:
    """Give a vector whose threads all agree as one number."""
    return lanes.item(0) if type(lanes) is ndarray and is_uniform(lanes) else lanes


def at(lanes: Lanes, thread: int) -> float:
    return cast(float, lanes[thread].item()) if is_vector(lanes) else lanes


def least(lanes: Lanes) -> float:
    return cast(float, lanes.min().item()) if is_vector(lanes) else lanes


def most(lanes: Lanes) -> float:
    return cast(float, lanes.max().item()) if is_vector(lanes) else lanes


def spread(lanes: Lanes, threads: Vector) -> Vector:
    return lanes[threads] if is_vector(lanes) else numpy.full(len(threads), lanes)


def wrapped(lanes: Integers) -> Integers:
    """Cut it to 64 bits, which NumPy does by itself."""
    return lanes if type(lanes) is ndarray else ((lanes + _HALF) & _WHOLE) - _HALF


def bits_of(lanes: Lanes) -> Integers:
    if is_vector(lanes):
        return lanes.view(numpy.int64) if lanes.dtype.kind == "f" else lanes
    return struct.unpack("q", struct.pack("d", lanes))[0] if isinstance(lanes, float) else lanes


def mix(name: object, *hashes: Integers) -> Integers:
    """Return a hash for each thread. Threads that agree on all `hashes` agree on it, and others all but never do."""
    mixed: Any = hash((name,))  # an integer is its own hash, and could cancel the first of the others
    for value_hash in hashes:
        mixed = mixed ^ value_hash
        if type(mixed) is ndarray:
            mixed *= _VECTOR_MULTIPLIER
            mixed ^= mixed >> _VECTOR_SHIFT & _VECTOR_LOW_BITS  # with the sign bit, x and ~x would give the same
        else:
            mixed = mixed * _MULTIPLIER & _WHOLE
            mixed ^= mixed >> 29
            mixed -= mixed >> 63 << 64
    return mixed  # type: ignore[no-any-return]


def fresh(*hashes: Integers) -> Integers:
    """Return a hash as `mix` does, that equals nothing which was made before."""
    return mix("fresh", next(_serials), *hashes)


def key_of(lanes: Integers) -> int:
    return hash(lanes.tobytes()) if type(lanes) is ndarray else int(lanes)
