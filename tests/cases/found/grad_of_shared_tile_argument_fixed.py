"""wp.grad differentiates by the element that is used, not by the shared tile that holds it."""

import warp as wp

BLOCK_DIM = 64
N = 1024


@wp.func
def square(x: float):
    return x * x


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N, storage="shared")
    dst[3] = wp.grad(square)(row[3])


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
