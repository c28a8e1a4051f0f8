"""A broadcast row is copied to a dense tile before it becomes a solver's matrix."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N)
    matrix = wp.tile_zeros(shape=(N, N), dtype=float)
    wp.tile_assign(matrix, wp.tile_broadcast(row, shape=(N, N)), offset=(0, 0))
    wp.tile_store(dst, wp.tile_lower_solve(matrix, row))


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
