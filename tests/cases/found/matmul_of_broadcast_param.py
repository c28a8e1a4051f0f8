"""A helper multiplies its annotated parameter. MathDx is built for a dense matrix and is given a broadcast row."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.func
def square(grid: wp.tile(dtype=float, shape=(N, N)), product: wp.tile(dtype=float, shape=(N, N))):
    wp.tile_matmul(grid, grid, product)


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array2d(dtype=float)):
    product = wp.tile_zeros(shape=(N, N), dtype=float, storage="shared")
    row = wp.tile_load(src, shape=N)
    square(wp.tile_broadcast(row, shape=(N, N)), product)
    wp.tile_store(dst, product)


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros((N, N), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
