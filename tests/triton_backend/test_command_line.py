import json
import subprocess
import sys
import textwrap
from pathlib import Path

import kernels
import torch

import smemcheck

SAMPLE = Path(__file__).parents[2] / "samples" / "triton" / "matmul.py"
PROGRAMS = Path(__file__).parent / "programs"


def run(*arguments):
    command = [sys.executable, "-m", "smemcheck", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout)


def run_program(tmp_path, source):
    script = tmp_path / "program.py"
    script.write_text(f"import sys; sys.path.insert(0, {str(PROGRAMS)!r})\n{textwrap.dedent(source)}")
    return run("run", "--format", "json", script)


def test_the_sample_shows_both_faults():
    status, report = run("run", "--format", "json", "--gpu", "h100", "--gpu", "rtx4090", SAMPLE)
    found = [(each["rule"], each["severity"], each["gpu"]) for each in report["findings"]]
    assert status == 1 and found == [("out-of-bounds", "error", None), ("over-limit", "warning", "sm_89")]
    rows = {(each["arguments"]["BN"], gpu): each for each in report["kernels"] for gpu in each["forward"]["gpus"]}
    assert len(rows) == 6 and {each["backend"] for each in rows.values()} == {"triton"}
    assert rows[256, "sm_90"]["forward"]["needed"] == rows[256, "sm_90"]["forward"]["requested"] == 196_608
    assert rows[256, "sm_89"]["forward"]["gpus"]["sm_89"]["fits"] is False


def test_a_triton_check_never_imports_warp_and_honours_suppressions(tmp_path):
    source = """
        import kernels, torch
        kernels.excused[(1,)](torch.ones(1, device="cuda"))
        assert "warp" not in sys.modules
    """
    status, report = run_program(tmp_path, source)
    assert (status, report["findings"], len(report["kernels"])) == (0, [], 1)


def test_a_missing_extra_gives_the_install_command(tmp_path):
    status, report = run_program(tmp_path, 'sys.modules["triton"] = None\nimport triton')
    assert status == 2 and 'pip install ".[triton]"' in report["findings"][0]["help"]


def test_dry_run_from_python():
    with smemcheck.dry_run(gpu="rtx4090") as launches:
        kernels.copy[(1,)](torch.ones(100, device="cuda"), torch.ones(99, device="cuda"), 100)
    assert [each.rule for each in launches.report().findings] == ["out-of-bounds"]


def test_warp_and_pytorch_trade_arrays():
    import warp as wp

    with smemcheck.dry_run():
        array = wp.from_torch(torch.ones(16, 8, device="cuda").T)
        tensor = wp.to_torch(array)
        assert array.device.is_cuda and tensor.is_cuda and tensor.stride() == (1, 8)


def test_a_kernel_that_is_only_warmed_up_gets_its_row(tmp_path):
    source = """
        import launches, torch
        launches.flip.warmup(torch.float32, torch.float32, grid=(1,), R=256, C=256, num_warps=16)
    """
    status, report = run_program(tmp_path, source)
    assert (status, [each["severity"] for each in report["findings"]]) == (0, ["warning"])
