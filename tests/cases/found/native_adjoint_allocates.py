"""Only the adjoint snippet of a native function takes a tile from the allocator."""

import warp as wp

BLOCK_DIM = 64
BACKWARD = True
N = 1024

ADJOINT = """
    auto scratch = wp::tile_alloc_empty<float, wp::tile_shape_t<1024>, wp::tile_stride_t<1>, false>();
    scratch = adj_ret;
    adj_x += scratch.data(1023);
"""


@wp.func_native("return x;", adj_snippet=ADJOINT)
def identity(x: float) -> float: ...


@wp.kernel
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    _, lane = wp.tid()
    dst[lane] = identity(src[lane])


def launch(device):
    src = wp.ones(N, dtype=float, device=device, requires_grad=True)
    dst = wp.zeros(N, dtype=float, device=device, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    tape.backward(grads={dst: wp.ones_like(dst)})
    return dst
