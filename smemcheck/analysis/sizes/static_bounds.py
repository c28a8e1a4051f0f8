"""These formulas bound the static shared memory of Warp's builtins. They only decide whether a compile is needed."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from smemcheck.ir.builtin import StaticKind
from smemcheck.ir.program import Operation
from smemcheck.ir.values import Value

QUERY_STACK = 32 * 4  # bytes a thread
_PADDING = 32

# By what C++ instantiates: operations with one key share their static variables. None is no bound.
StaticBounds = dict[object, int | None]


class _Use(NamedTuple):
    """This is a builtin's call in one pass."""

    operation: Operation
    block_dim: int
    adjoint: bool

    @property
    def largest(self) -> int:
        return max((tile.dense_bytes for tile in self.operation.tiles), default=0)

    @property
    def item(self) -> int:
        return max((tile.itemsize for tile in self.operation.tiles), default=0)

    @property
    def warps(self) -> int:
        return -(-self.block_dim // 32)

    @property
    def instance(self) -> tuple[object, ...]:
        return self.operation.name, *tile_types([*self.operation.operands, *self.operation.results])


def tile_types(values: Sequence[Value]) -> tuple[object, ...]:
    """Return what tells one instantiation of a C++ template from another."""
    tiles = [value.tile for value in values if value.tile]
    return tuple((tile.dtype, tile.shape, tile.strides, tile.shared, tile.owner) for tile in tiles)


def _reduction(use: _Use) -> StaticBounds:
    partials = (use.warps + 2) * (use.item + 4)
    result = sum(value.tile.dense_bytes for value in use.operation.results if value.tile)
    # Each combining function instantiates the reduction anew, so these never share a key.
    return {use.operation: (2 * partials if use.adjoint else partials) + result + _PADDING}


def _solver(use: _Use) -> StaticBounds:
    size = 4 * use.item + _PADDING
    if use.adjoint:  # two matrices, and two ints for each row
        size += 2 * use.largest + 8 * math.isqrt(use.largest)
    return {(use.instance, use.operation.span): size}  # each `fill_mode` is an instantiation of its own


def _sort(use: _Use) -> StaticBounds:
    copies = 3 * sum(tile.dense_bytes for tile in use.operation.tiles)  # one as it is, and one padded to a power of two
    return {use.instance: copies + 64 * (use.warps + 3) + _PADDING}


def _broadcast(use: _Use) -> StaticBounds:
    return {use.instance: use.item + _PADDING}


def _extract(use: _Use) -> StaticBounds:
    """A helper's parameter can be bound to a register tile, whatever its own type says."""
    in_registers = any(value.tile and (value.by_reference or not value.tile.shared) for value in use.operation.operands)
    return _broadcast(use) if in_registers else {}


_FORMULAS: dict[StaticKind, Callable[[_Use], StaticBounds]] = {
    "none": lambda use: {},
    "unknown": lambda use: {use.instance: None},
    "query": lambda use: {use.operation.name: QUERY_STACK * use.block_dim + 16},
    "tiled-query": lambda use: {use.operation.name: 64 * QUERY_STACK + 20 * use.block_dim + 256},
    "reduction": _reduction,
    "reduction-in-adjoint": lambda use: _reduction(use) if use.adjoint else {},
    "solver": _solver,
    "scan": lambda use: {use.instance: use.largest + 33 * use.item + _PADDING},
    "sort": _sort,
    "print": lambda use: {use.instance: use.largest + _PADDING} if use.operation.tiles else {},
    "extract": _extract,
    "broadcast": _broadcast,
}


def of(operation: Operation, block_dim: int, adjoint: bool) -> StaticBounds:
    return _FORMULAS[operation.static](_Use(operation, block_dim, adjoint))
