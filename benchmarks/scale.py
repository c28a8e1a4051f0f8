"""Time and memory from 200 to 2,000 kernels that share a helper graph 50 deep.  usage: python benchmarks/scale.py"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DEPTH = 50
LEVEL = """
@wp.func
def level_{depth}(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_load(a, shape=4, storage="shared"))
    {below}
    {below}
"""
KERNEL = """
@wp.kernel
def kernel_{number}(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_load(a, shape={length}, storage="shared"))
    level_{depth}(a)
"""
# Warp's own share: importing each file and generating its CUDA, with no smemcheck.
WARP_ALONE = """
import importlib, pathlib, warp as wp
from warp._src import context
for path in pathlib.Path().glob("kernels_*.py"):
    module = wp.get_module(importlib.import_module(path.stem).__name__)
    context.ModuleBuilder(module, module.resolve_options(wp.config) | {"output_arch": None}).codegen("cuda")
"""


def write_project(folder, kernels, per_file):
    levels = [LEVEL.format(depth=each, below=f"level_{each - 1}(a)" if each else "pass") for each in range(DEPTH)]
    (folder / "helpers.py").write_text("import warp as wp\n" + "".join(levels))
    for first in range(0, kernels, per_file):
        body = [
            KERNEL.format(number=each, length=each + 1, depth=each % DEPTH) for each in range(first, first + per_file)
        ]
        (folder / f"kernels_{first}.py").write_text("import warp as wp\nfrom helpers import *\n" + "".join(body))


def measured(folder, *arguments):
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-B", *arguments], cwd=folder, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1024


if __name__ == "__main__":
    for layout in ("files of 100", "one file"):
        for count in (200, 2000):
            with tempfile.TemporaryDirectory() as name:
                project = Path(name)
                write_project(project, count, 100 if layout == "files of 100" else count)
                options = ("--no-cache", "--jobs", "1", "--gpu", "sm_90", "--format", "json", "--output", "report.json")
                taken, memory = measured(project, "-m", "smemcheck", "check", *options)
                assert len(json.loads((project / "report.json").read_text())["kernels"]) == count
                warp_time, warp_memory = measured(project, "-c", WARP_ALONE)
            print(f"{count:>5} kernels, {layout:<12}: {taken:5.1f} s, {memory:4.0f} MiB", end="")
            print(f"; Warp alone {warp_time:5.1f} s, {warp_memory:4.0f} MiB")
