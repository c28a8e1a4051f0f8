"""native_reverse.py, fixed: the kernel owns the scratch and passes it in."""

import warp as wp

THREADS = 256

MIRROR = """
    scratch.data(lane) = value;
    WP_TILE_SYNC();
    float mirrored = scratch.data(255 - lane);
    WP_TILE_SYNC();
    return mirrored;
"""


@wp.func_native(MIRROR)
def mirror(value: float, lane: int, scratch: wp.tile(dtype=float, shape=(THREADS,), storage="shared")) -> float: ...


@wp.kernel(enable_backward=False)
def reverse_rows(rows: wp.array2d(dtype=float)):
    row, lane = wp.tid()
    scratch = wp.tile_zeros(shape=THREADS, dtype=float, storage="shared")
    rows[row, lane] = mirror(rows[row, lane], lane, scratch)


if __name__ == "__main__":
    rows = wp.array([list(range(THREADS))] * 8, dtype=float)
    wp.launch_tiled(reverse_rows, dim=[8], inputs=[rows], block_dim=THREADS)
    print(rows.numpy()[0, :4])
