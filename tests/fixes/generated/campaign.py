"""Generates programs around each fixable fault, applies the safe fixes, and compares with what was meant.

Each program comes with the one that its author meant. Both run on Warp's CPU blocks, and their results and gradients
must agree. Where Warp's own gradient of the intended program is wrong, a finite difference decides. A program that can
mean several things must keep its finding.
"""

import argparse
import ast
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.fixes.generated import threads, tiles
from tests.fixes.generated.program import HEADER
from tests.support import ROOT, Workspace

FAMILIES = threads.FAMILIES | tiles.FAMILIES
_BATCH = 50  # kernels in a module, which share its import and its compile
_CHECK = ("check", "faulty.py", "--gpu", "sm_90", "--compile", "never", "--no-cache", "--jobs", "1")
_SECONDS = 600

SAME, LEFT, NO_FINDING = "fixed, with the same numbers", "left to the author", "no finding"


class Outcome(NamedTuple):
    family: str
    verdict: str  # one of the three above, or what went wrong
    has_gradients: bool
    text: str

    @property
    def is_wrong(self):
        return self.verdict not in (SAME, LEFT, NO_FINDING)


def generated(seed, count):
    """By name. Every family comes once before any is drawn, and no program comes twice."""
    source, programs = random.Random(seed), {}
    families = iter(FAMILIES)
    while len(programs) < count:
        family = next(families, None) or source.choices(list(FAMILIES), list(FAMILIES.values()))[0]
        program = family(source)
        programs.setdefault(program.text(""), (f"{family.__name__}_{len(programs)}", program))
    return dict(programs.values())


def outcomes(programs, folder, cuda=""):
    """`cuda` is an architecture for which the fixed programs must compile too."""
    workspace = Workspace(folder)
    faulty = HEADER + "".join(program.text(name) for name, program in programs.items())
    path = workspace.write("faulty.py", faulty.encode())
    _set_budgets(workspace, programs)
    findings = workspace.report(*_CHECK, "--fix")["findings"]
    unchecked = [each["message"] for each in findings if each["severity"] == "unchecked"]
    assert not unchecked, unchecked
    left = {each["kernel"] for each in findings}
    before, after = _parts(faulty, programs), _parts(path.read_text(), programs)
    verdicts = {name: LEFT if name in left else NO_FINDING for name in programs}
    fixed = [name for name in programs if name not in left and before[name] != after[name]]
    verdicts |= {name: "fixed, though it can mean several things" for name in fixed if not programs[name].meant}
    verdicts |= _executed(workspace, {name: programs[name] for name in fixed if programs[name].meant}, after, cuda)
    return [
        Outcome(
            name.rpartition("_")[0], verdicts[name], program.has_gradients, f"{before[name]}\n# became{after[name]}"
        )
        for name, program in programs.items()
    ]


def _set_budgets(workspace, programs):
    """Just under what each needs, or by more than one 4x4 tile, so that rewrites have to be combined."""
    large = {name: program for name, program in programs.items() if program.is_too_large}
    workspace.write("large.py", (HEADER + "".join(each.text(name) for name, each in large.items())).encode())
    lines = ["[tool.smemcheck.budgets]"]
    for at, row in enumerate(workspace.report("check", "large.py", *_CHECK[2:])["kernels"] if large else []):
        needed = max(row[each]["requested"] for each in ("forward", "backward") if row[each])
        lines.append(f'"faulty.py:{row["name"]}" = {max(needed - (1 if at % 6 else 65), 1)}')
    workspace.write("pyproject.toml", "\n".join(lines))


def _parts(text, names):
    """The definitions of each program, and under "" all the rest."""
    parts, lines = dict.fromkeys(["", *names], ""), text.splitlines(keepends=True)
    for node in ast.parse(text).body:
        name = getattr(node, "name", "").removeprefix("helper_").removeprefix("launch_")
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
        parts[name if name in names else ""] += "\n" + "".join(lines[first - 1 : node.end_lineno])
    return parts


def _executed(workspace, programs, fixed, cuda):
    """Where the module does not build or its process dies, halving it finds the program to blame."""
    if not programs:
        return {}
    files = [
        workspace.write("fixed.py", "".join(fixed[name] for name in ["", *programs]).encode()),
        workspace.write(
            "meant.py", (HEADER + "".join(each.text(name, meant=True) for name, each in programs.items())).encode()
        ),
    ]
    command = [sys.executable, "-m", "tests.fixes.generated.execution", *files, cuda, *programs]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=_SECONDS)
    if done.returncode == 0:
        verdicts = dict(line.partition(" ")[::2] for line in done.stdout.splitlines())
        return {name: SAME if verdicts[name] == "same" else verdicts[name] for name in programs}
    items = list(programs.items())
    if len(items) == 1:
        return {items[0][0]: f"it does not build or run: {(done.stdout + done.stderr)[-1500:]}"}
    halves = [dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])]
    return {name: verdict for half in halves for name, verdict in _executed(workspace, half, fixed, cuda).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--programs", type=int, required=True)
    parser.add_argument("--cuda-every", type=int, default=4, metavar="N", help="compile every Nth module for sm_90")
    options = parser.parse_args()
    items, found = list(generated(options.seed, options.programs).items()), []
    built_for_cuda = 0
    for number, start in enumerate(range(0, len(items), _BATCH), 1):
        cuda = "" if number % options.cuda_every else "90"
        with tempfile.TemporaryDirectory() as folder:
            batch = outcomes(dict(items[start : start + _BATCH]), Path(folder), cuda)
        found += batch
        built_for_cuda += sum(each.verdict == SAME for each in batch if cuda)
        for each in filter(lambda each: each.is_wrong, batch):
            print(f"WRONG: {each.verdict}{each.text}")
        print(f"{len(found)} programs, {sum(each.is_wrong for each in found)} wrong", flush=True)
    counts = Counter((each.family, "wrong" if each.is_wrong else each.verdict) for each in found)
    for verdict in (SAME, LEFT, NO_FINDING, "wrong"):
        by_family = {family: count for (family, each), count in sorted(counts.items()) if each == verdict}
        print(f"{verdict}: {sum(by_family.values())} {by_family}")
    print("with gradients compared:", sum(each.verdict == SAME and each.has_gradients for each in found))
    print("also compiled for CUDA:", built_for_cuda)
    return any(each.is_wrong for each in found)


if __name__ == "__main__":
    sys.exit(main())
