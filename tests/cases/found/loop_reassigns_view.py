"""A view is used and then reassigned in a dynamic loop. The adjoint of that assignment sets it to null."""

import warp as wp

BLOCK_DIM = 64
BACKWARD = True
N = 64


@wp.kernel
def kernel(src: wp.array2d(dtype=float), dst: wp.array(dtype=float)):
    grid = wp.tile_load(src, shape=(N, N))
    row = grid[0]
    for i in range(int(src[0, 0])):
        wp.tile_store(dst, row)
        row = grid[i]


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device, requires_grad=True)
    dst = wp.zeros(N, dtype=float, device=device, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    tape.backward(grads={dst: wp.ones_like(dst)})
    return dst
