"""Runs fixed and intended kernels on Warp's CPU blocks: `python -m ... FIXED MEANT CUDA NAME...`.

It prints a line for each kernel: its name, and `same` or how the two differ.
"""

import sys
import tempfile

import numpy as np
import warp as wp

from tests.fixes.generated.program import SHIFT, THREADS
from tests.support import load

_random = np.random.default_rng(0)
_GRID = _random.uniform(0.5, 1.5, (16, 8))
_GRID[:4, :4] = _GRID[:4, :4] @ _GRID[:4, :4].T / 4 + np.eye(4)
_INPUTS = [_random.uniform(1.0, 2.0, 64), _GRID]
_BIG = np.where(np.arange(THREADS) < 20, 1.5, np.inf)
_WEIGHTS = [_random.uniform(0.5, 1.5, 128), _random.uniform(0.5, 1.5, (16, 8))]
_STEP = 2e-3


def _run(launch, inputs, *, has_gradients=False):
    """The outputs, and the gradient of their weighted sum."""
    src, grid, dst, out = (
        wp.array(each, dtype=float, requires_grad=True) for each in [*inputs, *(0 * w for w in _WEIGHTS)]
    )
    with wp.Tape() as tape:
        launch([src, wp.array(_BIG, dtype=float), grid, SHIFT, dst, out])
    outputs = _joined([dst.numpy(), out.numpy()])
    if has_gradients:
        tape.backward(grads={each: wp.array(w, dtype=float) for each, w in zip((dst, out), _WEIGHTS, strict=True)})
    return outputs, _joined([src.grad.numpy(), grid.grad.numpy()])


def _joined(arrays):
    return np.concatenate([each.ravel() for each in arrays]).astype(np.float64)


def _is_close(got, meant):
    return np.allclose(got, meant, rtol=1e-4, atol=1e-5 * max(1.0, np.abs(meant).max()))


def _is_true_gradient(launch, gradient):
    """By a central difference along one random direction."""
    direction = [np.random.default_rng(1).uniform(0.0, 1.0, each.shape) for each in _INPUTS]
    moved = ([each + sign * _STEP * along for each, along in zip(_INPUTS, direction, strict=True)] for sign in (1, -1))
    above, below = (_run(launch, each)[0] for each in moved)
    return np.isclose(gradient @ _joined(direction), (above - below) @ _joined(_WEIGHTS) / (2 * _STEP), rtol=1e-3)


def _compared(fixed, meant, name):
    has_gradients = getattr(meant, name).options.get("enable_backward", True)
    launches = [getattr(each, f"launch_{name}") for each in (fixed, meant)]
    (got, got_gradient), (wanted, gradient) = (_run(each, _INPUTS, has_gradients=has_gradients) for each in launches)
    if not np.isfinite(wanted).all() or not wanted.any():
        return "the intended program gives nothing to compare"
    if not _is_close(got, wanted):
        return f"the results differ by {np.abs(got - wanted).max():.3g}"
    # Warp's own gradient of the intended program can be wrong, and then the true one will do as well.
    if not _is_close(got_gradient, gradient) and not _is_true_gradient(launches[1], got_gradient):
        return f"the gradients differ by {np.abs(got_gradient - gradient).max():.3g}"
    return "same"


def main(fixed_file, meant_file, cuda, *names):
    with tempfile.TemporaryDirectory() as cache:
        wp.config.kernel_cache_dir = cache
        wp.config.log_level = wp.LOG_ERROR
        wp.config.enable_cpu_blocks = True
        wp.config.optimization_level = 0
        wp.set_device("cpu")
        fixed, meant = load(fixed_file), load(meant_file)
        for name in names:
            print(name, _compared(fixed, meant, name), flush=True)
        if cuda:
            wp.set_module_options(
                {"block_dim": THREADS, "enable_mathdx_gemm": False, "enable_mathdx_solver": False}, fixed
            )
            wp.compile_aot_module(fixed, arch=int(cuda), module_dir=cache, use_ptx=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
