"""A helper returns its tile together with a view of it. The tile is copied out, but the view stays behind."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.func
def load_both_ways(src: wp.array2d(dtype=float)):
    grid = wp.tile_load(src, shape=(N, N), storage="shared")
    return grid, wp.tile_transpose(grid)


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    grid, turned = load_both_ways(src)
    wp.tile_store(dst, grid + turned)


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros((N, N), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
