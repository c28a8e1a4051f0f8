"""A dynamic loop updates a shared tile with wp.tile_assign."""

import warp as wp

BLOCK_DIM = 64
BACKWARD = True
N = 64


@wp.kernel
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    power = wp.tile_load(src, shape=(8, 8))
    for _ in range(int(src[0, 0])):
        wp.tile_assign(power, wp.tile_matmul(power, power), offset=(0, 0))
    wp.tile_store(dst, power)


def launch(device):
    src = wp.ones((N, N), dtype=float, device=device)  # its gradient would need the powers that the loop overwrites
    dst = wp.zeros((N, N), dtype=float, device=device, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch_tiled(kernel, dim=[1], inputs=[src], outputs=[dst], block_dim=BLOCK_DIM, device=device)
    tape.backward(grads={dst: wp.ones_like(dst)})
    return dst
