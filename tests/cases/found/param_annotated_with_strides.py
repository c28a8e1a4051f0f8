"""A parameter is annotated with the strides of a wide tile, and is given a dense one."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.func
def store_column(strip: wp.tile(dtype=float, shape=(N, 2), strides=(N, 1)), dst: wp.array2d(dtype=float)):
    wp.tile_store(dst, wp.tile_view(strip, offset=(0, 0), shape=(N, 1)))


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    store_column(wp.tile_load(src, shape=(N, 2), storage="shared"), dst)


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros((N, 1), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
