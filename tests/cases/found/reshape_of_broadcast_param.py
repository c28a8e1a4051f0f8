"""A helper reshapes its annotated parameter, which hides from Warp that the argument is a broadcast view."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.func
def flatten(grid: wp.tile(dtype=float, shape=(N, N)), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_reshape(grid, shape=(4096,)))


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    flatten(wp.tile_broadcast(wp.tile_load(src, shape=N), shape=(N, N)), dst)


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N * N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
