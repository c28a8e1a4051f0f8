"""shared_bias.py, fixed: the helper gets a dense copy."""

import warp as wp

BATCH = 16
FEATURES = 32
THREADS = 64


@wp.func
def store_columns(block: wp.tile(dtype=float, shape=(BATCH, FEATURES), storage="shared"), out: wp.array2d(dtype=float)):
    wp.tile_store(out, wp.tile_transpose(block))


@wp.kernel(enable_backward=False)
def fill_with_bias(bias: wp.array(dtype=float), out: wp.array2d(dtype=float)):
    spread = wp.tile_broadcast(wp.tile_load(bias, shape=FEATURES), shape=(BATCH, FEATURES))
    dense = wp.tile_zeros(shape=(BATCH, FEATURES), dtype=wp.float32, storage="shared")
    wp.tile_assign(dense, spread, offset=(0, 0))
    store_columns(dense, out)


if __name__ == "__main__":
    bias, out = wp.array(list(range(FEATURES)), dtype=float), wp.zeros((FEATURES, BATCH), dtype=float)
    wp.launch_tiled(fill_with_bias, dim=[1], inputs=[bias, out], block_dim=THREADS)
    print(out.numpy()[:4, -1])
