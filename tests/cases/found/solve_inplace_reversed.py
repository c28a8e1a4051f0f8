"""An in-place solve is given reversed rows. MathDx writes a dense block that starts at the last of them."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    matrix = wp.tile_load(src, shape=(N, N))
    sides = wp.tile_load(src, shape=(N, N))
    wp.tile_lower_solve_inplace(matrix, sides[::-1, :])
    wp.tile_store(dst, sides)


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros((N, N), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
