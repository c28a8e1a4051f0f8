"""A job asks questions about the files as it runs, and the cache asks them again before it reuses the result."""

import os
import sys
import zlib
from collections.abc import Callable, Mapping
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder

import msgspec

from smemcheck.support.files import digest
from smemcheck.support.fingerprints import fingerprint
from smemcheck.support.paths import is_installed
from smemcheck.workers import git_queries

Question = tuple[str, str]  # its kind, and a path, a module's name or a git command

_HOOKS = [finder for finder in sys.meta_path if finder not in (BuiltinImporter, FrozenImporter, PathFinder)]


def _content(path: str) -> str:
    return fingerprint(path, by_content=not is_installed(path))


def _status(path: str) -> str:
    """A source file's times are left out: Python looks at them all the time, and a checkout changes them."""
    link = os.readlink(path) if os.path.islink(path) else ""
    return digest(link, _content(path) if path.endswith(".py") else fingerprint(path, by_content=False))


def _names(folder: str, wanted: Callable[[str], bool]) -> str:
    try:
        with os.scandir(folder) as entries:
            return digest(*sorted(f"{entry.name}:{entry.is_dir()}" for entry in entries if wanted(entry.name)))
    except OSError:
        return "absent"


def _origin(module: str) -> str:
    """Return where an import hook from Python's start-up, as of an editable install, puts it."""
    for finder in _HOOKS:
        try:
            spec = finder.find_spec(module, None)
        except Exception:
            return "failed"
        if spec is not None:
            return digest(str(spec.origin), *spec.submodule_search_locations or ())
    return "none"


_ANSWERS: dict[str, Callable[[str], str]] = {
    "content": _content,
    "source": _content,  # it was read as code, so some edits leave the job as it was
    "status": _status,
    "link": lambda path: os.readlink(path) if os.path.islink(path) else "",
    "git": git_queries.answer,
    "names": lambda folder: _names(folder, lambda name: name != "__pycache__"),
    "distributions": lambda folder: _names(folder, lambda name: name.endswith(("-info", ".egg-link", ".pth"))),
    "origin": _origin,
}


def answer(question: Question) -> str:
    kind, subject = question
    return _ANSWERS[kind](subject)


def pack(answers: Mapping[Question, str]) -> bytes:
    rows = sorted((kind, os.fsencode(subject), found) for (kind, subject), found in answers.items())
    return zlib.compress(msgspec.msgpack.encode(rows), 1)


def unpack(packed: bytes) -> dict[Question, str]:
    rows = msgspec.msgpack.decode(zlib.decompress(packed))
    return {(kind, os.fsdecode(subject)): found for kind, subject, found in rows}
