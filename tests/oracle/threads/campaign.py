"""Generate kernels whose threads may go wrong, execute them, and compare the static pass with what happened.

A seed is 200 programs, and its rows stay in the folder. So an interrupted `measure` goes on, and ranges of seeds can be
measured at once, or on several machines. It needs Linux, `cc` and Warp 1.18 or later. Rules were tuned on seeds below
1,000, so those do not give held-out figures.

Method. Programs come in pairs that differ in one bound, mask, size, stride or condition, and the oracle decides which
are faulty. They combine tile builtins, views, native snippets and global arrays under branches, loops and helpers, in 4
blocks of 32 to 128 threads. A fifth are differentiated. The oracle is the execution of `smemcheck sanitize`, which
shares no model with the static pass. It adds two faults that no execution shows:

  wrong-gradient      the backward pass disagrees with a central difference of the forward pass
  ..., by results     a slip that is legal CUDA, such as a stride that is not the block's, changes the results

A program counts under its first fault. Findings are compared by rule, not by line. `measure` judges those of the
launch, which are `smemcheck run`'s, and `compare` asks the command line again. Both exit 1 on a false finding.
`confirm` launches programs five times on a GPU, after a kernel that leaves NaN in shared memory, and under
compute-sanitizer.

Limits. There is one set of data, and nothing is MathDx's. Execution stops at a wild access or a hang, and findings of
other rules are not judged in such a program. A large fault can hide a false finding of the same rule. The program's
twin is there to show both. Kernels are compiled in batches and not optimised; `--level 1` optimises as `sanitize` does.
"""

import gc
import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.oracle.steps import append_rows, read_rows, run_step
from tests.oracle.threads import batches, gpu, oracle, verdicts
from tests.oracle.threads.generator.programs import programs
from tests.oracle.workers import in_fork

PROGRAMS_PER_SEED = 200
PROGRAMS_PER_REPORT = 50
SECONDS_PER_SEED = 1800
_TO_WARM_UP = 24


def measure_programs(generated, folder, level=0):
    """Code that is not optimised has reads that nothing uses, so a fault that was missed is measured again."""
    paths = {f"{each.name}.py": each.save(folder) for each in generated}
    slips = {name: {"case": name, "slip": each.slip} for name, each in zip(paths, generated, strict=True)}
    rows = {name: slips[name] | row for name, row in oracle.measure_all(paths.values(), level).items()}
    missed = [
        paths[name]
        for name, row in rows.items()
        if any(each.category == "missed" for each in verdicts.disagreements(row, row["findings"]))
    ]
    if missed and not level:
        rows |= {name: slips[name] | row for name, row in oracle.measure_all(missed, 1).items()}
    return {name: verdicts.with_silent_fault(row, rows[name.replace("_b.", "_a.")]) for name, row in rows.items()}


def rows_that_ran(folder):
    rows = {name: row for path in sorted(folder.glob("seed*.jsonl")) for name, row in read_rows(path).items()}
    return {name: row for name, row in rows.items() if "failure" not in row}


def measure(folder, first, seeds, level):
    """Execute the programs of these seeds, and report on all that the folder holds."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        batches.prepare()
        measure_programs(programs(first, _TO_WARM_UP), Path(scratch))  # no fork then has to import or read anything
        gc.disable()  # it would walk every model again and again, and each fork ends soon
        for seed in range(first, first + seeds):
            if not (path := folder / f"seed{seed}.jsonl").exists():
                _measure_seed(programs(seed, PROGRAMS_PER_SEED), Path(scratch), path, level)
    return report(folder)


def _measure_seed(generated, scratch, path, level):
    """Compiled code is never unloaded, so each seed has a process of its own."""
    rows = in_fork(lambda: measure_programs(generated, scratch, level), SECONDS_PER_SEED)
    if "failure" in rows:
        print(f"{path.stem} did not run: {rows['failure']}", flush=True)
        return
    path.with_suffix(".part").write_text("".join(f"{json.dumps(row)}\n" for row in rows.values()))
    path.with_suffix(".part").rename(path)


def report(folder):
    """List the disagreements of all measured programs, and save those programs in the folder."""
    rows = rows_that_ran(folder)
    for path in sorted(folder.glob("seed*.jsonl")):
        for row in (each for each in read_rows(path).values() if "failure" in each):
            print(f"{row['case']}: did not run: {row['failure']}")
    return _report(folder, rows, {name: row["findings"] for name, row in rows.items()})


def compare(folder, command):
    """Give every measured program to `smemcheck run`, or `check`, as it is now."""
    rows, findings = rows_that_ran(folder), {}
    paths = _saved(folder, rows)
    for start in range(0, len(paths), PROGRAMS_PER_REPORT):
        findings |= verdicts.findings_of(paths[start : start + PROGRAMS_PER_REPORT], command)
    return _report(folder, rows, findings)


def _report(folder, rows, findings):
    wrong = [each for name, row in rows.items() for each in verdicts.disagreements(row, findings[name])]
    _saved(folder, [each.program for each in wrong])
    for each in wrong:
        print(f"{folder / each.program}: {each.category}: {each.kind}: {each.detail}")
    print(verdicts.summary(rows, wrong))
    return int(not rows or any(each.category.startswith("false") for each in wrong))


def _saved(folder, names):
    seeds = {int(name.removeprefix("seed").partition("_")[0]) for name in names}
    generated = {f"{each.name}.py": each for seed in seeds for each in programs(seed, PROGRAMS_PER_SEED)}
    return [generated[name].save(folder) for name in names]


def confirm(folder, count, jobs, seconds):
    """Run the first programs on a GPU. Exit 1 if one that the oracle found sound goes wrong, or one has no answer."""
    if not shutil.which("compute-sanitizer"):
        sys.exit("confirm needs compute-sanitizer on the PATH")
    rows = dict(list(rows_that_ran(folder).items())[:count])
    rows = {path: rows[path.name] for path in _saved(folder, rows)}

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
        measure: {"first": 0, "seeds": 1, "level": 0},
        report: {},
        compare: {"command": "run"},
        confirm: {"count": 100, "jobs": 1, "seconds": 600},
    }
    sys.exit(run_step(__spec__.name, __doc__, steps))
