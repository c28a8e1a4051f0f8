"""A dry run of one MuJoCo Warp step, against that step's cold CPU compile and run. Needs mujoco-warp 4.2.0."""

import os
import tempfile

from speed import ROOT, report, seconds

if __name__ == "__main__":
    program = ROOT / "tests" / "real_projects" / "programs" / "mujoco_humanoid.py"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WARP_CACHE_PATH"] = folder
        dry = seconds("-m", "smemcheck", "run", "--no-cache", "--gpu", "h100", program, statuses=[0])
        real = seconds(program, statuses=[0])
    report(
        "a dry run of MuJoCo Warp's humanoid",
        f"{dry:.1f} s against {real:.1f} s, {dry / real:.2f}x",
        "0.2x",
        dry <= real / 5,
    )
