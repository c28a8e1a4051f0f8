"""This module defines the IR's values and their types."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from smemcheck.model.source import Span

ALIGNMENT = 16
STACK_COUNTER = 4  # the bytes in which a tile stack keeps its count


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def dense_strides(shape: tuple[int, ...], column_major: bool = False) -> tuple[int, ...]:
    if column_major:
        return dense_strides(shape[::-1])[::-1]
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements

    @property
    def extent(self) -> tuple[int, int]:
        """These are the lowest element that it addresses and one past the highest, counted from its first."""
        if 0 in self.shape:
            return 0, 0
        steps = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=False)]
        return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps) + 1

    def has_strides(self, strides: tuple[int, ...]) -> bool:
        """An axis of length 1 is never stepped along."""
        return all(length == 1 or own == other for length, own, other in zip(*self, strides, strict=False))

    @property
    def is_dense(self) -> bool:
        return self.has_strides(dense_strides(self.shape))


class ScalarType(NamedTuple):
    kind: Literal["bool", "integer", "float"]
    bits: int = 32
    is_signed: bool = True


BOOL, INT, FLOAT = ScalarType("bool", 1, False), ScalarType("integer"), ScalarType("float")
SCALAR_TYPES = {"bool": BOOL, "int": INT, "float": FLOAT}
SCALAR_TYPES |= {f"float{bits}": ScalarType("float", bits) for bits in (16, 32, 64)}
SCALAR_TYPES |= {f"int{bits}": ScalarType("integer", bits) for bits in (8, 16, 32, 64)}
SCALAR_TYPES |= {f"uint{bits}": ScalarType("integer", bits, False) for bits in (8, 16, 32, 64)}


class Promoter(NamedTuple):
    """This is the operation that moved a tile from registers to shared memory."""

    operation: str
    span: Span
    finished: int  # as `Function.finished`, of the function that holds the operation


class TileType(Struct, frozen=True, eq=False):
    """This is a tile's type after every promotion. Variables that share one in Warp share it here."""

    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    shared: bool
    owner: bool
    column_major: bool = False  # all that MathDx's solvers are told of its layout
    promoted_by: Promoter | None = None

    @property
    def dense_bytes(self) -> int:
        return math.prod(self.shape) * self.itemsize


class ElementLayout(NamedTuple):
    size: int
    parts: Mapping[str, range]  # the bytes of each field, or of each component by its index


class Value(Struct, frozen=True, eq=False):
    """A value is a constant, or a variable of the emitted C++. Its function knows which statement defines it."""

    name: str = ""
    scalar: ScalarType | None = None
    constant: int | float | None = None
    tile: TileType | None = None
    stack: TileType | None = None  # a tile stack, as a tile of its capacity
    array_rank: int = 0
    element: ElementLayout | None = None  # of an array that wraps an address
    vector_length: int = 0
    size: int = 0  # the bytes of a number, a vector or a matrix
    unrolled_loops: tuple[int, ...] = ()  # those on whose iterations this constant is another
    function: str = ""  # the name of one that is passed, as to `tile_map`
    by_reference: bool = False  # a parameter through which the caller's own variable is reached

    @property
    def is_integral(self) -> bool:
        return self.scalar is not None and self.scalar.kind != "float"

    @property
    def owns_shared(self) -> bool:
        return self.tile is not None and self.tile.shared and self.tile.owner

    @property
    def is_view(self) -> bool:
        return self.tile is not None and self.tile.shared and not self.tile.owner

    @property
    def allocated(self) -> int:
        """Return the bytes that it takes from the allocator."""
        if self.stack is not None:
            return aligned(self.stack.dense_bytes) + aligned(STACK_COUNTER)
        return aligned(self.tile.dense_bytes) if self.tile is not None and self.owns_shared else 0
