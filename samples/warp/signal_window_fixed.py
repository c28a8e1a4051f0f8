"""signal_window.py, fixed: the helper returns a copy."""

import warp as wp

SAMPLES = 512
HEAD = 16
THREADS = 64


@wp.func
def centred_head(signal: wp.array(dtype=float)):
    samples = wp.tile_load(signal, shape=SAMPLES)
    mean = wp.tile_sum(samples) * (1.0 / float(SAMPLES))
    centred = samples - wp.tile_broadcast(mean, shape=(SAMPLES,))
    result = wp.tile_zeros(shape=(HEAD,), dtype=wp.float32, storage="shared")
    wp.tile_assign(result, wp.tile_view(centred, offset=(0,), shape=(HEAD,)), offset=(0,))
    return result


@wp.kernel(enable_backward=False)
def head_difference(left: wp.array(dtype=float), right: wp.array(dtype=float), difference: wp.array(dtype=float)):
    wp.tile_store(difference, centred_head(left) - centred_head(right))


if __name__ == "__main__":
    left, right = wp.array(list(range(SAMPLES)), dtype=float), wp.ones(SAMPLES, dtype=float)
    difference = wp.zeros(HEAD, dtype=float)
    wp.launch_tiled(head_difference, dim=[1], inputs=[left, right, difference], block_dim=THREADS)
    print(difference.numpy())
