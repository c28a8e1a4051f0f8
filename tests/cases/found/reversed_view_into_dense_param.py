"""A helper takes a view of its annotated parameter, and walks forward from the start of a reversed slice."""

import warp as wp

BLOCK_DIM = 64
N = 1024


@wp.func
def store_half(row: wp.tile(dtype=float, shape=(N,)), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_view(row, offset=(0,), shape=(512,)))


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N)
    store_half(row[::-1], dst)


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
