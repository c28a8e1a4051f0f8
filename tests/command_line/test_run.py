import json

import pytest

from smemcheck.cli.options import parse
from tests.support import FACTORY, rules

PROGRAM = """
import sys
import warp as wp
from lib import make

device = wp.get_device("cuda:0")
n = int(sys.argv[1]) if device.is_cuda and device.arch >= 80 else 4
a = wp.zeros(n, dtype=float, device=device)
print("chatter")
wp.launch_tiled(make(n), dim=[1], inputs=[a, a], block_dim=128)
"""


@pytest.fixture(autouse=True)
def library(workspace):
    workspace.write("lib.py", FACTORY)


@pytest.mark.slow
def test_each_gpu_gets_the_kernels_that_the_program_picks_for_it(workspace):
    workspace.write("main.py", PROGRAM)
    report = workspace.report("run", "--gpu", "t4", "--gpu", "rtx4090", "--gpu", "h100", "-m", "main", "28000", "--gpu")
    found = [(row["arguments"], list(row["forward"]["gpus"]), row["launch"]["line"]) for row in report["kernels"]]
    assert found == [
        ({"n": 4, "dtype": "float"}, ["sm_75"], 9),
        ({"n": 28000, "dtype": "float"}, ["sm_89", "sm_90"], 9),
    ]
    assert [(each["severity"], each["pass"]) for each in report["findings"]] == [
        ("error", "forward"),
        ("warning", "backward"),
    ]


def test_a_program_that_launches_nothing_is_not_told_to_use_run(workspace):
    workspace.write("main.py", "import warp\n")
    done = workspace.run("run", "--format", "json", "main.py", "--gpu", "t4")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["rule"]) == (2, "unchecked")
    assert "`--gpu` went to the program" in done.stderr
    assert finding["help"].startswith("the program launched none")


@pytest.mark.slow
def test_the_offered_configuration_repeats_the_run(workspace):
    workspace.write("main.py", PROGRAM)
    seen = workspace.report("run", "--gpu", "a100", "main.py", "100")
    workspace.write("pyproject.toml", seen["suggested_configuration"])
    (row,) = workspace.report("check", "--gpu", "a100")["kernels"]
    assert (row["forward"], row["block_dim"]) == (seen["kernels"][0]["forward"], 128)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("assert a.numpy().all()", "AssertionError"),
        ("while not a.numpy().any(): pass", "timed out"),
        ("sys.exit(3)", "sys.exit(3)"),
    ],
)
def test_what_was_seen_before_the_program_stopped_is_reported(workspace, ending, cause):
    workspace.write("main.py", PROGRAM + ending)
    report = workspace.report("run", "--gpu", "a100", "--timeout", "8", "main.py", "100")
    (finding,) = report["findings"]
    assert (report["status"], len(report["kernels"]), finding["file"], finding["line"]) == (2, 1, "main.py", 10)
    assert cause in finding["message"]


def test_a_configured_script(workspace):
    workspace.write("examples/main.py", PROGRAM)
    workspace.write("pyproject.toml", '[tool.smemcheck]\ngpus = ["sm_86"]\nscripts = ["examples/main.py 28000"]\n')
    assert rules(workspace.report("check")) == ["over-limit"]


def test_no_test_passes_in_a_dry_run(workspace):
    body = PROGRAM.replace("int(sys.argv[1])", "8")
    workspace.write("test_it.py", f"{body}\ndef test_zero():\n    assert not a.numpy().any()\n")
    report = workspace.report("run", "--allow-writes", "--gpu", "a100", "-m", "pytest", "--junitxml", "results.xml")
    assert len(report["kernels"]) == 1
    assert 'skipped="1" tests="1"' in (workspace.folder / "results.xml").read_text()


@pytest.mark.parametrize(
    ("typed", "module", "program", "named"),
    [
        ("main.py --gpu=t4 --steps 1 --strict --help", None, "main.py --gpu=t4 --steps 1 --strict --help", 2),
        ("-m main --format json", ["main", "--format", "json"], "", 1),
        ("--gpu t4 -- main.py --gpu 0", None, "main.py --gpu 0", 0),
        ("-- -m main --gpu 0", ["main", "--gpu", "0"], "", 0),
    ],
)
def test_the_program_gets_all_that_follows_its_name(typed, module, program, named):
    options = parse(["run", *typed.split()])
    assert (options.module, options.program, len(options.misplaced)) == (module, program.split(), named)
