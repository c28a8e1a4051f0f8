"""block_preconditioner.py, fixed: the block is copied into a dense tile first."""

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
    dense = wp.tile_zeros(shape=(BLOCK, BLOCK), dtype=wp.float32, storage="shared")
    wp.tile_assign(dense, leading, offset=(0, 0))
    wp.tile_store(factors[world], wp.tile_cholesky(dense))


if __name__ == "__main__":
    matrices = wp.array(np.tile(4 * np.eye(DOFS), (8, 1, 1)), dtype=float)
    factors = wp.zeros((8, BLOCK, BLOCK), dtype=float)
    wp.launch_tiled(factor_leading_block, dim=[8], inputs=[matrices, factors], block_dim=THREADS)
    print(factors.numpy()[0].diagonal())
