"""`smemcheck sanitize` and `pytest --smemcheck-sanitize`, as users run them."""

import os
import re
import sys

import pytest

from tests.execution.harness import module_text, needs_execution
from tests.support import RELEASE, ROOT, rules

pytestmark = pytest.mark.slow

LAUNCH = """
def launch(kernel=kernel, blocks=2):
    dst = wp.zeros((blocks, 64))
    wp.launch_tiled(kernel, dim=[blocks], inputs=[wp.ones((blocks, 64)), dst], block_dim=64)
    return dst.numpy()
"""
SOUND = module_text("dst[b, t] = wp.tile_sum(wp.tile(x))[0]") + LAUNCH
RACY = module_text("dst[b, 0] = dst[b, 0] + x") + LAUNCH


@pytest.mark.skipif(RELEASE >= (1, 18), reason="this Warp is supported")
def test_an_old_warp_is_refused(workspace):
    workspace.write("program.py", SOUND + "launch()")
    done = workspace.run("sanitize", "program.py")
    assert done.returncode == 2 and "needs Warp 1.18 or later" in done.stdout + done.stderr


@needs_execution
def test_a_program_gets_real_results_and_leaves_no_trace(workspace, tmp_path):
    workspace.environment = {"WARP_CACHE_PATH": str(tmp_path / "warp")}
    rest = """
print("total", launch().sum())
wp.launch(kernel, dim=(1, 1), inputs=[wp.ones((1, 1), device="cpu")] * 2, device="cpu")
open("results.txt", "w").write("new")
"""
    program = workspace.write("program.py", SOUND + rest)
    done = workspace.run("sanitize", "program.py")
    assert done.returncode == 0 and "total 8192.0" in done.stderr and "total" not in done.stdout
    assert "checked 1 of 1 kernels that cooperate, executed 1" in done.stdout
    assert not (workspace.folder / "results.txt").exists()
    assert not [each for each in (tmp_path / "warp").rglob("*") if each.is_file()]

    program.write_text("# a comment moves every line\n" + program.read_text())
    assert "compiling" not in workspace.run("sanitize", "program.py").stderr


@needs_execution
def test_the_program_goes_on_after_each_launch_that_is_abandoned(workspace):
    kernels = """
@wp.kernel
def spins(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    while src[0, 0] > 0.0:
        pass

@wp.kernel
def counts_for_ever(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    while src[0, 0] > 0.0:
        wp.atomic_add(dst, 0, 0, 1.0 - 2.0 * dst[0, 0])

@wp.kernel
def writes_far_away(left: wp.array(dtype=int)):
    left[1_000_000_000] = 0
    left[0] = 0

launch(spins, 1)
launch(counts_for_ever, 1)
left = wp.ones(1, dtype=int)
body = lambda: wp.launch_tiled(writes_far_away, dim=[1], inputs=[left], block_dim=64)
wp.capture_while(left, body)
left.fill_(1)
with wp.ScopedCapture() as capture:
    wp.capture_while(left, body)
wp.capture_launch(capture.graph)
print("total", launch().sum())
"""
    workspace.write("program.py", SOUND + kernels)
    done = workspace.run("sanitize", "--timeout", "20", "program.py")
    assert done.returncode == 1 and "total 8192.0" in done.stderr
    assert "a block of `spins` hangs" in done.stdout
    assert "`counts_for_ever` was not executed: block 0 ran for too long" in done.stdout
    assert re.search(r"out-of-bounds.*`writes_far_away`", done.stdout)


@needs_execution
def test_the_launches_of_a_child_process_are_watched(workspace):
    workspace.write("racy.py", RACY)
    program = """
    import multiprocessing
    import racy

    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(racy.launch)
    """
    workspace.write("program.py", program)
    report = workspace.report("sanitize", "program.py")
    assert rules(report) == ["data-race"] and report["coverage"]["executed"] == 1


@needs_execution
def test_the_sample_has_a_race_that_only_execution_finds(workspace):
    folder = ROOT / "samples" / "sanitize"
    assert rules(workspace.report("sanitize", folder / "relax_springs.py")) == ["data-race"]
    assert workspace.report("sanitize", folder / "relax_springs_fixed.py")["status"] == 0


@needs_execution
def test_cuda_tests_run_under_the_plugin_and_a_fault_fails_each_that_has_it(workspace):
    workspace.write("sound.py", SOUND)
    workspace.write("racy.py", RACY)
    tests = """
    import contextlib
    import pytest
    import warp as wp
    import racy, sound

    pytestmark = pytest.mark.skipif(not wp.is_cuda_available(), reason="needs a GPU")

    def test_sound():
        assert wp.get_device().arch == 86 and (sound.launch() == 64).all()

    @pytest.mark.smemcheck(enabled=False)
    def test_opted_out():
        racy.launch()

    def test_racy():
        racy.launch()

    def test_racy_and_caught():
        with contextlib.suppress(Exception):
            racy.launch()
    """
    workspace.write("test_kernels.py", tests)
    workspace.environment = {"PYTHONPATH": os.pathsep.join([".", os.environ.get("PYTHONPATH", "")])}
    done = workspace.execute(sys.executable, "-m", "pytest", "--smemcheck-sanitize", "--smemcheck-gpu", "sm_86", "-rf")
    assert re.findall(r"^FAILED \S+::(\w+)", done.stdout, re.M) == ["test_racy", "test_racy_and_caught"], done.stdout
    assert "2 passed" in done.stdout and "executed 2" in done.stdout
