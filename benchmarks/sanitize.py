"""What `sanitize` costs, as ratios within one run.  usage: python benchmarks/sanitize.py [mujoco] [scale] [plain]

`mujoco` needs mujoco-warp 4.2.0.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit

import psutil
import warp as wp
from speed import ROOT, report, seconds

import smemcheck

ROUNDS = 3
THREADS = 128
wp.set_module_options({"enable_backward": False})


@wp.func_native("__syncthreads();")
def barrier(): ...


@wp.kernel
def reverse_rows(values: wp.array3d(dtype=float), sweeps: int):
    block, thread = wp.tid()
    for _ in range(sweeps):
        for row in range(values.shape[1]):
            value = values[block, row, THREADS - 1 - thread]
            barrier()
            values[block, row, thread] = value + 1.0
        barrier()


@wp.kernel(module="unique", enable_backward=False)  # the CPU cannot compile `barrier`
def iterate(values: wp.array(dtype=float)):
    value = values[wp.tid()]
    for _ in range(values.shape[0] // 10_000):
        value = wp.sqrt(value + 1.0)
    values[wp.tid()] = value


def mujoco():
    program = ROOT / "tests" / "real_projects" / "programs" / "mujoco_steps.py"
    sides = [(program,), ("-m", "smemcheck", "sanitize", "--gpu", "h100", program)]
    for what, steps, rounds, target in (("cold", 3, 1, 2), ("with a warm cache", 300, ROUNDS, 3)):
        times = [[seconds(*side, steps, statuses=[0]) for side in sides] for _ in range(rounds)]
        plain, watched = map(min, zip(*times, strict=True))
        figure = f"{watched:.1f} s against {plain:.1f} s, {watched / plain:.2f}x"
        report(f"{steps} MuJoCo Warp steps, {what}", figure, f"{target}x", watched <= target * plain)


def one_size(blocks, rows, sweeps):
    """Print the time of a watched launch and the memory that it adds. Peak memory needs a process of its own."""
    with smemcheck.sanitize():
        small, large = (wp.ones((*shape, THREADS)) for shape in ((1, 1), (blocks, rows)))
        wp.launch_tiled(reverse_rows, dim=[1], inputs=[small, 1], block_dim=THREADS)
        before, started = psutil.Process().memory_info().rss, time.process_time()
        wp.launch_tiled(reverse_rows, dim=[blocks], inputs=[large, sweeps], block_dim=THREADS)
        print(time.process_time() - started, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)


def measured(blocks, rows, sweeps):
    command = [sys.executable, "-c", f"import sanitize; sanitize.one_size({blocks}, {rows}, {sweeps})"]
    runs = [subprocess.check_output(command, cwd=ROOT / "benchmarks", text=True).split()[-2:] for _ in range(ROUNDS)]
    return [min(map(float, column)) for column in zip(*runs, strict=True)]


def scale():
    for what, small, large, most_memory in (
        ("blocks", (1000, 10, 1), (10000, 10, 1), 13),
        ("elements of one block", (1, 10000, 1), (1, 100000, 1), 13),
        ("sweeps over the same elements", (1, 10000, 1), (1, 10000, 10), 1.3),
    ):
        (time_before, memory_before), (time_after, memory_after) = measured(*small), measured(*large)
        slower, larger = time_after / time_before, memory_after / memory_before
        figure = f"time {slower:.1f}x, memory {larger:.1f}x"
        report(f"ten times the {what}", figure, f"13x, {most_memory}x", slower <= 13 and larger <= most_memory)
        elements = large[0] * large[1] * THREADS
        accesses = 2 * elements * large[2]
        print(f"  {1e9 * time_after / accesses:.0f} ns an access, {memory_after / elements:.0f} B an element")


def plain():
    def fastest(device):
        values = wp.ones(1_000_000, device=device)

        def launch():
            wp.launch(iterate, dim=len(values), inputs=[values], device=device)
            wp.synchronize()

        return min(timeit.repeat(launch, number=1, repeat=ROUNDS + 1))

    on_cpu = fastest("cpu")
    with smemcheck.sanitize():
        ratio = fastest("cuda:0") / on_cpu
    report("a kernel that does not cooperate", f"{ratio:.2f}x its time on the CPU device", "1.1x", ratio <= 1.1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"WARP_CACHE_PATH": f"{folder}/warp", "SMEMCHECK_CACHE_DIR": f"{folder}/smemcheck"}
        for benchmark in (mujoco, scale, plain):
            if benchmark.__name__ in sys.argv or not sys.argv[1:]:
                benchmark()
