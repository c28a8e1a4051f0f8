"""Matching kernels to a baseline whose keys have changed."""

import json

import pytest
from msgspec.structs import replace

from smemcheck.config.project import Config, Project
from smemcheck.engine import baseline
from smemcheck.engine.policy import policy_of
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span
from smemcheck.support.errors import UsageError


@pytest.fixture
def project(workspace):
    return Project(str(workspace.folder), Config(baseline=str(workspace.folder / "b.json")))


@pytest.fixture
def old(workspace, project):
    span = Span(str(workspace.write("sub/k.py", "")), 1)
    kernel = Kernel("k", span, "warp", Pass(256, 256), block_dim=64, arguments={"n": 64})
    baseline.update(project, [kernel, replace(kernel, name="guessed", probed=True)], prune=True)
    return kernel


def held_to(project, *kernels, whole=True):
    """The last kernel's recorded figures, and what was said."""
    outcome = Outcome()
    policy = policy_of(project).matched(kernels, outcome, whole=whole)
    return policy.allowance(kernels[-1]).recorded, [type(each).__name__ for each in (*outcome.gaps, *outcome.notes)]


def test_probed_kernels_are_neither_written_nor_missed(workspace, project, old):
    assert list(json.loads((workspace.folder / "b.json").read_text())["kernels"]) == ["sub/k.py:k(n=64, block_dim=64)"]
    assert held_to(project, old, replace(old, arguments={"n": 16}, probed=True)) == ({}, [])


@pytest.mark.parametrize("change", [{"block_dim": 128}, {"arguments": {"n": 128}}])
def test_a_kernel_whose_key_changed_is_held_to_its_old_entry(project, old, change):
    assert held_to(project, replace(old, **change)) == ({"forward": 256}, [])


def test_a_moved_file_is_followed_and_a_namesake_is_not(workspace, project, old):
    other = replace(old, span=Span(str(workspace.write("new.py", "")), 1))
    assert held_to(project, old, other) == ({}, ["Label"])
    (workspace.folder / "sub/k.py").unlink()
    assert held_to(project, other) == ({"forward": 256}, [])


def test_further_arguments_are_named_and_not_failed(project, old):
    further = replace(old, arguments={"n": 128})
    assert held_to(project, old, further) == ({}, ["Label"])
    assert held_to(project, further, whole=False) == ({}, ["Label"])


def test_a_baseline_that_matches_nothing_does_not_pass(project, old):
    assert held_to(project, replace(old, name="renamed")) == ({}, ["Gap"])


def test_from_a_subfolder_keys_keep_their_root(workspace, project, old):
    below = replace(project, root=str(workspace.folder / "sub"))
    assert held_to(below, old) == ({"forward": 256}, [])
    before = (workspace.folder / "b.json").read_text()
    baseline.update(below, [old], prune=True)
    assert (workspace.folder / "b.json").read_text() == before


@pytest.mark.parametrize(
    ("kernels", "cause"),
    [
        ('"a.py:k()": {"forward": 8.5}', "the entry `a.py:k.*Expected `int`"),
        ("\n// mine\n", "line 2 is not JSON.*'// mine'"),
        ('"a.py:k()": {"forward": 8}, "a.py:k()": {"forward": 16}', "is there twice"),
        ('"a.py:k()": {"forward": NaN}', "the entry `a.py:k.*Expected `int`"),
        ('\n<<<<<<< HEAD\n"a.py:k()": {"forward": 8}\n=======\n', "merge conflict"),
    ],
)
def test_a_damaged_baseline_is_refused_with_its_cause(workspace, project, kernels, cause):
    workspace.write("b.json", f'{{"smemcheck_baseline": 1, "kernels": {{{kernels}}}}}')
    with pytest.raises(UsageError, match=cause):
        baseline.read(project)


def test_an_empty_file_passes_nothing_and_can_be_filled(workspace, project, old):
    workspace.write("b.json", "")
    with pytest.raises(UsageError, match="it is empty"):
        baseline.read(project)
    baseline.update(project, [old], prune=True)
    assert held_to(project, old) == ({"forward": 256}, [])


def test_whole_numbers_as_other_tools_write_them(workspace, project):
    workspace.write("b.json", '{"smemcheck_baseline": 1.0, "kernels": {"k": {"forward": 8.0, "backward": "16"}}}')
    assert baseline.read(project).entries == {"k": {"forward": 8, "backward": 16}}
