"""A corner view is copied to a dense tile before wp.tile_diag_add."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    grid = wp.tile_load(src, shape=(N, N))
    ones = wp.tile_ones(shape=8, dtype=float)
    corner = wp.tile_zeros(shape=(8, 8), dtype=float)
    wp.tile_assign(corner, wp.tile_view(grid, offset=(0, 0), shape=(8, 8)), offset=(0, 0))
    wp.tile_store(dst, wp.tile_diag_add(corner, ones))


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros((8, 8), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
