"""This module defines what a variable can hold during a run, other than a number."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from smemcheck.analysis.domain import numbers
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.numbers import Number
from smemcheck.ir.values import Layout
from smemcheck.model.source import Span


class Bundle(NamedTuple):
    """This is an array, a struct or an array's shape. Its `name`, if known, leads to it from a kernel's parameter."""

    name: str
    number: Number  # stands for it where only its identity counts
    indices: tuple[Number, ...] = ()  # of an array: the leading ones that have been applied


class Range(NamedTuple):
    start: Number
    stop: Number
    step: Number


class Contents:
    """This stands for the elements of one tile, so that a check can remember something of them."""

    own: "tuple[int, Number] | None" = None  # a `Buffer.version`, and each thread's first element as of then


@dataclass(eq=False)
class Buffer:
    """A buffer is one allocation of shared memory."""

    base: int  # its first byte on the allocator's stack
    size: int  # elements
    itemsize: int
    name: str
    span: Span
    contents: Contents
    version: int = 0  # counts the writes
    is_scratch: bool = False
    shape: tuple[int, ...] = ()
    is_variable: bool = False  # a `__shared__` one, whose `base` is made up
    serial: int = field(default_factory=itertools.count().__next__)  # Python gives a freed buffer's `id` to another

    def byte_of(self, elements: Vector) -> Vector:
        addresses: Vector = elements * self.itemsize + self.base
        return addresses

    def overlaps(self, other: "Buffer") -> bool:
        return (
            self.base < other.base + other.size * other.itemsize and other.base < self.base + self.size * self.itemsize
        )


class Shared(NamedTuple):
    """This is a shared tile or view, with the layout that it really has."""

    buffer: Buffer | None  # None where it is not known, or is out of bounds
    start: Number  # elements
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    doubt: str = ""  # why it is not known to lie inside its parent
    made_at: Span | None = None
    is_view: bool = False
    passed_at: tuple[Span, int] | None = None  # the call that first handed it to a helper, and as which argument

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def contents(self) -> Contents | None:
        return self.buffer.contents if self.buffer else None

    def address_of(self, coordinates: Sequence[Number]) -> Number:
        address = self.start
        for coordinate, stride in zip(coordinates, self.strides, strict=False):
            address = numbers.add(address, numbers.scaled(coordinate, stride))
        return address

    @property
    def layout(self) -> Layout:
        return Layout(self.shape, self.strides)

    @property
    def is_dense(self) -> bool:
        return self.layout.is_dense


class Registers(NamedTuple):
    shape: tuple[int, ...]
    contents: Contents
    is_filled: bool = False  # its elements may well be all alike

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Stack:
    items: Buffer
    count: Buffer
    held: int = 0  # at least
    may_be_drained: bool = True  # nothing has been pushed since it was made, cleared or popped


class Several(NamedTuple):
    items: "Sequence[AbstractValue]"


class Fields(NamedTuple):
    """This is a thread's own struct or vector."""

    rest: Number  # stands for all that is not `known`
    known: Mapping[str, Number]  # by `part_key`


Tile = Shared | Registers
AbstractValue = Number | Bundle | Fields | Range | Shared | Registers | Stack | Several
_COMPONENTS = {"x": "0", "y": "1", "z": "2", "w": "3"}


def part_key(name: str) -> str:
    """Return one key for both `v.x` and `v[0]`."""
    return _COMPONENTS.get(name, name)
