"""The programs of tests/cases/threads and tests/cases/blocks, against what they did on a GPU."""

import json
from pathlib import Path

import pytest

from tests.support import NEWEST_MEASURED, ROOT, WARP

FOLDER = ROOT / "tests" / "cases" / "threads"
MEASURED = json.loads((FOLDER / "expected.json").read_text())
CASES = {name: row for name, row in MEASURED.items() if row["warp"] == WARP}
LAUNCHER = """
import importlib, sys
sys.path.insert(0, sys.argv[1])
for name in sys.argv[2:]:
    importlib.import_module(name).launch("cuda:0")
"""


def verdict(name, findings):
    """For a sound case its findings, and for a faulty one whether each finding is the one that was measured."""
    own = [each for each in findings if Path(each["file"] or "").stem == name]
    if not CASES[name]["rules"]:
        return [each["message"] for each in own]
    return [
        each["rule"] in CASES[name]["rules"] and CASES[name]["line"] in [place["line"] for place in each["related"]]
        for each in own
    ]


@pytest.mark.parametrize("command", ["run", "check"])
def test_each_faulty_case_has_one_finding_and_each_sound_twin_none(command, workspace):
    assert CASES, f"the cases were not measured on Warp {WARP}; install {NEWEST_MEASURED}"
    workspace.write("launch_all.py", LAUNCHER)
    targets = ["launch_all.py", FOLDER, *CASES] if command == "run" else [FOLDER / f"{name}.py" for name in CASES]
    report = workspace.report(command, "--gpu", "sm_90", *targets)
    assert {Path(each["file"]).stem for each in report["kernels"]} == set(CASES)
    verdicts = {name: verdict(name, report["findings"]) for name in CASES}
    assert verdicts == {name: [True] if row["rules"] else [] for name, row in CASES.items()}


BLOCKS = ROOT / "tests" / "cases" / "blocks"
# Its sound twin updates another array in just the same way, at an index that happens to be a permutation.
MISSED = {"global_wrench_added_plainly"}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "check"])
def test_the_faults_of_blocks_that_the_source_shows(command, workspace):
    cases = {
        name: row for name, row in json.loads((BLOCKS / "expected.json").read_text()).items() if row["warp"] == WARP
    }
    assert cases, f"the cases were not measured on Warp {WARP}; install {NEWEST_MEASURED}"
    workspace.write("launch_all.py", LAUNCHER)
    targets = ["launch_all.py", BLOCKS, *cases] if command == "run" else [BLOCKS / f"{name}.py" for name in cases]
    report = workspace.report(command, "--gpu", "sm_90", *targets)
    assert {Path(each["file"]).stem for each in report["kernels"]} == set(cases)
    missed, false = set(), []
    for name, row in cases.items():
        own = [each for each in report["findings"] if Path(each["file"] or "").stem == name]
        lines = {place["line"] for each in own if each["rule"] in row["rules"] for place in each["related"]}
        if not row["rules"]:
            false += [each["message"] for each in own if not (row.get("needs_data") and each["severity"] == "warning")]
        elif not row.get("needs_data") and lines.isdisjoint([row["line"], *row.get("also", [])]):
            missed.add(name)
    assert (missed, false) == (MISSED & cases.keys(), [])
