"""What a variable can hold during a run, other than a number."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from smemcheck.analysis.domain.lanes import Lanes
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.written import Written
from smemcheck.ir.values import dense_strides
from smemcheck.model.source import Span
from smemcheck.model.threads import DivergentBarrier


class Bundle(NamedTuple):
    """An array, a struct or an array's shape. Its `name` leads to it from a kernel's parameter, if that is known."""

    name: str
    number: Number  # stands for it where only its identity counts
    indices: tuple[Number, ...] = ()  # of an array: the leading ones that have been applied


class Range(NamedTuple):
    start: Number
    stop: Number
    step: Number


@dataclass(eq=False)
class Contents:
    """What became of the elements that threads which are absent would have made."""

    lost: DivergentBarrier | None = None  # they are missing, which is a fault once one of them is used
    present: Lanes = None  # with `lost`, the threads that made theirs
    is_spare: bool = False  # they mean nothing: the absent threads had no value to give


@dataclass(eq=False)
class Buffer:
    """One allocation of shared memory."""

    base: int  # its first byte on the allocator's stack
    size: int  # elements
    itemsize: int
    name: str
    span: Span
    contents: Contents
    written: Written | None = None  # None where all of it is
    version: int = 0  # counts the writes
    is_scratch: bool = False
    shape: tuple[int, ...] = ()


class Shared(NamedTuple):
    """A shared tile or view, with the layout that it really has."""

    buffer: Buffer | None  # None where it is not known, or was reported as leaving its allocation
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

    def has_strides(self, strides: tuple[int, ...]) -> bool:
        """An axis of length 1 is never stepped along."""
        return all(
            length == 1 or own == other for length, own, other in zip(self.shape, self.strides, strides, strict=False)
        )

    @property
    def is_dense(self) -> bool:
        return self.has_strides(dense_strides(self.shape))


class Registers(NamedTuple):
    shape: tuple[int, ...]
    contents: Contents
    is_filled: bool = False  # its elements may well be all alike

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Stack:
    capacity: int
    span: Span
    held: int = 0  # at least


class Several(NamedTuple):
    """A tuple."""

    items: "Sequence[AbstractValue]"


class Fields(NamedTuple):
    """A thread's own struct or vector."""

    rest: Number  # stands for all that is not `known`
    known: Mapping[str, Number]  # by `part_key`


AbstractValue = Number | Bundle | Fields | Range | Shared | Registers | Stack | Several
_COMPONENTS = {"x": "0", "y": "1", "z": "2", "w": "3"}


def part_key(name: str) -> str:
    """One for both `v.x` and `v[0]`."""
    return _COMPONENTS.get(name, name)
