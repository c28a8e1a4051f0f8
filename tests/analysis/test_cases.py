"""The measured cases, to the byte. Their static bytes take a compile, and are in tests/thorough."""

from pathlib import Path

import pytest

from tests.analysis.measured_cases import FOLDERS, differences, measured
from tests.support import CASES, Workspace


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_measured_figure_and_verdict_is_exact(folder):
    assert differences(folder, measured(folder), with_static=False) == {}


@pytest.mark.parametrize(
    ("version", "outcome"), [("1.99.0", pytest.fail), ("1.99.0.dev1", pytest.fail), ("1.11.0", pytest.skip)]
)
def test_the_cases_do_not_go_quiet_on_a_newer_warp(version, outcome):
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        measured(CASES, version)
    assert raised.type is outcome.Exception


def test_the_model_explains_all_the_cuda_that_this_warp_emits():
    """Holds on releases that have no measurements too. A case may use a feature that the release lacks."""
    report = Workspace(CASES).report("check", "--gpu", "sm_90", "--compile", "never")
    unchecked = [each["message"] for each in report["findings"] if each["severity"] == "unchecked"]
    assert [each for each in unchecked if "Warp refuses" not in each and " stopped at " not in each] == []
    by_file = {Path(each["file"]).stem: each["rule"] for each in report["findings"] if each["severity"] == "error"}
    assert by_file["view_renamed"] == "tile-overrun"
    assert by_file["native_allocates_tile"] == "under-allocation"
    assert not by_file.keys() & {"loop_unrolled", "view_used_in_place", "backward_helper_frames", "dtype_odd_sizes"}


def test_an_overload_has_the_same_name_on_every_release(workspace):
    """Baselines are keyed by it."""
    source = """
        from typing import Any
        import warp as wp

        @wp.kernel
        def kernel(a: wp.array(dtype=Any), b: wp.array2d(dtype=Any), c: Any, count: int):
            pass

        wp.overload(kernel, [wp.array(dtype=float), wp.array2d(dtype=wp.vec3), wp.mat22d, int])
    """
    workspace.write("a.py", source)
    assert workspace.report("check")["kernels"][0]["overload"] == "a: array[float32], b: array2d[vec3f], c: mat22d"
