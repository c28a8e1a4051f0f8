"""One view has two faults: it passes the end of its tile, and it outlives that tile's frame."""

import warp as wp

BLOCK_DIM = 64
N = 1024


@wp.func
def tail(row: wp.tile(dtype=float, shape=(8,))):
    return wp.tile_view(row, offset=(4,), shape=(40,))


@wp.func
def load_tail(src: wp.array(dtype=float)):
    return tail(wp.tile_load(src, shape=8, storage="shared"))


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, load_tail(src))


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
