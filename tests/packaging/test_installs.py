"""Needs a package index, so it is a group of its own."""

import sys
import venv

import pytest

from tests.support import FAULTY, ROOT


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_outside_the_checkout(workspace, tmp_path, way):
    venv.create(tmp_path / "environment")
    python = tmp_path / "environment" / "bin" / "python"
    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        workspace.execute(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (source,) = tmp_path.glob("smemcheck-*.whl")
    installed = workspace.execute(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", source)
    assert installed.returncode == 0, installed.stderr
    workspace.write("kernels.py", FAULTY)
    done = workspace.execute(python.with_name("smemcheck"), "check")
    assert (done.returncode, done.stdout.partition(":")[0]) == (1, "error[tile-overrun]")
    assert list((tmp_path / "environment").rglob("smemcheck/py.typed"))
