"""Needs a package index, so it is a group of its own."""

import sys
import venv

import pytest

from tests.support import FAULTY, ROOT


@pytest.mark.parametrize("way", ["git", pytest.param("wheel", marks=pytest.mark.exhaustive)])
def test_an_install_runs_outside_the_checkout(workspace, tmp_path, monkeypatch, way):
    venv.create(tmp_path / "environment")
    python = tmp_path / "environment" / "bin" / "python"
    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        workspace.execute(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (source,) = tmp_path.glob("smemcheck-*.whl")
    installed = workspace.execute(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", source)
    assert installed.returncode == 0, installed.stderr
    workspace.write("kernels.py", FAULTY)
    # As for a new user: the cache is in its usual place, and no package has bytecode yet.
    monkeypatch.delenv("SMEMCHECK_CACHE_DIR")
    monkeypatch.delenv("WARP_CACHE_PATH")
    workspace.environment = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home" / ".cache")}
    done = workspace.execute(python.with_name("smemcheck"), "check")
    assert "error[tile-overrun]" in done.stdout
    assert list((tmp_path / "environment").rglob("smemcheck/py.typed"))
    # It compiles the package's C++ with no compiler on the PATH.
    workspace.environment["PATH"] = str(python.parent)
    done = workspace.execute(python.with_name("smemcheck"), "sanitize", ROOT / "samples/sanitize/relax_springs.py")
    assert "error[data-race]" in done.stdout, done.stdout + done.stderr
