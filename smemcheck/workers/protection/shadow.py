"""This module keeps a private copy of each file that the checked code changes.

A path is *claimed* when it is first changed. From then on it, and all below it, exist only in the shadow folder, so a
deleted file is a claim with no copy. Claims go to a journal, by which a job's child processes share them.
"""

import errno
import json
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from importlib.machinery import FileFinder
from typing import NamedTuple

from smemcheck.support import accounting
from smemcheck.support.callers import is_users, users_line
from smemcheck.support.paths import is_installed
from smemcheck.workers.protection.permissions import Permissions, is_inside

_LARGEST_COPY = 1 << 30
_MOST_LINKS = 40
_HOUSEKEEPING = {"__pycache__", ".git"}  # `git describe --dirty` renews the index


class Claim(NamedTuple):
    path: str
    file: str  # of the line that changed it; empty for an edited text that the run is to see
    line: int  # 0 for a change by native code or another program


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Shadow:
    """Its methods expect to see the real files. Paths are resolved, except for the one that `resolve` takes."""

    def __init__(self, folder: str, permissions: Permissions | None) -> None:
        """With no `permissions`, nothing is protected."""
        self.folder, self.permissions = folder, permissions
        self._copies, self._journal = os.path.join(folder, "files"), os.path.join(folder, "journal")
        self._native_reads = os.path.join(folder, "native reads")
        self._claims: dict[str, Claim] = {}
        self._journal_read = 0
        self._catch_up()

    def has_claims(self) -> bool:
        if self.permissions is not None:  # or no other process makes any
            self._catch_up()
        return bool(self._claims)

    def _catch_up(self) -> None:
        try:
            if os.stat(self._journal).st_size > self._journal_read:
                with open(self._journal, "rb") as stream:
                    start = stream.seek(self._journal_read)
                    whole_lines, newline, _ = stream.read().rpartition(b"\n")
                for line in whole_lines.splitlines():
                    claim = Claim(*json.loads(line))
                    self._claims[claim.path] = claim
                self._journal_read = start + len(whole_lines + newline)
        except (FileNotFoundError, NotADirectoryError):
            pass

    def resolve(self, path: str, *, follow: bool, links: int = 0) -> str:
        """Return an absolute path without its symbolic links, as the checked code sees them."""
        parent, name = os.path.split(path)
        if parent == path:
            return path
        parent = self.resolve(parent, follow=True, links=links)
        if name == os.pardir and not os.path.isdir(self.locate(parent)):
            raise failure(errno.ENOENT)
        path = os.path.normpath(os.path.join(parent, name))
        if not follow or not os.path.islink(link := self.locate(path)):
            return path
        if links > _MOST_LINKS:
            raise failure(errno.ELOOP)
        return self.resolve(os.path.join(parent, os.readlink(link)), follow=True, links=links + 1)

    def locate(self, path: str) -> str:
        """Return where to read it."""
        return self._copy_of(path) if self._is_claimed(path) else path

    def holds(self, located: str) -> bool:
        return is_inside(located, self._copies)

    def original_of(self, located: str) -> str:
        if not self.holds(located):
            return located
        drive, _, rest = located[len(self._copies) + 1 :].partition(os.sep)
        return drive[1:].replace("%", ":").replace("+", os.sep) + os.sep + rest

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        if self._is_claimed(folder):
            return _entries(self._copy_of(folder))
        found = [entry for entry in _entries(folder) if entry.path not in self._claims]
        if os.path.isdir(copy := self._copy_of(folder)):
            found += [entry for entry in _entries(copy) if os.path.join(folder, entry.name) in self._claims]
        return found

    def guards(self, path: str) -> bool:
        """Tell whether a change to it needs a claim first."""
        return self.permissions is not None and not self._is_claimed(path) and self.permissions.protects(path)

    def for_change(self, path: str, *, keep: bool) -> str:
        """Return where to change it. Without `keep` its bytes are about to be discarded, so they are not copied."""
        if self.guards(path):
            if not os.path.isdir(os.path.dirname(path)):
                raise failure(errno.ENOENT)
            if keep and _size(path) > _LARGEST_COPY:
                raise OSError(errno.EFBIG, "smemcheck copies at most 1 GiB to divert a write; see `--allow-writes`")
            self._copy(path, keep=keep)
            self._claim(Claim(path, *users_line()))
        return self.locate(path)

    def show(self, path: str, text: bytes) -> None:
        copy = self._copy_of(path)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        with open(copy, "wb") as stream:
            stream.write(text)
        self._claim(Claim(path, "", 0))

    def changes(self) -> list[Claim]:
        """Return what would now be different, less what libraries keep for themselves."""
        self.has_claims()
        users = [claim for claim in self._claims.values() if claim.file and is_users(claim.path)]
        changed = [claim for claim in users if _state(claim.path) != _state(self._copy_of(claim.path))]
        return [claim for claim in changed if _HOUSEKEEPING.isdisjoint(claim.path.split(os.sep))]

    def note_native_read(self, path: str) -> None:
        with open(self._native_reads, "ab", buffering=0) as stream:
            stream.write(os.fsencode(path) + b"\0")

    def take_native_reads(self) -> set[str]:
        """Return the files that the supervisor has seen native code open since the last call."""
        if not os.path.exists(self._native_reads):
            return set()
        with open(self._native_reads, "r+b") as stream:
            paths = stream.read().split(b"\0")[:-1]
            stream.truncate(0)
        return set(map(os.fsdecode, paths))

    def _is_claimed(self, path: str) -> bool:
        return bool(self._claims) and any(each in self._claims for each in _with_parents(path))

    def _copy_of(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return os.path.join(self._copies, "_" + drive.replace(":", "%").replace(os.sep, "+")) + rest

    def _copy(self, path: str, *, keep: bool) -> None:
        copy = self._copy_of(path)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        if os.path.islink(path):
            accounting.ledger.looked_at(path)
            os.symlink(os.readlink(path), copy)
        elif os.path.isdir(path):
            accounting.ledger.listed(path)
            os.makedirs(copy, exist_ok=True)
            for entry in _entries(path):
                if entry.path not in self._claims:
                    self._copy(entry.path, keep=keep)
        elif keep and os.path.isfile(path):
            accounting.ledger.read(path)
            shutil.copy2(path, copy)
        elif os.path.exists(path):
            open(copy, "ab").close()
        elif keep:
            accounting.ledger.read(path)

    def _claim(self, claim: Claim) -> None:
        self._claims[claim.path] = claim
        with open(self._journal, "ab", buffering=0) as stream:
            stream.write(json.dumps(claim).encode() + b"\n")
        # Imports trust their listing of a folder for as long as the real one is unchanged.
        for finder in list(sys.path_importer_cache.values()):
            if isinstance(finder, FileFinder) and not is_installed(finder.path + os.sep):
                finder.invalidate_caches()


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return list(entries)


def _with_parents(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path:
        yield path
        path = parent


def _size(path: str) -> int:
    if os.path.isdir(path) and not os.path.islink(path):
        return sum(_size(entry.path) for entry in _entries(path))
    return os.lstat(path).st_size if os.path.lexists(path) else 0


def _state(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return (status.st_mode, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else (status.st_mode,)
