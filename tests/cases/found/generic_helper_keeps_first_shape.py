"""A generic helper is built for a wide tile, and takes a row of that width from a narrow one too."""

from typing import Any

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.func
def store_first_row(grid: Any, dst: wp.array(dtype=float)):
    wp.tile_store(dst, grid[0])


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array(dtype=float)):
    wide = wp.tile_load(src, shape=(2, 1024), storage="shared")
    narrow = wp.tile_load(src, shape=(2, 4), storage="shared")
    store_first_row(wide, dst)
    store_first_row(narrow, dst)


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros(1024, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
