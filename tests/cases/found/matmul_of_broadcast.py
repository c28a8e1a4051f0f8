"""The kernel itself multiplies a broadcast row, so Warp can see its strides."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array2d(dtype=float)):
    product = wp.tile_zeros(shape=(N, N), dtype=float, storage="shared")
    grid = wp.tile_broadcast(wp.tile_load(src, shape=N), shape=(N, N))
    wp.tile_matmul(grid, grid, product)
    wp.tile_store(dst, product)


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros((N, N), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
