"""The measured cases, to the byte. With SMEMCHECK_TEST_STATIC=1 each is also compiled for its static bytes."""

import json
import os
from pathlib import Path

import pytest

from tests.support import CASES, WARP, Workspace

WITH_STATIC = bool(os.environ.get("SMEMCHECK_TEST_STATIC"))
FOLDERS = [CASES, CASES.parent / "found"]


def expectations(folder):
    return json.loads((folder / "expected.json").read_text())


def differences(expected, row, errors):
    found = {"errors": errors}
    wanted = {"errors": expected["errors"]}
    for direction in ("forward", "backward"):
        for key, value in expected.get(direction, {}).items():
            if key != "static" or WITH_STATIC:
                wanted[direction, key] = value
                found[direction, key] = row[direction]["gpus"]["sm_90"][key] if key == "static" else row[direction][key]
    return {key: (found[key], value) for key, value in wanted.items() if found[key] != value}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_measured_figure_and_verdict_is_exact(folder):
    cases = {name: by_version[WARP] for name, by_version in expectations(folder).items() if WARP in by_version}
    if not cases:
        pytest.skip(f"these cases were not measured on Warp {WARP}")
    mode = "always" if WITH_STATIC else "auto"
    report = Workspace(folder).report("check", "--gpu", "sm_90", "--compile", mode, *(f"{name}.py" for name in cases))
    wrong = {}
    for name, expected in cases.items():
        (row,) = [each for each in report["kernels"] if each["file"] == f"{name}.py" and each["name"] == "kernel"]
        mine = [each for each in report["findings"] if each["file"] == f"{name}.py" and each["kernel"] == "kernel"]
        if found := differences(expected, row, sorted({each["rule"] for each in mine})):
            wrong[name] = found
    assert wrong == {}


def test_the_model_explains_all_the_cuda_that_this_warp_emits():
    """Holds on releases that have no measurements too. A case may use a feature that the release lacks."""
    report = Workspace(CASES).report("check", "--gpu", "sm_90", "--compile", "never")
    unchecked = [each["message"] for each in report["findings"] if each["severity"] == "unchecked"]
    assert [each for each in unchecked if "cannot generate code" not in each and " stopped at " not in each] == []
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
