"""On Warp 1.20.1, mujoco-warp 4.2.0 and newton 1.9.0, installed from the package index."""

from pathlib import Path

import pytest

from tests.support import Workspace, rules

HERE = Path(__file__).parent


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


def test_configuration_reaches_most_of_mujoco_warp():
    report = Workspace(HERE / "mujoco_warp_configuration").report("check")
    assert (report["status"], rules(report, "warning")) == (0, ["unreached-kernel"])
    assert report["coverage"]["checked"] >= 55


def test_warps_tile_tests_have_only_the_faults_that_they_plant(workspace):
    report = workspace.report("check", "warp.tests.tile", "--compile", "never")
    assert {(each["kernel"], each["rule"]) for each in findings(report, "error")} == {
        ("shared_tile_negative_oob_kernel", "tile-overrun"),
        ("tile_shared_mem_oversize_kernel", "over-limit"),
    }
    # Warp builds none of these for CUDA: the tests expect the first two to be refused, and run the FFTs on the CPU.
    assert {each["kernel"] for each in findings(report, "unchecked")} == {
        "tile_gemm_bf16_grad_kernel",
        "tile_gemm_bf16_func_kernel_backward_enabled",
        *(f"tile_{direction}_kernel_vec2{precision}_npo2" for direction in ("fft", "ifft") for precision in "fd"),
    }


@pytest.mark.whole_package
@pytest.mark.parametrize("package", ["mujoco_warp", "newton", "warp.examples"])
def test_a_whole_package_has_no_error_and_only_missing_imports_go_unchecked(workspace, package):
    report = workspace.report("check", package, "--timeout", 600)
    assert findings(report, "error") == []
    assert [
        each
        for each in findings(report, "unchecked")
        if "ModuleNotFoundError" not in each["message"] and "ImportError" not in each["message"]
    ] == []
