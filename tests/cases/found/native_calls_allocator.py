"""A native snippet asks Warp's allocator for bytes, not for a tile."""

import warp as wp

BLOCK_DIM = 64
N = 1024

SNIPPET = """
    volatile float* scratch = (float*)wp::tile_shared_storage_t::alloc(4096);
    scratch[1023] = x;
    float last = scratch[1023];
    wp::tile_shared_storage_t::alloc(-4096);
    return last;
"""


@wp.func_native(SNIPPET)
def round_trip(x: float) -> float: ...


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N, storage="shared")
    wp.tile_store(dst, row * round_trip(src[0]))


def launch(device):
    src = wp.ones(N, dtype=float, device=device)
    dst = wp.zeros(N, dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    return dst
