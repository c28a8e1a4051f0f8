"""This module holds short texts that change when a file, a folder of sources or smemcheck itself does."""

import functools
import os
import stat
import sys

import smemcheck
from smemcheck.support.files import digest

_LARGEST_HASHED = 1 << 20


def fingerprint(path: str, by_content: bool) -> str:
    """Small files of the project count by their bytes. Installed and large ones count by their size and times."""
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return "folder"
        if by_content and not stat.S_ISREG(status.st_mode):
            return os.urandom(8).hex()  # nobody knows what a pipe or a device will give next
        if by_content and status.st_size <= _LARGEST_HASHED:
            with open(path, "rb") as stream:
                return "=" + digest(stream.read())
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    except OSError:
        return "absent"


def sources_in(folder: str) -> list[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [fingerprint(os.path.join(folder, name), False) for name in names if name.endswith((".py", ".h"))]


@functools.cache
def own_version() -> str:
    """Return a version of smemcheck and Python. It goes by the files, so that an edited checkout counts as another."""
    folders = sorted(
        parent for parent, _, _ in os.walk(os.path.dirname(smemcheck.__file__)) if "__pycache__" not in parent
    )
    return digest(smemcheck.__version__, sys.version, *(each for folder in folders for each in sources_in(folder)))
