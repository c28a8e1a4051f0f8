"""Factories that take an object, which a grid in pyproject.toml cannot spell."""

import warp as wp
from mujoco_warp._src import smooth, types


def cholesky_kernels():
    for size in (6, 27):
        tiles = types.TileSet(adr=wp.zeros(1, dtype=int), size=size)
        yield smooth._tile_cholesky_factorize_block(tiles), 32
        yield smooth._tile_cholesky_solve_block(tiles), 32
