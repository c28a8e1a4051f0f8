"""`check --fix`, `--unsafe-fixes` and `--diff`."""

import os

import pytest

from tests.support import CASES, ROOT

SAMPLES = ROOT / "samples" / "warp"
DANGLING = (SAMPLES / "signal_window.py").read_text()
ON_A_TAPE = (CASES / "limit_backward_only.py").read_text()
NO_GRADIENTS = ON_A_TAPE.partition("def launch")[0]
GUARDED_WRITE = """
import warp as wp

def make(n):
    @wp.kernel(module="unique", enable_backward=False)
    def kernel(dst: wp.array(dtype=float)):
        block, lane = wp.tid()
        row = wp.tile_zeros(shape=n, dtype=float, storage="shared")
        if lane < 8:
            row[lane] = 1.0
        wp.tile_store(dst, row)

    return kernel
"""
FAST = ("--gpu", "sm_90", "--compile", "never")


def contents(workspace):
    return {path.name: path.read_bytes() for path in workspace.folder.glob("*.py")}


def test_safe_fixes_are_written_and_a_second_run_changes_nothing(workspace):
    windows = workspace.write("windows.py", DANGLING.replace("\n", "\r\n").encode("utf-8-sig"))
    windows.chmod(0o755)
    workspace.write("large.py", (SAMPLES / "blocked_matmul.py").read_text())
    workspace.write("backward.py", NO_GRADIENTS)
    before = contents(workspace)

    done = workspace.run("check", ".", *FAST, "--fix")
    after = contents(workspace)
    assert "its request goes from 393,216 B to 49,152 B" in done.stdout
    assert (done.returncode, after["backward.py"]) == (1, before["backward.py"])
    assert after["windows.py"].startswith(b'\xef\xbb\xbf"""') and b"    return result\r\n" in after["windows.py"]
    assert after["windows.py"].count(b"\n") == after["windows.py"].count(b"\r\n")
    assert os.access(windows, os.X_OK)

    report = workspace.report("check", ".", *FAST, "--fix")
    assert contents(workspace) == after
    assert [(each["file"], each["fix"]["safe"]) for each in report["findings"]] == [("backward.py", False)]


@pytest.mark.slow
def test_a_diff_writes_nothing_and_applies_as_a_patch(workspace):
    path = workspace.write("backward.py", NO_GRADIENTS)
    workspace.write("taped.py", ON_A_TAPE)
    before = contents(workspace)
    done = workspace.run("check", ".", *FAST, "--diff", "--unsafe-fixes")
    assert (done.returncode, contents(workspace)) == (1, before)
    assert "unsafe" in done.stderr
    assert "give up the gradients" in done.stderr and "taped.py" not in done.stdout
    assert workspace.execute("git", "apply", "-p0", workspace.write("fix.patch", done.stdout.encode())).returncode == 0
    assert "@wp.kernel(enable_backward=False)" in path.read_text()


@pytest.mark.slow
def test_one_edit_to_a_factory_is_told_once(workspace):
    workspace.write("made.py", GUARDED_WRITE)
    workspace.write(
        "pyproject.toml", '[tool.smemcheck]\nfactories = [{ call = "made.py:make", arguments = { n = [64, 128] } }]'
    )
    done = workspace.run("check", *FAST, "--fix")
    assert [line for line in done.stdout.splitlines() if line.startswith("fixed")] == [
        "fixed divergent-barrier in `kernel` at made.py:5"
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check --unsafe-fixes", "needs `--fix`"),
        ("check --diff --fix", "cannot go with `--fix`"),
        ("check --diff --format json", "cannot go with `--format json`"),
        ("check --diff --verbose", "cannot go with `--verbose`"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(workspace, arguments, message):
    done = workspace.run(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


@pytest.mark.slow
def test_a_verbose_sweep_lists_each_kernel_and_finding(workspace):
    workspace.write("made.py", GUARDED_WRITE)
    done = workspace.run("sweep", "made.py:make", "n=64,128", *FAST, "--verbose")
    assert all(each in done.stdout for each in ("n=64..128", "(n=128)", "if lane < 8:"))


@pytest.mark.slow
def test_a_helper_is_changed_only_when_all_its_callers_are_checked(workspace):
    path = workspace.write("windows.py", DANGLING)
    helper = DANGLING.partition("@wp.func\ndef ")[2].partition("(")[0]
    workspace.write("other.py", f"from windows import {helper}\n")
    (finding,) = workspace.report("check", "windows.py", *FAST, "--fix")["findings"]
    assert f"other.py may call `{helper}` too" in finding["help"]
    assert (path.read_text(), finding["fix"]["safe"]) == (DANGLING, False)
    assert workspace.report("check", *FAST, "--fix")["findings"] == []
