"""A helper returns its tile, and the caller takes the view."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.func
def load(src: wp.array2d(dtype=float)):
    return wp.tile_load(src, shape=(N, N), storage="shared")


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    grid = load(src)
    wp.tile_store(dst, grid + wp.tile_transpose(grid))


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros((N, N), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
