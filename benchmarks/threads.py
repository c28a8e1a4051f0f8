"""How the analysis of threads grows at ten times the statements or iterations.  usage: python benchmarks/threads.py"""

import runpy
import tempfile
import time
import tracemalloc
from pathlib import Path

import smemcheck

KERNEL = """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=256, storage="shared")
    total = float(0.0)
{body}
    dst[lane] = total
"""
SHAPES = {
    "reads": lambda count: "".join(f"    total += row[(lane + {each}) % 256]\n" for each in range(count)),
    "writes": lambda count: "".join(f"    row[lane] = row[lane] + {each}.0\n" for each in range(count)),
    "branches": lambda count: "".join(
        f"    if src[{each}] > 0.0:\n        row[lane] = row[lane] + 1.0\n" for each in range(count)
    ),
    "iterations": lambda count: f"    for i in range({count}):\n        row[lane] = row[lane] + src[i]\n",
    "iterations, each at another index": lambda count: (
        f"    for i in range({count}):\n        total += row[(lane + i) % 256]\n"
    ),
}


def measured(path):
    """Seconds, and the most MiB that Python held."""

    def analyze():
        report = smemcheck.analyze(kernel, 256, ["sm_90"], dim=[8], compile="never")
        assert report.ok and report.coverage.accesses.proved == report.coverage.accesses.total, report

    kernel = runpy.run_path(str(path), run_name=path.stem)["kernel"]
    times = []
    for _ in range(3):
        started = time.process_time()
        analyze()
        times.append(time.process_time() - started)
    tracemalloc.start()
    analyze()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return min(times), peak / 2**20


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for number, (shape, body) in enumerate(SHAPES.items()):
            figures = []
            for count in (100, 1000):
                path = Path(folder, f"kernel_{number}_{count}.py")
                path.write_text(KERNEL.format(body=body(count)))
                figures.append(measured(path))
            (small_time, small_memory), (large_time, large_memory) = figures
            print(
                f"{shape:<34} 100: {small_time:.3f} s, {small_memory:.1f} MiB;  1,000: {large_time:.3f} s, "
                f"{large_memory:.1f} MiB;  {large_time / small_time:.1f}x the time, "
                f"{large_memory / small_memory:.1f}x the memory"
            )
