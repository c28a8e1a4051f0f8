"""This table lists Warp's own defects by release, and the block sizes that a builtin cannot work with at all."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.warp.adapter.releases import Release, spelled
from smemcheck.ir.program import BlockConstraint, TileOperation
from smemcheck.ir.values import TileType
from smemcheck.model.gpus import WARP_SIZE

RADIX_SORT_ABOVE = 2048
WARP_PER_OUTPUT = range(33, 257)  # the axis lengths for which one warp reduces each output


class Defect(NamedTuple):
    builtins: str
    strikes: Callable[[TileOperation, int], bool]  # with this block_dim
    need: str
    effect: str = "gives wrong numbers"
    first: Release = (1, 10)
    fixed_in: Release | None = None


def _shape(operation: TileOperation) -> tuple[int, ...]:
    return next(value.tile.shape for value in operation.arguments.values() if value.tile)


def _sorts_in_partial_warp(operation: TileOperation, block_dim: int) -> bool:
    padded = max(WARP_SIZE, 1 << (math.prod(_shape(operation)) - 1).bit_length())
    return block_dim % WARP_SIZE != 0 and padded > block_dim // WARP_SIZE * WARP_SIZE


def _radix_sorts_with_odd_warps(operation: TileOperation, block_dim: int) -> bool:
    keys = operation.arguments["keys"].tile
    is_radix = keys is not None and keys.itemsize == 4 and math.prod(keys.shape) > RADIX_SORT_ABOVE
    warps = -(-block_dim // WARP_SIZE)
    return is_radix and warps < 16 and 16 % warps != 0


def _reduces_axis_in_partial_warp(operation: TileOperation, block_dim: int) -> bool:
    shape = _shape(operation)
    if operation.role != "axis-reduce" or shape[operation.axis] not in WARP_PER_OUTPUT:
        return False
    outputs = math.prod(shape) // shape[operation.axis]
    return block_dim % WARP_SIZE != 0 and outputs > block_dim // WARP_SIZE


DEFECTS = (
    Defect(
        "tile_fft tile_ifft",
        lambda operation, block_dim: _shape(operation)[-1] % block_dim != 0,
        "a block_dim that divides its size",
    ),
    Defect(
        "tile_matmul tile_cholesky tile_cholesky_inplace tile_lu tile_ldlt tile_cholesky_solve tile_lower_solve "
        "tile_upper_solve tile_cholesky_solve_inplace tile_lower_solve_inplace tile_upper_solve_inplace",
        lambda operation, block_dim: bool(operation.mathdx) and block_dim < WARP_SIZE,
        "at least 32 threads",
        effect="does not build",
    ),
    Defect(
        "tile_from_thread",
        lambda operation, block_dim: (operation.arguments["thread_idx"].constant or 0) >= block_dim,
        "a block_dim above its `thread_idx`",
    ),
    Defect("tile_sort", _sorts_in_partial_warp, "whole warps of 32 threads", fixed_in=(1, 19)),
    Defect("tile_sort", _radix_sorts_with_odd_warps, "1, 2, 4, 8 or 16 warps of 32 threads", fixed_in=(1, 19)),
    Defect("tile_sum tile_reduce", _reduces_axis_in_partial_warp, "whole warps of 32 threads", fixed_in=(1, 19)),
    Defect(
        "tile_bvh_query_next tile_mesh_query_aabb_next bvh_query_next_tiled mesh_query_aabb_next_tiled",
        lambda operation, block_dim: block_dim & (block_dim - 1) != 0,
        "a block_dim that is a power of two",
        effect="misses hits",
        fixed_in=(1, 20),
    ),
    Defect(
        "tile_cholesky_inplace",
        lambda operation, block_dim: not operation.mathdx and block_dim > WARP_SIZE,
        "MathDx, or a single warp",
        effect="lacks a barrier",
        first=(1, 12),
        fixed_in=(1, 18),
    ),
)
# Up to this release, `wp.launch_tiled` with a block_dim of 0 launches nothing.
EMPTY_BLOCK_FIXED_IN = (1, 18)
# The first release in which a builtin has a barrier that it used to lack. The races follow from its steps.
BARRIER_ADDED_IN = {
    "tile_assign": (1, 16),  # between reading a shared source and writing
    "assign": (1, 17),  # in the adjoint of an element's write
    "tile_matmul": (1, 20),  # before it overwrites its result
}
STORE_FOLLOWS_STRIDES_FROM = (1, 13)  # before, a store by vectors takes the rows of a view to be dense
ZERO_BETA_SKIPPED_FROM = (1, 19)  # before, a product without MathDx multiplies `out` by a `beta` of 0
_MIXES_STORAGE_FROM = (1, 14)  # in the rebinding of a tile


def with_defects(operation: TileOperation, release: Release) -> TileOperation:
    constraints = []
    for defect in DEFECTS:
        is_fixed = defect.fixed_in is not None and release >= defect.fixed_in
        if operation.name in defect.builtins.split() and release >= defect.first and not is_fixed:
            fails_at = functools.partial(defect.strikes, operation)
            constraints.append(BlockConstraint(fails_at, defect.need, defect.effect, spelled(defect.fixed_in or ())))
    return replace(
        operation,
        constraints=tuple(constraints),
        compiles=operation.role != "rebind" or _can_rebind(operation.tiles, release),
    )


def _can_rebind(tiles: list[TileType], release: Release) -> bool:
    """Warp's front end lets a run-time loop assign any two tiles of one shape to each other, and C++ does not."""
    old, new = tiles[0], tiles[-1]
    if old.shared != new.shared:
        return release >= _MIXES_STORAGE_FROM
    return not old.shared or (old.strides, old.owner) == (new.strides, new.owner)
