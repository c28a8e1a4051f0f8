"""The advice on sizes: from `--diff`, `sweep` and `explain`."""

import pytest

FACTORY = """
import warp as wp

def make(width: int, rows: int = 64):
    @wp.kernel(module="unique", enable_backward=False)
    def copy(a: wp.array2d(dtype=float)):
        wp.tile_store(a, wp.tile_load(a, shape=(rows, width), storage="shared"))
    return copy
"""
PRODUCT = """
import warp as wp

@wp.kernel(enable_backward=False)
def product(a: wp.array2d(dtype=float), c: wp.array2d(dtype=float)):
    total = wp.tile_zeros(shape=(32, 32), dtype=float, storage="{}")
    part = wp.tile_load(a, shape=(32, 32))
    total += wp.tile_matmul(part, part)
    wp.tile_store(c, total)
"""
TARGETS = ("--gpu", "sm_75", "--gpu", "sm_89", "--block-dim", "64", "--compile", "never")


@pytest.mark.slow
def test_each_gpu_gets_its_own_sizes_with_the_defaults_first(workspace):
    workspace.write("lib.py", FACTORY)
    factories = 'factories = [{ call = "lib:make", arguments = { width = 512 } }]'
    workspace.write("pyproject.toml", f"[tool.smemcheck]\n{factories}")
    said = workspace.run("check", "--diff", *TARGETS).stderr
    # The allocator takes 256 B of the limits, 65,536 B and 101,376 B.
    assert "on sm_75, the largest size that fits is rows=31 (or a round 16) or width=255 (or a round 240)" in said
    assert "on sm_89, the largest size that fits is rows=49 (or a round 48) or width=395 (or a round 384)" in said


def test_a_sweep_lists_the_largest_combinations_that_fit(workspace):
    workspace.write("lib.py", FACTORY)
    report = workspace.report("sweep", "lib:make", "width=64,128,256", "rows=32,64,128", *TARGETS)
    largest = {
        (each["gpu"], *each["arguments"].values()): (each["bytes"], each["blocks_per_sm"]) for each in report["largest"]
    }
    assert largest == {
        **{("sm_75", *sizes): (33_024, 1) for sizes in [(256, 32), (128, 64), (64, 128)]},
        **{("sm_89", *sizes): (65_792, 1) for sizes in [(256, 64), (128, 128)]},
    }


@pytest.mark.parametrize(("storage", "savings"), [("shared", [4096]), ("register", [])])
def test_a_saving_is_offered_only_as_it_was_measured(workspace, storage, savings):
    workspace.write("lib.py", PRODUCT.format(storage))
    (explained,) = workspace.report("explain", "lib.py", "--compile", "never")["maps"]
    assert [each["saves"] for each in explained["rewrites"]] == savings
