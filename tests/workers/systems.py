"""Systems with fewer means against native writes, and what a test must find unchanged."""

import os
import platform
import sys
from pathlib import Path

import pytest

from smemcheck.workers.protection import landlock, seccomp

# As in a container that forbids them: these system calls fail in each Python that starts.
FORBIDDING = """
import ctypes, struct
steps = [(0x20, 0, 0, 0)]
for number in {numbers}:
    steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50026)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in [*steps, (0x06, 0, 0, 0x7FFF0000)]))
if __import__("os").environ.pop("FORBID", None):
    libc, word = ctypes.CDLL(None), ctypes.c_ulong
    assert libc.prctl(38, word(1), word(0), word(0), word(0)) == 0
    assert libc.prctl(22, word(2), struct.pack("HP", len(steps) + 1, ctypes.addressof(code))) == 0
"""


def keep_only(means, folder, monkeypatch):
    """Workers that start from now on have "seccomp", "landlock" or "nothing"."""
    if sys.platform != "linux" or not {"seccomp": seccomp.is_supported(), "landlock": landlock.version() >= 3}.get(
        means, True
    ):
        pytest.skip(f"needs Linux with {means}")
    numbers = {"landlock": 444, "seccomp": seccomp.ARCHITECTURES[platform.machine()].seccomp_call}
    site = folder / "site-packages"
    site.mkdir()
    (site / "sitecustomize.py").write_text(
        FORBIDDING.format(numbers=[n for name, n in numbers.items() if name != means])
    )
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])))
    monkeypatch.setenv("FORBID", "1")


def state(folder):
    paths = [path for path in Path(folder).rglob("*") if "cache" not in path.relative_to(folder).parts]
    return {
        path: (path.lstat().st_mode, path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths
    }
