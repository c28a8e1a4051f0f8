"""A reversed slice is copied to a dense tile before a helper takes a view of it."""

import warp as wp

BLOCK_DIM = 64
N = 1024


@wp.func
def store_half(row: wp.tile(dtype=float, shape=(N,)), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_view(row, offset=(0,), shape=(512,)))


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N)
    flipped = wp.tile_zeros(shape=N, dtype=float)
    wp.tile_assign(flipped, row[::-1], offset=(0,))
    store_half(flipped, dst)


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
