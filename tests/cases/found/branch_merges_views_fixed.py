"""An `if` picks the offset, and one view is taken after it."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    grid = wp.tile_load(src, shape=(N, N))
    column = 0
    if src[0, 0] > 0.0:
        column = 2
    wp.tile_store(dst, wp.tile_view(grid, offset=(0, column), shape=(N, 2)))


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros((N, 2), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
