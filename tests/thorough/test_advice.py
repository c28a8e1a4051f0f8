"""What a report suggests works when pasted."""

import json
import re
import shlex

import pytest

from smemcheck.cli.grid_syntax import points_from
from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.source import Span
from smemcheck.rule_support.commands import explain_command
from tests.support import FACTORY, FAULTY, SOUND

SCENE = """
import types
import warp as wp


def make(scene):
    size = scene.size

    @wp.kernel(enable_backward=False)
    def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
        wp.tile_store(dst, wp.tile_load(src, shape=size, storage="shared"))

    return kernel


def test_sizes():
    a = wp.zeros(30_000, device="cuda:0")
    for size in (30_000, 64):
        wp.launch_tiled(make(types.SimpleNamespace(size=size)), dim=[1], inputs=[a, a], block_dim=64)
"""


def pasted(workspace, report, word):
    (command,) = (each for each in re.findall(r"`(smemcheck [^`]*)`", report.stdout) if word in each)
    return workspace.run(*shlex.split(command)[1:])


def test_the_fix_and_the_baseline_commands_repeat_what_was_named(workspace):
    named, other = workspace.write("my code/a.py", FAULTY), workspace.write("other.py", FAULTY)
    workspace.write("my code/b.py", SOUND)
    recorded = {"smemcheck_baseline": 1, "kernels": {"my code/b.py:stage(block_dim=256)": {"forward": 4}}}
    baseline = workspace.write("b.json", json.dumps(recorded))
    report = workspace.run("check", "my code", "--exit-zero", "--baseline", "b.json")
    before = named.read_text()
    pasted(workspace, report, "--fix")
    assert (named.read_text() != before, other.read_text()) == (True, before)
    assert pasted(workspace, report, "--update-baseline").returncode == 0
    assert '{"forward": 2048}' in baseline.read_text()


def test_explain_reaches_a_factory_beside_the_program_and_run_names_no_fix_command(workspace):
    workspace.write("my tools/made.py", FACTORY)
    launch = "wp.launch_tiled(make(30_000, wp.float32), dim=[1], inputs=[wp.zeros(30_000)] * 2, block_dim=64)"
    workspace.write("my tools/main.py", f"import warp as wp\nfrom made import make\n{launch}\n")
    report = workspace.run("run", "--gpu", "sm_86", "--no-backward", "my tools/main.py")
    explained = pasted(workspace, report, "explain")
    assert "requests 120,000 B" in explained.stdout
    assert "does not fit sm_86" in explained.stdout
    assert "--fix" not in report.stdout


def test_explain_gives_a_kernel_the_largest_size_that_the_tests_give_it(workspace):
    workspace.write("test_scene.py", SCENE)
    workspace.write("pyproject.toml", '[tool.smemcheck]\ngpus = ["sm_86"]\ntests = ["test_scene.py"]\n')
    explained = pasted(workspace, workspace.run("check"), "explain")
    assert re.findall(r"requests (\S+) B", explained.stdout) == ["120,000"]
    assert "give the line of its `def`" in workspace.run("explain", "test_scene.py:2").stderr


@pytest.mark.parametrize(
    ("value", "read"),
    [
        *((each, each) for each in (-3, 0.5, True, "Cone.ELLIPTIC", "a, b", "7", "true", "it's [x]", "../x", "")),
        (None, "None"),
        ([[8], [1, "a"], []], ((8,), (1, "a"), ())),
    ],
)
def test_a_factorys_arguments_survive_the_shell(value, read):
    kernel = Kernel("k", Span(__file__, 1), "warp", Pass(0, 0), arguments={"n": value}, factory="m:make")
    *_, assignment = shlex.split(explain_command(kernel, "sm_86", Settings()))
    assert repr(points_from([assignment])) == repr(({"n": read},))
