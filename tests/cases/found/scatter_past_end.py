"""wp.tile_scatter_add is given a constant index beyond the tile."""

import warp as wp

BLOCK_DIM = 64
N = 1024


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N)
    wp.tile_scatter_add(row, 2000, 1.0, True)
    wp.tile_store(dst, row)


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
