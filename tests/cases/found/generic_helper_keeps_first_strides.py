"""A generic helper is built for a narrow view, and reused with that view's strides for a dense tile."""

from typing import Any

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.func
def store_column(strip: Any, dst: wp.array2d(dtype=float)):
    wp.tile_store(dst, wp.tile_view(strip, offset=(0, 0), shape=(N, 1)))


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    grid = wp.tile_load(src, shape=(N, N))
    dense = wp.tile_load(src, shape=(N, 2), storage="shared")
    store_column(wp.tile_view(grid, offset=(0, 0), shape=(N, 2)), dst)
    store_column(dense, dst)


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros((N, 1), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
