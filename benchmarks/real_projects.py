"""`smemcheck check` on copies of real projects, and on one small file, as ratios within one run.

usage: python benchmarks/real_projects.py [PART...]

The parts are small, git_version, warp_nn, mujoco_warp, mujoco_warp_after_init and newton. They need mujoco-warp 4.2.0,
newton 1.9.0 and warp-nn 0.4.1. A floor is the fastest of a few runs; a check of a whole project runs once.
Times are on the wall clock, so the machine should be idle.
"""

import contextlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from speed import CASES, report

ROUNDS = 5
SMALL = CASES / "return_then_broadcast.py"
SOLVER = Path("mujoco_warp/_src/solver.py")
REAL_RACE = "_pcg_beta_and_p_update_tiled"  # in MuJoCo Warp, whose launch passes one array as its input and its output
START_WARP = "import warp; warp.init()"


class Done(NamedTuple):
    seconds: float
    status: int
    output: str


def python(*arguments):
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode in (0, 1, 2) and "Traceback" not in done.stderr, done.stderr
    return Done(time.perf_counter() - started, done.returncode, done.stdout)


def check(*options):
    return python("-m", "smemcheck", "check", *options)


def floor_of(code):
    return min(python("-c", code).seconds for _ in range(ROUNDS))


@contextlib.contextmanager
def project(package=None):
    """A new current folder with a copy of the package, and empty caches."""
    with tempfile.TemporaryDirectory() as scratch:
        os.mkdir(f"{scratch}/project")
        if package:
            home = Path(importlib.util.find_spec(package).origin).parent
            shutil.copytree(home, f"{scratch}/project/{package}", ignore=shutil.ignore_patterns("__pycache__"))
        os.environ.update(SMEMCHECK_CACHE_DIR=f"{scratch}/smemcheck", WARP_CACHE_PATH=f"{scratch}/warp")
        with contextlib.chdir(f"{scratch}/project"):
            yield


def report_coverage(title, target):
    found = json.loads(check("--format", "json").output)
    coverage = found["coverage"]
    figure = f"{coverage['checked']} + {coverage['probed']} of {coverage['total']}"
    report(f"{title}, checked + probed", figure, target, coverage["checked"] + coverage["probed"] >= target)
    errors = [each for each in found["findings"] if each["severity"] == "error" and each["kernel"] != REAL_RACE]
    report("  errors not known to be real", str(len(errors)), 0, not errors)


def report_time(what, done, floor, target=None):
    figure = f"{done.seconds:.2f} s against {floor:.2f} s, {done.seconds / floor:.2f}x"
    if target is None:
        print(f"  {what:<44} {figure}")
    else:
        report(f"  {what}", figure, f"{target}x", done.seconds <= target * floor)


def replace_once(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)


def report_edits(floor, body_target):
    """Each edit moves all that is below it in the project's largest file."""
    report_time("unchanged", check(), floor)
    replace_once(SOLVER, r"\n\n\n@", "\n\n\n# edited\n@")
    report_time("after an edit to a comment", check(), floor, 1.5)
    replace_once(SOLVER, r"\n( +)(\w+) = wp\.tile_sum\(.*\n", r"\g<0>\1edited = \2 + \2\n")
    report_time("after an edit to a tile kernel's body", check(), floor, body_target)


def small():
    floor, cold, unchanged = [], [], []
    for _ in range(ROUNDS):
        with project():
            floor.append(python("-c", START_WARP).seconds)
            cold.append(check(SMALL))
            unchanged.append(check(SMALL))
    print("One small file, against starting Warp")
    report_time("cold", min(cold), min(floor), 1.3)
    report_time("unchanged", min(unchanged), min(floor), 0.3)


def git_version():
    with project():
        asking = 'import subprocess\n\nVERSION = subprocess.check_output(["git", "describe", "--always", "--dirty"])\n'
        Path("kernels.py").write_text(asking + SMALL.read_text())
        for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
            subprocess.run(
                ["git", "-c", "user.name=a", "-c", "user.email=a@b", *command], capture_output=True, check=True
            )
        floor = floor_of("import kernels")
        check()
        print("A project that asks git for its version, against its import")
        report_time("unchanged; under 1x is from the cache", min(check() for _ in range(ROUNDS)), floor, 1)


def mujoco_warp():
    with project("mujoco_warp"):
        floor = floor_of("import mujoco_warp")
        cold = check()
        report_coverage("MuJoCo Warp", 66)
        lines = len(cold.output.splitlines())
        report("  the report", f"{lines} lines", 40, lines <= 40)
        report_time("cold, against its import", cold, floor, 3)
        report_edits(floor, 1.5)


def mujoco_warp_after_init():
    with project("mujoco_warp"):
        floor = floor_of("import mujoco_warp")
        adopting = python("-m", "smemcheck", "init", "--gpu", "sm_86", "--tests", "mujoco_warp")
        report_coverage("MuJoCo Warp after `init`", 66)
        report_time("`init`, against its import", adopting, floor)
        report_edits(floor, 3)
        replace_once(SOLVER.with_name("types.py"), "TILE_SIZE_JTDAJ_DENSE = 16", "TILE_SIZE_JTDAJ_DENSE = 64")
        larger = check()
        report_time("after an edit to a constant", larger, floor)
        is_found = "error[over-limit]" in larger.output
        report("  its larger tile", "over the limit" if is_found else "passes", "over the limit", is_found)


def newton():
    with project("newton"):
        floor = floor_of(START_WARP)
        python("-c", "import newton")  # its bytecode is there in a checkout that is in use
        cold = check()
        report_coverage("Newton", 115)
        report_time("cold, against starting Warp", cold, floor, 100)
        report_time("unchanged", check(), floor)


def warp_nn():
    with project("warp_nn"):
        floor, cold = floor_of(START_WARP), check()
        report_coverage("warp-nn", 14)
        report_time("cold, against starting Warp", cold, floor)


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for part in (small, git_version, warp_nn, mujoco_warp, mujoco_warp_after_init, newton):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
