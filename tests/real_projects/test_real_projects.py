"""On Warp 1.20.1, mujoco-warp 4.2.0, newton 1.9.0 and warp-nn 0.4.1, installed from the package index."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import Workspace, rules

HERE = Path(__file__).parent
# Each is in a kernel that a factory makes.
PLANTED = [
    ("block_cholesky.py", "rhs, offset=(0, border_size))", "rhs, offset=(0, border_size + 1))", "tile-overrun"),
    ("sensor.py", "0.5 * quadratic_tile[0]", "0.5 * quadratic_tile[nv - nv + 1]", "tile-overrun"),
    (
        "solver.py",
        "    total = wp.tile_sum(wp.tile(diff))[0]\n    if tid == 0:\n",
        "    if tid == 0:\n      total = wp.tile_sum(wp.tile(diff))[0]\n",
        "divergent-barrier",
    ),
]
# MuJoCo Warp's own: one array is this kernel's input and output, and thread 0 writes what the others have yet to read.
ITS_RACE = ("derivative.py", "data-race", "error")


def faults(report):
    others = [each for each in report["findings"] if each["rule"] != "unreached-kernel"]
    return {(Path(each["related"][0]["file"]).name, each["rule"], each["severity"]) for each in others}


def findings(report, severity):
    return [each for each in report["findings"] if each["severity"] == severity]


def test_newtons_long_chain_is_over_the_limit_on_sm_86_only(workspace):
    small = workspace.report("run", "--gpu", "sm_86", HERE / "programs" / "newton_chain.py", 108)
    (error,) = findings(small, "error")
    assert (error["rule"], "101,952 B" in error["message"], rules(small, "unchecked")) == ("over-limit", True, [])
    assert workspace.report("run", "--gpu", "h100", HERE / "programs" / "newton_chain.py", 108)["status"] == 0


def test_mujocos_humanoid_is_clean_and_has_the_kernel_that_only_cuda_gets(workspace):
    report = workspace.report("run", "--gpu", "h100", HERE / "programs" / "mujoco_humanoid.py")
    assert (report["status"], report["findings"]) == (0, [])
    assert "_solve_megakernel_onchip.kernel" in {row["qualified_name"] for row in report["kernels"]}


def reached(report):
    return report["coverage"]["checked"] + report["coverage"]["probed"]


@pytest.fixture
def copy(workspace):
    home = Path(importlib.util.find_spec("mujoco_warp").origin).parent
    return shutil.copytree(home, workspace.folder / "mujoco_warp")


def assert_planted_faults_are_found(workspace, copy):
    for name, sound, faulty, _ in PLANTED:
        text = (copy / "_src" / name).read_text()
        assert sound in text
        (copy / "_src" / name).write_text(text.replace(sound, faulty, 1))
    report = workspace.report("check")
    assert (faults(report), reached(report)) == ({ITS_RACE, *((name, rule, "error") for name, *_, rule in PLANTED)}, 70)


def test_mujoco_warp_needs_no_configuration_and_has_only_its_race_and_the_planted_faults(workspace, copy):
    assert_planted_faults_are_found(workspace, copy)


@pytest.mark.exhaustive
def test_mujoco_warp_fits_one_screen_and_the_cache_hides_no_later_fault(workspace, copy):
    report = workspace.report("check")
    assert (faults(report), reached(report)) == ({ITS_RACE}, 70)
    assert len(workspace.run("check").stdout.splitlines()) <= 40
    assert_planted_faults_are_found(workspace, copy)


def test_all_of_warp_nn_is_probed(workspace):
    report = workspace.report("check", "warp_nn")
    assert (report["findings"], reached(report), report["coverage"]["total"]) == ([], 14, 14)


@pytest.mark.exhaustive
def test_configuration_reaches_most_of_mujoco_warp():
    report = Workspace(HERE / "mujoco_warp_configuration").report("check")
    assert faults(report) == {ITS_RACE}
    assert report["coverage"]["checked"] >= 55


@pytest.mark.exhaustive
def test_warps_tile_tests_have_only_the_faults_that_they_plant(workspace):
    report = workspace.report("check", "warp.tests.tile", "--compile", "never")
    assert {(each["kernel"], each["rule"]) for each in findings(report, "error")} == {
        *((f"shared_tile_{kind}_kernel", "tile-overrun") for kind in ("oob", "oob_tiled", "negative_oob", "2d_oob")),
        ("tile_shared_mem_oversize_kernel", "over-limit"),
        ("overflow_data_integrity_kernel", "block-mismatch"),
        ("tile_permuted_overwrite_adj_sync_kernel", "wrong-gradient"),  # right only for the test's `delay` of 0
        # These test the CPU's blocks when some of their threads are missing.
        ("tile_scan_partial_block_kernel", "block-mismatch"),
        ("tile_reduce_axis_partial_block_kernel", "block-mismatch"),
        ("tile_reduce_axis_empty_partial_slices_kernel", "block-mismatch"),
        ("tile_reduce_axis_empty_custom_slices_kernel", "block-mismatch"),
        ("tile_sort_surviving_lane_kernel", "divergent-barrier"),
    }
    # Warp builds none of these for CUDA: the tests expect the first two to be refused, and run the FFTs on the CPU.
    assert {each["kernel"] for each in findings(report, "unchecked")} == {
        "tile_gemm_bf16_grad_kernel",
        "tile_gemm_bf16_func_kernel_backward_enabled",
        *(f"tile_{direction}_kernel_vec2{precision}_npo2" for direction in ("fft", "ifft") for precision in "fd"),
    }


@pytest.mark.parametrize(
    ("package", "least"), [("newton", 115), pytest.param("warp.examples", 28, marks=pytest.mark.exhaustive)]
)
def test_a_whole_package_has_no_error_and_only_missing_imports_go_unchecked(workspace, package, least):
    report = workspace.report("check", package, "--timeout", 600)
    assert findings(report, "error") == []
    assert reached(report) >= least
    assert [
        each
        for each in findings(report, "unchecked")
        if "ModuleNotFoundError" not in each["message"] and "ImportError" not in each["message"]
    ] == []


def test_nearly_all_of_newtons_cooperating_snippets_are_followed_in_full():
    benchmark = HERE.parent.parent / "benchmarks" / "snippets.py"
    output = subprocess.run([sys.executable, benchmark, "newton"], capture_output=True, text=True, check=True).stdout
    assert "newton: 53 of 54 cooperating snippets are followed in full" in output
