"""A clamp with a smoothed gradient. Up to Warp 1.15, the tiles of a custom gradient are not counted."""

import warp as wp

THREADS = 64


@wp.func
def clamp(x: float):
    return wp.clamp(x, 0.0, 1.0)


@wp.func_grad(clamp)
def smoothed_gradient(x: float, adj_result: float):
    slopes = wp.tile_arange(0.0, 256.0, 1.0, dtype=float, storage="shared")
    wp.adjoint[x] += slopes[255 - wp.min(255, int(wp.abs(x - 0.5) * 128.0))] / 255.0 * adj_result


@wp.kernel
def clamp_all(values: wp.array(dtype=float), clamped: wp.array(dtype=float)):
    block, lane = wp.tid()
    value = clamp(values[block])
    if lane == 0:
        clamped[block] = value


if __name__ == "__main__":
    values = wp.full(8, 1.25, dtype=float, requires_grad=True)
    clamped = wp.zeros_like(values)
    with wp.Tape() as tape:
        wp.launch_tiled(clamp_all, dim=[8], inputs=[values], outputs=[clamped], block_dim=THREADS)
    tape.backward(grads={clamped: wp.ones_like(clamped)})
    print(values.grad.numpy())
