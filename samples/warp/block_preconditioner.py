"""Factor the leading block of each matrix. The factor keeps the strides of the view it is made from."""

import numpy as np
import warp as wp

DOFS = 48
BLOCK = 12
THREADS = 64


@wp.kernel(enable_backward=False)
def factor_leading_block(matrices: wp.array3d(dtype=float), factors: wp.array3d(dtype=float)):
    world = wp.tid()
    matrix = wp.tile_load(matrices[world], shape=(DOFS, DOFS), storage="shared")
    leading = wp.tile_view(matrix, offset=(0, 0), shape=(BLOCK, BLOCK))
    wp.tile_store(factors[world], wp.tile_cholesky(leading))


if __name__ == "__main__":
    matrices = wp.array(np.tile(4 * np.eye(DOFS), (8, 1, 1)), dtype=float)
    factors = wp.zeros((8, BLOCK, BLOCK), dtype=float)
    wp.launch_tiled(factor_leading_block, dim=[8], inputs=[matrices, factors], block_dim=THREADS)
    print(factors.numpy()[0].diagonal())
