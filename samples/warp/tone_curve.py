"""Map pixels through a table. Up to Warp 1.19, the tiles of a function given to tile_map are not counted."""

import warp as wp

PIXELS = 64
THREADS = 64


@wp.func
def tone(level: float):
    curve = wp.tile_arange(0.0, 512.0, 2.0, dtype=float, storage="shared")
    return curve[int(level)]


@wp.kernel(enable_backward=False)
def apply_curve(image: wp.array2d(dtype=float)):
    row = wp.tid()
    wp.tile_store(image[row], wp.tile_map(tone, wp.tile_load(image[row], shape=PIXELS)))


if __name__ == "__main__":
    image = wp.full((8, PIXELS), 100.0, dtype=float)
    wp.launch_tiled(apply_curve, dim=[8], inputs=[image], block_dim=THREADS)
    print(image.numpy()[0, :4])
