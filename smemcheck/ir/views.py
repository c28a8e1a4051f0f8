"""This module says how each kind of view maps its parent's shape, strides and offset to its own.

The pointer analysis applies it to constant offsets on all paths, and the interpreter to each thread's on one path.
"""

from typing import Literal, NamedTuple

from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import Layout, TileType, Value, dense_strides


class Misreading(NamedTuple):
    """Warp takes the parent to have other strides, or another rank, than it has."""

    cause: Literal["annotation", "reshape", "rank"]
    assumed: tuple[int, ...]  # the strides, or for "rank" the shape


class View(NamedTuple):
    layout: Layout
    # It starts at the sum of these indices times these strides, in elements from its parent's start.
    offset: tuple[tuple[Value, int], ...]
    extents: tuple[int, ...]  # how far it reaches on each of its parent's axes; empty if it takes the whole parent
    misreading: Misreading | None


def view_of(operation: TileOperation, strides: tuple[int, ...]) -> View | None:
    """`strides` are those that the parent really has. None is for an operation that Warp gave no tiles."""
    declared, result = operation.operands[0].tile, operation.results[0].tile
    if declared is None or result is None:
        return None
    extents: tuple[int, ...] = ()
    if operation.role == "view":
        # An index with no extent takes its axis away, and Warp keeps a slice in range.
        kept = () if operation.sliced_axes else result.shape
        extents = (1,) * (len(declared.shape) - len(kept)) + kept
    offset = tuple(zip(operation.indices, strides, strict=False))
    misreading = _misreading(operation, Layout(declared.shape, strides), declared, result)
    return View(Layout(result.shape, result.strides), offset, extents, misreading)


def _misreading(operation: TileOperation, parent: Layout, declared: TileType, result: TileType) -> Misreading | None:
    """Warp works out a view's strides from its parent's type, which in a helper is the annotation."""
    if operation.role == "reshape":
        return None if parent.is_dense else Misreading("reshape", dense_strides(parent.shape))
    dropped = parent.shape[: max(0, len(parent.shape) - len(result.shape))]
    if operation.role == "broadcast" and any(length > 1 for length in dropped):
        return Misreading("rank", result.shape)
    used = [abs(stride) for length, stride in zip(result.shape, result.strides, strict=True) if length > 1]
    for length, real, assumed in zip(*parent, declared.strides, strict=False):
        is_used = abs(assumed) in used or (operation.sliced_axes and used and assumed == declared.strides[-1])
        if length > 1 and real != assumed and is_used:
            return Misreading("annotation", declared.strides)
    return None
