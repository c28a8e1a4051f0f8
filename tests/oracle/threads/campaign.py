"""Generate kernels whose threads may go wrong, measure them, and compare smemcheck with what was measured.

Measurements stay in the folder, so an interrupted step goes on, and `compare` can be repeated after a fix. `measure`
needs Linux and Warp 1.18 or later, and takes about 0.25 s a program. Rules were tuned on seeds 0 to 2 and 1001, so
those do not give held-out figures.

Method. Programs come in pairs that differ in one bound, mask, offset or condition, and the oracle decides which are
faulty. They combine element accesses, scatters, views, reductions, products and snippets under branches, loops and
helpers, in 4 blocks of 32 to 128 threads. The oracle runs whole blocks as fibers, with Warp's CUDA code in place of its
CPU code, whose barriers differ. It records each thread's shared accesses and barriers, and a program counts under its
first fault:

  tile-overrun        an index or a window is off an axis of its tile, or an element is outside its allocation
  divergent-barrier   a thread waits while another waits in another call, statement or iteration, or has ended
  data-race           two threads touch a word between barriers, and another order would change the result
  repeated-update     every thread adds the same amount to one element, or reads it and writes it back changed
  uninitialized-read  a word is read that nothing has written since its tile was allocated
  misaligned-access   a 16-byte access or an aligned=True copy is at an address or pitch that does not allow it
  out-of-bounds       a load or store starts before its array, or passes its end with no bounds check
  wrong-strides       a reshape reorders the elements, or a broadcast to one axis leaves some out
  block-mismatch      a load or store is in a block that has too few threads for it

`compare` compares rules, not lines, and exits 1 on a false error or an unchecked kernel. `confirm` launches each
program five times on a GPU, after a kernel that leaves NaN in shared memory, and under compute-sanitizer.

Limits. Solvers, FFTs, scans, sorts, stacks, spatial queries, tile_from_thread and elements that are not four bytes wide
are refused, and products are never MathDx's; those rest on the cases that an H100 measured. There is one set of data,
so a race between equal values counts as harmless. A read counts even if its value is unused. Only barriers order
threads, so no axis sum is generated for a block of one warp. A large fault can hide a false finding of the same rule,
which the program's twin is there to show.
"""

import shutil
import sys
import tempfile
from collections import Counter

from tests.oracle.steps import append_rows, in_parallel, read_rows, run_step
from tests.oracle.threads import gpu, verdicts
from tests.oracle.threads.generator.programs import programs
from tests.oracle.threads.oracle import ThreadOracle

PROGRAMS_PER_REPORT = 50


def measure_programs(oracle, generated, folder):
    measured = read_rows(folder / "cpu.jsonl")
    slips = {each.save(folder): each.slip for each in generated if f"{each.name}.py" not in measured}

    def measure_all(paths):
        for path, result in oracle.measure_all(paths):
            yield path, {"slip": slips[path], **result}

    append_rows(folder / "cpu.jsonl", slips, measure_all)


def rows_that_ran(folder):
    return {name: row for name, row in sorted(read_rows(folder / "cpu.jsonl").items()) if "failure" not in row}


def compare_programs(folder, command, jobs):
    rows = rows_that_ran(folder)
    paths = [folder / name for name in rows]
    groups = [paths[start : start + PROGRAMS_PER_REPORT] for start in range(0, len(paths), PROGRAMS_PER_REPORT)]
    for group, findings in in_parallel(lambda group: verdicts.findings_of(group, command), jobs)(groups):
        for path in group:
            yield from verdicts.disagreements(rows[path.name], findings[path.name])


def measure(folder, count, seed, jobs):
    """Generate programs and run them on the CPU."""
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadOracle(jobs) as oracle:
        measure_programs(oracle, programs(seed, count), folder.resolve())
    kinds = Counter()
    for row in read_rows(folder / "cpu.jsonl").values():
        if "failure" in row:
            print(f"{folder / row['case']}: did not run: {row['failure']}")
        kinds["did not run" if "failure" in row else verdicts.kind_of(row)] += 1
    _print_counts(kinds)


def compare(folder, command, jobs):
    """Give every measured program to `smemcheck run`, or `check`. Exit 1 on a false error or an unchecked one."""
    rows, wrong = rows_that_ran(folder), []
    for each in compare_programs(folder, command, jobs):
        print(f"{folder / each.program}: {each.category}: {each.kind}: {each.detail}", flush=True)
        wrong.append(each)
    print(verdicts.summary(rows, wrong))
    return int(not rows or any(each.category in ("false error", "unchecked") for each in wrong))


def confirm(folder, count, jobs, seconds):
    """Run the first programs on a GPU. Exit 1 if one that the oracle found sound goes wrong, or one has no answer."""
    if not shutil.which("compute-sanitizer"):
        sys.exit("confirm needs compute-sanitizer on the PATH")
    rows = {folder / name: row for name, row in list(rows_that_ran(folder).items())[:count]}

    def run_and_print(paths):
        for path, result in confirmation.results(paths, jobs):
            print(f"{path.name}: {verdicts.kind_of(rows[path])}: {_shown(result)}", flush=True)
            yield path, result

    with tempfile.TemporaryDirectory() as scratch:
        confirmation = gpu.Confirmation(rows, scratch, seconds)
        append_rows(folder / "gpu.jsonl", rows, run_and_print)

    on_gpu, outcomes, unconfirmed = read_rows(folder / "gpu.jsonl"), Counter(), 0
    for path, row in rows.items():
        result = on_gpu.get(path.name, {"symptoms": {gpu.NO_ANSWER: "the time ran out"}})
        if gpu.NO_ANSWER in result["symptoms"] or (result["symptoms"] and not row["faults"]):
            print(f"{path}: {verdicts.kind_of(row)} on the CPU; on the GPU: {result['symptoms']}")
            unconfirmed += 1
        outcomes[f"{verdicts.kind_of(row)}: {_shown(result)}"] += 1
    _print_counts(outcomes)
    return int(not rows or unconfirmed > 0)


def _shown(result):
    return ", ".join(result["symptoms"]) or "nothing shown"


def _print_counts(counts):
    for label, count in sorted(counts.items()):
        print(f"{count:6} {label}")


if __name__ == "__main__":
    steps = {
        measure: {"count": 300, "seed": 0, "jobs": 1},
        compare: {"command": "run", "jobs": 1},
        confirm: {"count": 100, "jobs": 1, "seconds": 600},
    }
    sys.exit(run_step(__spec__.name, __doc__, steps))
