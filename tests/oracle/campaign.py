"""Generate kernels, measure them, and compare smemcheck with what was measured, on the installed Warp.

Measurements stay in the folder, so an interrupted step goes on, and `compare` can be repeated after a fix. `measure`
needs Linux and Warp 1.18 or later, and takes about a second a kernel. A seed's kernels depend on the release of
Hypothesis; the published figures used 6.168.3.

Method. Hypothesis combines every tile builtin with tiles of one to four axes, views, branches, loops, helpers,
callbacks, native snippets and backward passes. Each kernel is launched for every combination of its branches, so
`needed` must equal the peak, and the reported rules must be exactly those that the run broke, thread rules aside.

  peak           the highest offset that the allocator reaches; scratch that is __shared__ on CUDA is counted apart
  request        read from the build that is launched, less the scratch that a CPU build adds for LU and LDLT
  overrun        each allocation has a 1 MiB slot, and each access is held to its size, rounded up to 16 bytes
  wrong index    each index and view is checked on each axis
  dangling view  slots are never reused, so an access to a freed one is seen
  null access    an access through a pointer that was never set

`confirm` runs a program on a GPU twice: padded, with an allocator that prints its offset, and on stock Warp.
tests/cases/found holds the smallest example of each fault that the oracle has shown.

Limits. MathDx does not run on the CPU: the oracle assumes that a solver reads each operand as a dense matrix, and the
generator never multiplies a helper's parameter. Overruns are measured only on the CPU. Static memory, GPU limits and
raw pointers in snippets are not measured. A case is one kernel in one module, and never a generic one.
"""

import dataclasses
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.oracle import gpu
from tests.oracle.cpu import Oracle
from tests.oracle.instrument import instrument_for_gpu
from tests.oracle.measurement import Measurement
from tests.oracle.steps import append_rows, in_parallel, read_rows, run_step

OWN_FFT = "'enable_mathdx_fft': False"
# Only some threads call a reduction's callback, so the barriers of its tiles could hang a GPU.
DIVERGENT_BARRIER = "wp.tile_reduce(scalar"


def measure(folder, count, seed, jobs):
    """Generate kernels and run them on the CPU."""
    from tests.oracle.generator.cases import cases, sample, tile_builtins

    folder.mkdir(parents=True, exist_ok=True)
    paths = [case.save(folder) for case in sample(cases(tile_builtins()), seed, count)]
    with Oracle(jobs) as oracle:
        append_rows(
            folder / "cpu.jsonl", paths, in_parallel(lambda path: dataclasses.asdict(oracle.measure(path)), jobs)
        )


def confirm(folder, count, jobs):
    """Run the first kernels that ran on the CPU on a GPU, and those with an FFT a second time with MathDx's."""
    paths = [folder / name for name, row in read_rows(folder / "cpu.jsonl").items() if not row["failure"]]
    paths = [path for path in paths if DIVERGENT_BARRIER not in path.read_text()][:count]
    for path in [path for path in paths if OWN_FFT in path.read_text()]:
        paths.append(path.with_stem(f"{path.stem}_mathdx"))
        paths[-1].write_text(path.read_text().replace(OWN_FFT, ""))
    with tempfile.TemporaryDirectory() as site:
        instrument_for_gpu(Path(site))

        def confirm_one(path):
            return {**dataclasses.asdict(gpu.measure(path, site)), "outcome": gpu.outcome(path)}

        append_rows(folder / "gpu.jsonl", paths, in_parallel(confirm_one, jobs))


def gpu_disagreements(report, row, on_cpu):
    from tests.oracle.properties import size_disagreements

    on_gpu = Measurement.from_json(row)
    wrong = [] if on_gpu.failure else size_disagreements(report, on_gpu)
    if on_cpu and not on_gpu.failure:
        sizes = [{name: (p.requested, p.peak) for name, p in side.passes.items()} for side in (on_cpu, on_gpu)]
        wrong += [f"the oracle differs from the GPU: {sizes}"] * (sizes[0] != sizes[1])
    if report.ok and row["outcome"] != "ran" and not row["outcome"].startswith("did not run"):
        wrong.append(f"passed, but failed on the GPU: {row['outcome']}")
    return wrong


def compare(folder):
    """Analyze every measured kernel. Exit 1 on any disagreement."""
    from tests.oracle.properties import analyze, disagreements

    on_cpu = {name: Measurement.from_json(row) for name, row in read_rows(folder / "cpu.jsonl").items()}
    on_gpu = read_rows(folder / "gpu.jsonl")
    ran = {name: measurement for name, measurement in on_cpu.items() if not measurement.failure}
    tally = Counter({"generated": len(on_cpu), "ran": len(ran), "disagreed": 0})
    crashed = [name for name, measurement in on_cpu.items() if measurement.crashed]
    for name in dict.fromkeys([*ran, *crashed, *on_gpu]):
        report, wrong = analyze(folder / name), []
        if name in crashed:
            wrong.append(f"the oracle could not measure it: {on_cpu[name].failure}")
        if name in ran:
            wrong += disagreements(report, ran[name])
            tally.update([*ran[name].faults, *["null access"] * ran[name].null_access] or ["sound"])
            tally["with a backward pass"] += "backward" in ran[name].passes
        if name in on_gpu:
            wrong += gpu_disagreements(report, on_gpu[name], ran.get(name))
            tally["GPU: measured"] += not on_gpu[name]["failure"]
            tally[f"GPU: {'passed' if report.ok else 'failed'} the check, {on_gpu[name]['outcome'].split(':')[0]}"] += 1
        tally["disagreed"] += bool(wrong)
        for problem in wrong:
            print(f"{folder / name}: {problem}", flush=True)
    for label, count in sorted(tally.items()):
        print(f"{count:6} {label}")
    return 1 if tally["disagreed"] or not ran else 0


if __name__ == "__main__":
    steps = {measure: {"count": 600, "seed": 0, "jobs": 1}, confirm: {"count": 50, "jobs": 1}, compare: {}}
    sys.exit(run_step(__spec__.name, __doc__, steps))
