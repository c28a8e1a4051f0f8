"""step_limit.py, fixed: the limit is computed before the loop."""

import warp as wp

THREADS = 64


@wp.func
def step_limit(level: float):
    limits = wp.tile_arange(0.0, 2048.0, 1.0, dtype=float, storage="shared")
    return limits[int(level)]


@wp.func_replay(step_limit)
def replay_step_limit(level: float):
    return wp.floor(level)


@wp.func_grad(step_limit)
def step_limit_gradient(level: float, adj_limit: float):
    wp.adjoint[level] += adj_limit


@wp.kernel
def count_steps(levels: wp.array(dtype=float), counts: wp.array(dtype=float)):
    block = wp.tid()
    steps = float(0.0)
    limit = step_limit(levels[block])
    while steps < limit:
        steps += 1.0
    counts[block] = steps


if __name__ == "__main__":
    levels = wp.full(8, 5.0, dtype=float, requires_grad=True)
    counts = wp.zeros_like(levels)
    with wp.Tape() as tape:
        wp.launch_tiled(count_steps, dim=[8], inputs=[levels], outputs=[counts], block_dim=THREADS)
    tape.backward(grads={counts: wp.ones_like(counts)})
    print(counts.numpy())
