"""A blocked matrix product. Its unrolled loop reserves three tiles an iteration, more than any GPU has."""

import warp as wp

TILE = 64
STEPS = 8
THREADS = 128


@wp.kernel(enable_backward=False)
def blocked_matmul(a: wp.array2d(dtype=float), b: wp.array2d(dtype=float), c: wp.array2d(dtype=float)):
    i, j = wp.tid()
    total = wp.tile_zeros(shape=(TILE, TILE), dtype=float)
    for k in range(STEPS):
        left = wp.tile_load(a, shape=(TILE, TILE), offset=(i * TILE, k * TILE))
        right = wp.tile_load(b, shape=(TILE, TILE), offset=(k * TILE, j * TILE))
        total += wp.tile_matmul(left, right)
    wp.tile_store(c, total, offset=(i * TILE, j * TILE))


if __name__ == "__main__":
    a, b = wp.ones((TILE, STEPS * TILE), dtype=float), wp.ones((STEPS * TILE, TILE), dtype=float)
    c = wp.zeros((TILE, TILE), dtype=float)
    wp.launch_tiled(blocked_matmul, dim=[1, 1], inputs=[a, b, c], block_dim=THREADS)
    print(c.numpy()[0, :4])
