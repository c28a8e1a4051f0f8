"""wp.tile_sort is given reversed slices, and sorts N elements upward from the last one."""

import warp as wp

BLOCK_DIM = 64
N = 1024


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    keys = wp.tile_load(src, shape=N)
    values = wp.tile_load(src, shape=N)
    wp.tile_sort(keys[::-1], values[::-1])
    wp.tile_store(dst, values)


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
