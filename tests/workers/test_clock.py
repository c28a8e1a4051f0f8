"""Compiles do not count against `--timeout`. A job tells the pool when its clock stands."""

import pytest

from smemcheck.config.project import Config, Project
from smemcheck.engine.run import Run

CPU_LAUNCHES = """
import warp as wp

@wp.kernel(enable_backward=False)
def fill(a: wp.array(dtype=float)):
    a[0] = 1.0

for _ in range(3):
    wp.launch(fill, dim=1, inputs=[wp.zeros(1, device="cpu")], device="cpu")
"""
FFT = """
import warp as wp

@wp.kernel(enable_backward=False)
def spectrum(a: wp.array2d(dtype=wp.vec2f)):
    t = wp.tile_load(a, shape=(1, 512))
    wp.tile_fft(t)
    wp.tile_store(a, t)
"""


def test_the_clock_stands_until_the_outermost_compile_ends(workspace, ask):
    code = "with clock.compiling():\n    with host.outcome.compiling(): pass\n    time.sleep(1.5)"
    workspace.write("a.py", f"import time\nfrom smemcheck.support import clock\n{code}")
    assert ask("a.py", timeout=1.0)[0].gaps == []


@pytest.mark.slow
@pytest.mark.parametrize("program", [CPU_LAUNCHES, FFT], ids=["cpu", "fft"])
def test_the_clock_stands_for_builds_that_are_not_for_static_bytes(workspace, monkeypatch, program):
    monkeypatch.chdir(workspace.folder)
    workspace.write("a.py", program)
    told = []
    run = Run(Project(str(workspace.folder), Config(compile="never", cache=False, probe=False)), status=told.append)
    if program is FFT:
        run.add_targets(["a.py"], str(workspace.folder))
    else:
        run.add_program(["a.py"], str(workspace.folder))
    run.gather()
    assert (run.outcome.gaps, sum("compiling" in each for each in told)) == ([], 1)
