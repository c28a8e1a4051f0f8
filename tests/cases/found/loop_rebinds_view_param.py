"""A helper assigns to its view parameter in a dynamic loop, which points the caller's view at the helper's tile."""

from typing import Any

import warp as wp

BLOCK_DIM = 64
N = 1024


@wp.func
def advance(head: Any, src: wp.array(dtype=float)):
    own = wp.tile_load(src, shape=N)
    for _ in range(int(src[0])):
        head = wp.tile_view(own, offset=(0,), shape=(8,))


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N)
    head = wp.tile_view(row, offset=(0,), shape=(8,))
    advance(head, src)
    wp.tile_store(dst, head)


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
