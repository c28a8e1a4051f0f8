"""The kernel owns a native snippet's scratch tile and passes it in."""

import warp as wp

BLOCK_DIM = 64
N = 1024

SNIPPET = """
    scratch = x;
    float last = scratch.data(1023);
    WP_TILE_SYNC();
    return last;
"""


@wp.func_native(SNIPPET)
def round_trip(x: float, scratch: wp.tile(dtype=float, shape=(N,), storage="shared")) -> float: ...


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N, storage="shared")
    scratch = wp.tile_zeros(shape=N, dtype=float, storage="shared")
    wp.tile_store(dst, row * round_trip(src[0], scratch))


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
