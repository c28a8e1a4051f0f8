"""This module works out which of the project's files native code may have read, as MuJoCo reads a model.

Python sees nothing of that.
"""

import ctypes
import os
import struct
import sys
import time
from collections.abc import Iterable, Iterator

from smemcheck.support.paths import is_installed

_MOST_FOLDERS = _MOST_FILES = 5000
_NO_DATA = (".py", ".pyc", ".pyi", ".md", ".rst", ".log")
_READ = 0x1 | 0x10  # IN_ACCESS | IN_CLOSE_NOWRITE
_OVERFLOW, _IS_FOLDER = 0x4000, 0x4000_0000
_EVENT = struct.Struct("iIII")


class NativeReads:
    """Linux tells which files any process reads. Elsewhere every data file counts as read."""

    def __init__(self, roots: Iterable[str]) -> None:
        self._started = time.time()
        self._files: list[str] = []
        self._links: list[str] = []  # reading one is reported to the folder of its target
        self._watched: dict[int, str] = {}
        self._is_complete = True
        self._events = _new_inotify()
        for count, folder in enumerate(self._walk(roots)):
            if count == _MOST_FOLDERS:
                self._is_complete = False
                break
            self._watch(folder)

    def since_last_asked(self, supervised: Iterable[str]) -> list[str] | None:
        """Return None if nobody can say, as when one of them has changed since the watch began.

        `supervised` are the files that a supervisor has seen opened, which may lie outside the project.
        """
        files = self._reported()
        if files is None:
            # An empty file may be where the shell sends the report.
            files = [file for file in self._files if os.path.isfile(file) and os.path.getsize(file)]
        files += [file for file in supervised if not file.startswith(("/proc/", "/sys/")) and not file.endswith(".pyc")]
        if not self._is_complete or len(files) > _MOST_FILES:
            return None
        has_changed = any(os.path.exists(file) and os.path.getctime(file) > self._started for file in files)
        return None if has_changed else files

    def _walk(self, roots: Iterable[str]) -> Iterator[str]:
        waiting, seen = [os.path.realpath(root) for root in roots], set()
        while waiting:
            if (folder := waiting.pop()) in seen or is_installed(folder + os.sep):
                continue
            seen.add(folder)
            _, folders, files = next(os.walk(folder), ("", [], []))
            if "pyvenv.cfg" in files or "conda-meta" in folders:
                continue
            yield folder
            kept = [
                name for name in folders if not name.startswith(".") and name not in ("__pycache__", "node_modules")
            ]
            waiting += [os.path.realpath(os.path.join(folder, name)) for name in kept]
            data = [os.path.join(folder, name) for name in files if not name.endswith(_NO_DATA)]
            self._files += data
            self._links += filter(os.path.islink, data)

    def _watch(self, folder: str) -> None:
        if self._events is not None:
            watch = ctypes.CDLL(None).inotify_add_watch(self._events, os.fsencode(folder), _READ)
            self._watched[watch] = folder
            if watch < 0 and os.access(folder, os.R_OK):  # the user's allowance of watches is spent
                os.close(self._events)
                self._events = None

    def _reported(self) -> list[str] | None:
        if self._events is None:
            return None
        try:
            data = os.read(self._events, 1 << 23)  # more than a full queue
        except BlockingIOError:
            data = b""
        files, at = set(self._links), 0
        while at < len(data):
            watch, kind, _, size = _EVENT.unpack_from(data, at)
            at += _EVENT.size + size
            name = os.fsdecode(data[at - size : at].rstrip(b"\0"))
            if kind & _OVERFLOW:
                return None
            if name and not kind & _IS_FOLDER and not name.endswith(_NO_DATA):
                files.add(os.path.join(self._watched[watch], name))
        return sorted(files)


def _new_inotify() -> int | None:
    if sys.platform != "linux":
        return None
    descriptor: int = ctypes.CDLL(None).inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    return descriptor if descriptor >= 0 else None
