"""Scale rows by weights that a helper returns. Up to Warp 1.19, broadcasting them outgrows the request."""

import warp as wp

ROWS = 4
WIDTH = 512
THREADS = 64


@wp.func
def squared(gains: wp.array(dtype=float)):
    gain = wp.tile_load(gains, shape=WIDTH)
    return wp.tile_map(wp.mul, gain, gain)


@wp.kernel(enable_backward=False)
def weigh_rows(gains: wp.array(dtype=float), rows: wp.array2d(dtype=float)):
    first = wp.tid() * ROWS
    weights = wp.tile_broadcast(squared(gains), shape=(ROWS, WIDTH))
    block = wp.tile_load(rows, shape=(ROWS, WIDTH), offset=(first, 0))
    wp.tile_store(rows, wp.tile_map(wp.mul, block, weights), offset=(first, 0))


if __name__ == "__main__":
    gains, rows = wp.full(WIDTH, 3.0, dtype=float), wp.ones((8 * ROWS, WIDTH), dtype=float)
    wp.launch_tiled(weigh_rows, dim=[8], inputs=[gains, rows], block_dim=THREADS)
    print(rows.numpy()[0, :4])
