"""wp.tile_assign writes a tile that fits at offset 0, but not at the constant offset it is given."""

import warp as wp

BLOCK_DIM = 64
N = 1024


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    patch = wp.tile_load(src, shape=N)
    row = wp.tile_zeros(shape=N, dtype=float)
    wp.tile_assign(row, patch, offset=(512,))
    wp.tile_store(dst, row)


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
