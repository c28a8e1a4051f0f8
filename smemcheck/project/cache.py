"""The result cache. An entry holds while all that its job read, or looked for and missed, is as it was."""

import functools
import importlib.util
import os
import sys
from collections.abc import Iterable

import msgspec
from msgspec import Struct

import smemcheck
from smemcheck.core.files import cache_read, cache_write, digest
from smemcheck.core.model import Kernel
from smemcheck.core.outcome import Outcome
from smemcheck.core.source import Label
from smemcheck.project.jobs import Done

_LARGEST_HASHED = 1 << 20


class Entry(Struct):
    files: dict[str, str]  # fingerprints by path
    sources: tuple[str, ...]
    variables: dict[str, str]  # digests by name, since a value may be a secret
    kernels: list[Kernel]
    notes: list[Label]


def fingerprint(path: str, by_content: bool) -> str:
    """Small files of the project count by their bytes. Installed and large ones count by their size and times."""
    try:
        status = os.stat(path)
        if os.path.isdir(path):
            return "folder"
        if by_content and status.st_size <= _LARGEST_HASHED and os.path.isfile(path):
            with open(path, "rb") as stream:
                return "=" + digest(stream.read())
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    except OSError:
        return "absent"


def _sources_in(folder: str) -> list[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [fingerprint(os.path.join(folder, name), False) for name in names if name.endswith((".py", ".h"))]


@functools.cache
def own_version() -> str:
    """Of smemcheck and Python. It goes by the files, so that an edited checkout counts as another version."""
    folders = sorted(
        parent for parent, _, _ in os.walk(os.path.dirname(smemcheck.__file__)) if "__pycache__" not in parent
    )
    return digest(smemcheck.__version__, sys.version, *(each for folder in folders for each in _sources_in(folder)))


@functools.cache
def _warp_version() -> str:
    """Found without importing Warp, which takes longer than all the rest of a cached run."""
    spec = importlib.util.find_spec("warp")
    home = os.path.dirname(spec.origin) if spec and spec.origin else ""
    return digest(home, *(each for part in ("", "_src", "native") for each in _sources_in(os.path.join(home, part))))


def _variables(names: Iterable[str]) -> dict[str, str]:
    return {name: digest(repr(os.environ.get(name))) for name in names}


class ResultCache:
    def __init__(self) -> None:
        self._fingerprints: dict[tuple[str, bool], str] = {}

    @staticmethod
    def key(*parts: Struct) -> str:
        return digest(own_version(), _warp_version(), sys.executable, os.getcwd(), msgspec.msgpack.encode(parts))

    def load(self, key: str) -> Entry | None:
        if (stored := cache_read("results", key)) is None:
            return None
        entry = msgspec.msgpack.decode(stored, type=Entry)
        for path, known in entry.files.items():
            asked = (path, known.startswith("="))
            if asked not in self._fingerprints:
                self._fingerprints[asked] = fingerprint(*asked)
            if self._fingerprints[asked] != known:
                return None
        return entry if _variables(entry.variables) == entry.variables else None

    @staticmethod
    def store(key: str, done: Done, outcome: Outcome) -> None:
        # What could not be checked is tried again: its cause may lie outside the files.
        if done.files is not None and not outcome.gaps and not any(kernel.gaps for kernel in outcome.kernels):
            entry = Entry(done.files, done.sources, _variables(done.variables), outcome.kernels, outcome.notes)
            cache_write("results", key, msgspec.msgpack.encode(entry))
