"""wp.grad differentiates by a shared tile, whose gradient buffer a forward pass never allocates."""

import warp as wp

BLOCK_DIM = 64
N = 1024


@wp.func
def fourth(row: wp.tile(dtype=float, shape=(N,))):
    return row[3]


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N, storage="shared")
    wp.tile_store(dst, wp.grad(fourth)(row))


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
