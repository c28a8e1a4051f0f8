"""One block relaxes one chain of springs. Neighbouring springs share a particle, and their threads race on it."""

import numpy as np
import warp as wp

SPRINGS = 64
REST_LENGTH = 1.0


@wp.kernel(enable_backward=False)
def relax(ends: wp.array(dtype=wp.vec2i), positions: wp.array2d(dtype=float)):
    chain, spring = wp.tid()
    left, right = ends[spring][0], ends[spring][1]
    stretch = positions[chain, right] - positions[chain, left] - REST_LENGTH
    positions[chain, left] = positions[chain, left] + 0.5 * stretch
    positions[chain, right] = positions[chain, right] - 0.5 * stretch


if __name__ == "__main__":
    ends = wp.array([(each, each + 1) for each in range(SPRINGS)], dtype=wp.vec2i)
    positions = wp.array(np.random.default_rng(0).uniform(0.5, 1.5, (4, SPRINGS + 1)).cumsum(axis=1), dtype=float)
    wp.launch_tiled(relax, dim=[4], inputs=[ends, positions], block_dim=SPRINGS)
    print("largest stretch:", np.abs(np.diff(positions.numpy()) - REST_LENGTH).max())
