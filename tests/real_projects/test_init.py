"""The last step of docs/tutorial.md is taken on a copy of mujoco-warp 4.2.0."""

import importlib.util
import shutil

import pytest


@pytest.mark.exhaustive
def test_after_init_a_larger_tile_in_mujoco_warp_is_over_the_limit(workspace):
    (installed,) = importlib.util.find_spec("mujoco_warp").submodule_search_locations
    shutil.copytree(installed, workspace.folder / "mujoco_warp", ignore=shutil.ignore_patterns("__pycache__"))
    assert workspace.run("init", "--gpu", "sm_86", "--tests", "mujoco_warp").returncode == 0
    errors = [each for each in workspace.report("check")["findings"] if each["severity"] != "warning"]
    assert {(each["kernel"], each["rule"]) for each in errors} == {("_pcg_beta_and_p_update_tiled", "data-race")}

    types = workspace.folder / "mujoco_warp" / "_src" / "types.py"
    types.write_text(types.read_text().replace("TILE_SIZE_JTDAJ_DENSE = 16", "TILE_SIZE_JTDAJ_DENSE = 64"))
    report = workspace.report("check")
    assert report["status"] == 1
    assert ("over-limit", "sm_86") in {(each["rule"], each["gpu"]) for each in report["findings"]}
