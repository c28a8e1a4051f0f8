"""Help that fits the cause, where Warp or CUDA refuses a kernel."""

import pytest

import smemcheck

KERNEL = """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(a: wp.array(dtype=float), b: wp.array2d(dtype=float)):
    {body}
"""
CORRECT_IT = "correct the kernel: its first launch fails with the same error"
SIZED_BY_THE_BLOCK = "wp.tile_store(a, wp.tile(1.0) + wp.tile_load(a, shape=64))"


@pytest.mark.parametrize(
    ("body", "block_dim", "help"),
    [
        (SIZED_BY_THE_BLOCK, None, "if it is launched with another block_dim than 256, give that one"),
        (SIZED_BY_THE_BLOCK, 256, ""),
        ('wp.tile_store(a, wp.tile_load(a, shape=64, storage="global"))', None, ""),
        (
            "wp.tile_store(b, wp.tile_cholesky(wp.tile_load(b, shape=(0, 0))))",
            None,
            "give each axis a length of at least 1, or do not launch the kernel for this size",
        ),
    ],
)
def test_a_kernel_that_does_not_build_gets_only_advice_that_can_help(workspace, body, block_dim, help):
    report = smemcheck.analyze(workspace.load(KERNEL.format(body=body)).kernel, block_dim)
    assert [(each.rule, each.help) for each in report.findings] == [("unchecked", help or CORRECT_IT)]
