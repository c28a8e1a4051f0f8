"""This module shows the files as the checked code sees them: it defines each of Python's file functions in a worker.

A function that stands for one of Python's takes the real one first. All run as smemcheck's own work,
and tell the ledger what was read.
"""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from smemcheck.support import accounting
from smemcheck.workers.protection.shadow import Shadow, failure

Function = Callable[..., Any]

CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# This flag means nothing to a read, so it can mark those that the supervisor need not look at.
ALREADY_LOCATED = os.O_DSYNC if sys.platform == "linux" else 0
_NO_FILES = ("/proc/", "/sys/", "/dev/fd/", "\\\\.\\")


class _OpenFolder(NamedTuple):
    path: str
    status: os.stat_result  # tells whether the descriptor has been reused since


shadow = Shadow(os.devnull, None)  # replaced before any of the user's code runs
_open_folders: dict[int, _OpenFolder] = {}


def is_diverted(path: str) -> bool:
    resolved = _resolved(path, None, follow=True) if shadow.has_claims() else None
    return resolved is not None and shadow.locate(resolved) != resolved


def is_protected(path: str) -> bool:
    """Tell whether native code that wrote to this very path would change a file of the user's."""
    return shadow.permissions is not None and shadow.permissions.protects(os.path.realpath(path))


def current_folder(real: Function) -> str | bytes:
    found = real()
    return _like(found, shadow.original_of(os.fsdecode(found)))


def read(real: Function, path: Any, *rest: Any, **options: Any) -> Any:
    """Stand in for a function that looks at a path and changes nothing."""
    if (named := _absolute(path, options.get("dir_fd"))) is None:
        return real(path, *rest, **options)
    accounting.ledger.looked_at(named)
    return read_unnoted(real, path, *rest, **options)


def for_reading(path: Any) -> Any:
    """Return where native code is to find a file."""
    return read(lambda located: located, path)


def read_unnoted(real: Function, path: Any, *rest: Any, **options: Any) -> Any:
    if shadow.has_claims() and (resolved := _resolved(path, options.get("dir_fd"), follow=_follows(real, options))):
        options.pop("dir_fd", None)
        path = _like(path, shadow.locate(resolved))
    return real(path, *rest, **options)


def open_file(real: Function, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    if (named := _absolute(path, dir_fd)) is None:
        return int(real(path, flags, mode, dir_fd=dir_fd))
    if not flags & (os.O_WRONLY | os.O_TRUNC):
        accounting.ledger.read(named)
    if flags & CHANGING or shadow.has_claims():
        follow = not flags & (os.O_EXCL | getattr(os, "O_NOFOLLOW", 0))
        if resolved := _resolved(path, dir_fd, follow=follow):
            path, dir_fd = _to_open(resolved, flags), None
    descriptor: int = real(path, flags, mode, dir_fd=dir_fd)
    if stat.S_ISDIR((status := os.fstat(descriptor)).st_mode):
        _open_folders[descriptor] = _OpenFolder(named, status)
    return descriptor


def _to_open(path: str, flags: int) -> str:
    if not flags & CHANGING or not shadow.guards(path):
        return shadow.locate(path)
    if not os.path.lexists(path):
        return shadow.for_change(path, keep=False) if flags & os.O_CREAT else path
    if flags & os.O_EXCL:
        accounting.ledger.looked_at(path)
        raise failure(errno.EEXIST)
    if os.path.isdir(path):
        raise failure(errno.EISDIR)
    if not os.path.isfile(path):  # a device or a pipe
        return path
    return shadow.for_change(path, keep=not flags & os.O_TRUNC)


def list_names(real: Function, path: Any = None) -> Any:
    if (named := _absolute_folder(path)) is not None:
        accounting.ledger.listed(named)
    return list_names_unnoted(real, path)


def list_names_unnoted(real: Function, path: Any = None) -> Any:
    if not shadow.has_claims() or not (folder := _resolved(_absolute_folder(path), None, follow=True)):
        return real(path)
    return [_like(path, entry.name) for entry in shadow.entries(folder)]


def list_entries(real: Function, path: Any = None) -> Any:
    if (named := _absolute_folder(path)) is not None:
        accounting.ledger.listed(named)
    if not shadow.has_claims() or not (folder := _resolved(named, None, follow=True)):
        return real(path)
    shown = "" if isinstance(path, int) else os.fsdecode(path or os.curdir)
    return _Entries(_Entry(entry, _like(path, os.path.join(shown, entry.name))) for entry in shadow.entries(folder))


class _Entry:
    """This is a DirEntry under the path that the checked code knows it by."""

    def __init__(self, entry: os.DirEntry[str], path: str | bytes) -> None:
        self._entry, self.path, self.name = entry, path, os.path.basename(path)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> str | bytes:
        return self.path


class _Entries:
    def __init__(self, entries: Iterable[_Entry]) -> None:
        self._left = iter(list(entries))

    def __next__(self) -> _Entry:
        return next(self._left)

    def close(self, *error: object) -> None:
        self._left = iter(())

    def __iter__(self) -> "_Entries":
        return self

    __enter__, __exit__ = __iter__, close


def create(real: Function, path: Any, *rest: Any, dir_fd: int | None = None, **options: Any) -> Any:
    return real(new(path, dir_fd), *rest, **options)


def new(path: Any, dir_fd: int | None = None) -> Any:
    """Return where to make something that must not be there yet."""
    if not (resolved := _resolved(path, dir_fd, follow=False)):
        return path
    if shadow.guards(resolved) and os.path.lexists(resolved):
        raise failure(errno.EEXIST)
    return shadow.for_change(resolved, keep=False)


def link_symbolically(real: Function, src: Any, dst: Any, *rest: Any, dir_fd: int | None = None, **options: Any) -> Any:
    return real(src, new(dst, dir_fd), *rest, **options)


def link(real: Function, src: Any, dst: Any, **options: Any) -> Any:
    """Link to a copy, since the original could be changed through its new name."""
    source = existing(src, options.pop("src_dir_fd", None), follow=options.get("follow_symlinks", True))
    target = new(dst, options.pop("dst_dir_fd", None))
    return real(source, target, **options)


def existing(path: Any, dir_fd: int | None = None, *, follow: bool, keep: bool = True) -> Any:
    """Return where to change a file that must be there already."""
    if not (resolved := _resolved(path, dir_fd, follow=follow)):
        return path
    if shadow.guards(resolved) and not os.path.lexists(resolved):
        accounting.ledger.looked_at(resolved)
        raise failure(errno.ENOENT)
    return shadow.for_change(resolved, keep=keep)


def created_or_changed(path: Any, *, keep: bool) -> Any:
    """Return where native code is to open a file for writing."""
    if not (resolved := _resolved(path, None, follow=True)):
        return path
    return _to_open(resolved, os.O_CREAT if keep else os.O_CREAT | os.O_TRUNC)


def alter(real: Function, path: Any, *rest: Any, dir_fd: int | None = None, **options: Any) -> Any:
    """Stand in for a change of length, mode, owner, times or attributes."""
    if isinstance(path, int) and shadow.permissions is not None and _is_for_reading(path):
        return None  # only a descriptor for writing is sure not to be an original's
    follow = _follows(real, options)
    if _is_guarded_folder(_resolved(path, dir_fd, follow=follow)):
        if real.__name__ == "truncate":
            raise failure(errno.EISDIR)
        return None  # not worth a copy of all that it holds
    return real(existing(path, dir_fd, follow=follow), *rest, **options)


def remove_file(real: Function, path: Any, *, dir_fd: int | None = None) -> Any:
    if _is_guarded_folder(_resolved(path, dir_fd, follow=False)):
        raise failure(errno.EISDIR)
    return real(existing(path, dir_fd, follow=False, keep=False))


def remove_folder(real: Function, path: Any, *, dir_fd: int | None = None) -> Any:
    resolved = _resolved(path, dir_fd, follow=False)
    if resolved and _is_guarded_folder(resolved) and shadow.entries(resolved):
        raise failure(errno.ENOTEMPTY)
    return real(existing(path, dir_fd, follow=False))


def rename(real: Function, src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None) -> None:
    source = existing(src, src_dir_fd, follow=False)
    os.lstat(source)  # a failure must leave the target as it is
    target = dst
    if resolved := _resolved(dst, dst_dir_fd, follow=False):
        target = shadow.for_change(resolved, keep=os.path.isdir(resolved) or os.path.isdir(source))
    try:
        real(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # The copies may lie on another file system than the originals.
        if os.path.isdir(target) and not os.path.islink(target):
            os.rmdir(target)
        elif os.path.lexists(target):
            os.unlink(target)
        shutil.move(source, target)


def _is_for_reading(descriptor: int) -> bool:
    try:
        os.write(descriptor, b"")
    except OSError:
        return True
    return False


def _is_guarded_folder(path: str | None) -> bool:
    return path is not None and shadow.guards(path) and os.path.isdir(path) and not os.path.islink(path)


def _follows(real: Function, options: dict[str, Any]) -> bool:
    return real.__name__ not in ("lstat", "readlink", "lchown", "lchmod") and options.get("follow_symlinks", True)


def _absolute(path: Any, dir_fd: int | None) -> str | None:
    """Return None for a descriptor, and for what the real function refuses. `..` stays, since it may follow a link."""
    if not isinstance(path, str | bytes | os.PathLike) or not (text := os.fsdecode(path)) or "\0" in text:
        return None
    if os.name == "nt":  # where `..` is plain text, and NUL is in every folder
        return os.path.abspath(os.path.join(shadow.original_of(os.getcwd()), text))
    if os.path.isabs(text):
        return text
    return os.path.join(shadow.original_of(os.getcwd()) if dir_fd is None else _folder_of(dir_fd), text)


def _absolute_folder(path: Any) -> str | None:
    if isinstance(path, int):
        return _folder_of(path)
    return _absolute(os.curdir if path is None else path, None)


def _folder_of(descriptor: int) -> str:
    status = os.fstat(descriptor)
    for known in list(_open_folders.values()):
        if os.path.samestat(known.status, status):
            return known.path
    raise failure(errno.ENOTDIR)


def _resolved(path: Any, dir_fd: int | None, *, follow: bool) -> str | None:
    """Return None for what is no path of a file."""
    if (named := _absolute(path, dir_fd)) is None or named.startswith("\\\\.\\"):
        return None
    shadow.has_claims()
    resolved = shadow.resolve(named.rstrip(os.sep) if os.path.basename(named.rstrip(os.sep)) else named, follow=follow)
    return None if resolved.startswith(_NO_FILES) else resolved


def _like(given: Any, path: str) -> str | bytes:
    is_bytes = isinstance(given, bytes | os.PathLike) and isinstance(os.fspath(given), bytes)
    return os.fsencode(path) if is_bytes else path
