"""spring_forces.py, fixed: a helper reserves the bytes of the adjoint."""

import warp as wp

THREADS = 64


@wp.func
def energy(stretch: float):
    stiffness = wp.tile_arange(0.0, 512.0, 1.0, dtype=float, storage="shared")
    return wp.tile_sum(stiffness * (0.5 * stretch * stretch))[0]


@wp.func
def reserve():
    wp.tile_zeros(shape=4128, dtype=wp.uint8, storage="shared")


@wp.kernel(enable_backward=False)
def spring_forces(stretch: wp.array(dtype=float), forces: wp.array(dtype=float)):
    reserve()
    bundle = wp.tid()
    forces[bundle] = -wp.grad(energy)(stretch[bundle])


if __name__ == "__main__":
    stretch, forces = wp.full(8, 0.1, dtype=float), wp.zeros(8, dtype=float)
    wp.launch_tiled(spring_forces, dim=[8], inputs=[stretch, forces], block_dim=THREADS)
    print(forces.numpy())
