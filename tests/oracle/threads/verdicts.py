"""What smemcheck's static pass says of programs, held against what the oracle measured."""

import dataclasses
import json
import math
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

CATEGORIES = ("missed", "only an effect", "false error", "false warning", "unchecked")
# These slips are legal CUDA, so no execution objects. One is a fault if it changes the results from those of its twin.
SILENT = {
    "block:": ("block-mismatch",),
    "update:": ("repeated-update", "data-race"),
    "strides:": ("wrong-strides",),
    "barrier: return at the start": ("divergent-barrier",),
    "barrier: after a return": ("divergent-barrier",),
}
LAUNCHER = """import runpy, sys
for path in sys.argv[1:]:
    runpy.run_path(path, run_name=path.rsplit("/", 1)[-1].removesuffix(".py"))["launch"]("cuda:0")
"""


def findings_of(paths, command):
    """Each program's findings, or None if the report does not list it. `command` is run or check."""
    paths = [path.resolve() for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "launch_all.py").write_text(LAUNCHER)
        targets = ["launch_all.py", *paths] if command == "run" else paths
        smemcheck = [sys.executable, "-m", "smemcheck", command, "--format", "json", "--gpu", "sm_90"]
        done = subprocess.run([*smemcheck, *targets], capture_output=True, text=True, cwd=scratch)
    if not done.stdout:
        raise RuntimeError(f"smemcheck gave no report: {done.stderr[-2000:]}")
    report = json.loads(done.stdout)
    findings = dict.fromkeys(path.name for path in paths)
    findings |= {Path(kernel["file"]).name: [] for kernel in report["kernels"]}
    for finding in report["findings"]:
        if (name := Path(finding["file"] or "").name) in findings and findings[name] is not None:
            findings[name].append(finding)
    return findings


def with_silent_fault(row, twin):
    """`twin` is the row of the program as it was meant."""
    rules = next((rules for slip, rules in SILENT.items() if row["slip"].startswith(slip)), ())
    sums = (row["checksum"], twin["checksum"])
    is_the_same = None not in sums and math.isclose(*sums, rel_tol=1e-6, abs_tol=1e-4)
    # Memory that the slip leaves unwritten may happen to hold what was meant.
    reads_more = any(each["rule"] == "uninitialized-read" for each in row["faults"]) and not twin["faults"]
    if not rules or (is_the_same and not reads_more):
        return row
    witness = "its results differ from those of its twin"
    silent = [{"rule": rule, "pass": "results", "line": 0, "witness": witness} for rule in rules]
    return row | {"faults": [*row["faults"], *silent]}


def kind_of(row):
    """A program goes by its first fault, since the later ones mostly follow from that."""
    if not row["faults"]:
        return "sound"
    first = row["faults"][0]
    return first["rule"] + {"forward": "", "backward": ", backward", "results": ", by results"}[first["pass"]]


@dataclasses.dataclass(frozen=True)
class Disagreement:
    program: str
    category: str  # one of CATEGORIES
    kind: str
    detail: str


def disagreements(row, findings):
    """A finding is true if the run broke its rule. A faulty program needs one for its first fault."""
    name, broken = row["case"], {rule for fault in row["faults"] for rule in _names_for(fault, row)}
    if findings is None:
        return [Disagreement(name, "unchecked", kind_of(row), "not in the report")]
    wrong = []
    for finding in findings:
        if finding["severity"] == "unchecked":
            wrong.append(Disagreement(name, "unchecked", kind_of(row), finding["message"]))
        elif finding["rule"] not in broken and _is_judged(finding, row):
            detail = f"line {finding['line']}: {finding['message']}"
            wrong.append(Disagreement(name, f"false {finding['severity']}", finding["rule"], detail))
    named = broken & {finding["rule"] for finding in findings}
    if broken and not named & _names_for(row["faults"][0], row):
        category = "only an effect" if named else "missed"
        wrong.append(Disagreement(name, category, kind_of(row), "line {line}: {witness}".format(**row["faults"][0])))
    return wrong


def _is_judged(finding, row):
    """A run that stopped may not have got there. Gradients and unwritten memory take more runs, which faults spoil."""
    forward = {fault["rule"] for fault in row["faults"] if fault["pass"] == "forward"}
    is_spoiled = {"wrong-gradient": bool(forward), "uninitialized-read": "divergent-barrier" in forward}
    return row["complete"] and not is_spoiled.get(finding["rule"])


def _names_for(fault, row):
    """Threads that each take one gradient race for it. More threads than a stack has slots are a mismatch too."""
    if "slots taken" in fault["witness"]:
        return {fault["rule"], "block-mismatch"}
    if fault["pass"] == "results":
        return {each["rule"] for each in row["faults"] if each["pass"] == "results"}
    return {fault["rule"], *["wrong-gradient"] * ((fault["rule"], fault["pass"]) == ("data-race", "backward"))}


def summary(rows, wrong):
    """A Markdown table with a line for each kind of fault, and what slipped in the programs that were missed."""
    programs = Counter(map(kind_of, rows.values()))
    counts = Counter((each.category, each.kind) for each in wrong)
    table = {"kind": ["programs", *CATEGORIES], "---": ["---"] * (1 + len(CATEGORIES))}
    for kind in sorted({*programs, *(each.kind for each in wrong)}):
        table[kind] = [programs[kind], *(counts[category, kind] for category in CATEGORIES)]
    table["all"] = [len(rows), *(sum(each.category == category for each in wrong) for category in CATEGORIES)]
    lines = [f"| {label:32} |" + "".join(f" {cell:>14} |" for cell in cells) for label, cells in table.items()]
    missed = Counter((each.kind, rows[each.program]["slip"]) for each in wrong if each.category == "missed")
    lines += [f"{count:6} missed: {kind} ({slip})" for (kind, slip), count in sorted(missed.items())]
    return "\n".join(lines)
