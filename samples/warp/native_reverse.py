"""Reverse a value across a block. The native snippet takes scratch that Warp does not know of."""

import warp as wp

THREADS = 256

MIRROR = """
    auto scratch = wp::tile_alloc_empty<float, wp::tile_shape_t<256>, wp::tile_stride_t<1>, false>();
    scratch.data(lane) = value;
    WP_TILE_SYNC();
    float mirrored = scratch.data(255 - lane);
    WP_TILE_SYNC();
    return mirrored;
"""


@wp.func_native(MIRROR)
def mirror(value: float, lane: int) -> float: ...


@wp.kernel(enable_backward=False)
def reverse_rows(rows: wp.array2d(dtype=float)):
    row, lane = wp.tid()
    rows[row, lane] = mirror(rows[row, lane], lane)


if __name__ == "__main__":
    rows = wp.array([list(range(THREADS))] * 8, dtype=float)
    wp.launch_tiled(reverse_rows, dim=[8], inputs=[rows], block_dim=THREADS)
    print(rows.numpy()[0, :4])
