"""The caller takes the rows, so the generic helper makes no view of its own."""

from typing import Any

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.func
def store_row(row: Any, dst: wp.array(dtype=float)):
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array(dtype=float)):
    wide = wp.tile_load(src, shape=(2, 1024), storage="shared")
    narrow = wp.tile_load(src, shape=(2, 4), storage="shared")
    store_row(wide[0], dst)
    store_row(narrow[0], dst)


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros(1024, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
