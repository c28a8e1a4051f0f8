"""`sanitize` on MuJoCo Warp 4.2.0, whose solver for CUDA cooperates through native snippets."""

import importlib.util
import shutil
from pathlib import Path

from tests.support import rules

PROGRAM = Path(__file__).parent / "programs" / "mujoco_steps.py"
BARRIER_LINE = 11391


def test_the_humanoid_gets_mujocos_numbers_and_races_without_one_barrier(workspace):
    home = Path(importlib.util.find_spec("mujoco_warp").origin).parent
    solver = shutil.copytree(home, workspace.folder / "mujoco_warp") / "_src" / "solver.py"
    workspace.environment = {"PYTHONPATH": str(workspace.folder)}
    report = workspace.report("sanitize", "--gpu", "h100", PROGRAM, 3)
    assert (report["status"], rules(report, "warning")) == (0, ["unreached-kernel"])
    assert report["coverage"]["executed"] > 1

    lines = solver.read_text().splitlines(keepends=True)
    assert "tile_sync()" in lines[BARRIER_LINE - 1]
    lines[BARRIER_LINE - 1] = lines[BARRIER_LINE - 1].replace("tile_sync()", "pass")
    solver.write_text("".join(lines))
    report = workspace.report("sanitize", "--gpu", "h100", PROGRAM, 3)
    assert "data-race" in rules(report) + rules(report, "warning")
