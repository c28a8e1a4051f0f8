"""A name holds one of two narrow views after an `if`, and the merged tile keeps their strides."""

import warp as wp

BLOCK_DIM = 64
N = 64


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    grid = wp.tile_load(src, shape=(N, N))
    strip = wp.tile_view(grid, offset=(0, 0), shape=(N, 2))
    if src[0, 0] > 0.0:
        strip = wp.tile_view(grid, offset=(0, 2), shape=(N, 2))
    wp.tile_store(dst, strip)


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)
    dst = wp.zeros((N, 2), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
