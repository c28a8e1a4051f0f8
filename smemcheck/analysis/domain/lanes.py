"""A quantity for each thread of a block: one Python number where all agree, else a NumPy vector."""

import itertools
import struct
from typing import Any

import numpy

Lanes = Any  # int, float or numpy.ndarray; telling them apart at each use would double the code
Mask = Any  # a vector of booleans

_MULTIPLIER = 0x2545F4914F6CDD1D
_HALF, _WHOLE = 1 << 63, (1 << 64) - 1
_serials = itertools.count()


def is_vector(lanes: Lanes) -> bool:
    return type(lanes) is numpy.ndarray


def lower(one: Lanes, other: Lanes) -> Lanes:
    return numpy.minimum(one, other) if is_vector(one) or is_vector(other) else min(one, other)


def higher(one: Lanes, other: Lanes) -> Lanes:
    return numpy.maximum(one, other) if is_vector(one) or is_vector(other) else max(one, other)


def choose(condition: Lanes, one: Lanes, other: Lanes) -> Lanes:
    if is_vector(condition):
        return numpy.where(condition, one, other)
    return one if condition else other


def everywhere(truth: Lanes, mask: Mask = None) -> bool:
    if not is_vector(truth):
        return bool(truth)
    return bool(truth.all() if mask is None else truth[mask].all())


def is_uniform(lanes: Lanes, mask: Mask = None) -> bool:
    if not is_vector(lanes):
        return True
    chosen = lanes if mask is None else lanes[mask]
    return not chosen.size or bool((chosen == chosen[0]).all())


def collapsed(lanes: Lanes) -> Lanes:
    return lanes[0].item() if is_vector(lanes) and is_uniform(lanes) else lanes


def at(lanes: Lanes, threads: Any) -> Any:
    """For one thread, or for a vector of them."""
    if is_vector(lanes):
        return lanes[threads]
    return numpy.full(len(threads), lanes) if is_vector(threads) else lanes


def wrapped(lanes: Lanes) -> Lanes:
    """As 64-bit arithmetic leaves it, which NumPy does by itself."""
    return lanes if is_vector(lanes) else ((lanes + _HALF) & _WHOLE) - _HALF


def bits_of(lanes: Lanes) -> Lanes:
    if is_vector(lanes):
        return lanes.view(numpy.int64) if lanes.dtype.kind == "f" else lanes
    return struct.unpack("q", struct.pack("d", lanes))[0] if isinstance(lanes, float) else lanes


def mix(name: object, *marks: Lanes) -> Lanes:
    """A hash for each thread. Threads that agree on all `marks` agree on it, and others all but never do."""
    mixed = hash(name)
    for value_hash in marks:
        mixed = wrapped((mixed ^ value_hash) * _MULTIPLIER)
        mixed = mixed ^ (mixed >> 29)
    return mixed


def fresh(*marks: Lanes) -> Lanes:
    """As `mix`, and equal to nothing that was made before."""
    return mix("fresh", next(_serials), *marks)


def key_of(lanes: Lanes) -> int:
    return hash(lanes.tobytes()) if is_vector(lanes) else int(lanes)
