"""This module lists Linux's system calls that change files, and carries each out on the private copies instead."""

import contextlib
import ctypes
import errno
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from smemcheck.support.accounting import own_work
from smemcheck.support.paths import is_installed
from smemcheck.workers.protection import view
from smemcheck.workers.protection.permissions import Permissions
from smemcheck.workers.protection.seccomp import Condition, HeldCall
from smemcheck.workers.protection.shadow import failure

_CURRENT_FOLDER, _REMOVE_FOLDER, _FOLLOW_LINK = -100, 0x200, 0x400  # AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW
_CALLERS_OWN = ("/proc/", "/dev/fd/", "/dev/stdin", "/dev/stdout", "/dev/stderr")  # here they would name other files
_THROUGH_A_FOLDERS_DESCRIPTOR = re.compile(r"/(?:proc/self|dev)/(cwd|fd/\d+)/")

# A filter cannot see into openat2, io_uring, setxattrat and removexattrat. Their callers fall back on the others.
UNSUPPORTED = (437, 425, 463, 466)


class _SystemCall(NamedTuple):
    x86_64: int
    aarch64: int | None
    parameters: str  # `at` is the folder of the next `path`, and `file` a descriptor
    action: Callable[..., int | None]  # of the arguments, with absolute paths; only `_open` has a result


def _open(path: str, flags: int = os.O_CREAT | os.O_WRONLY | os.O_TRUNC, mode: int = 0o666) -> int:
    descriptor = os.open(path, flags | os.O_NONBLOCK, mode & 0o7777)  # the copy may be a pipe
    os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
    return descriptor


def _remove(path: str, flags: int = 0) -> None:
    (os.rmdir if flags & _REMOVE_FOLDER else os.unlink)(path)


def _rename(source: str, target: str, flags: int = 0) -> None:
    if flags:
        raise failure(errno.EINVAL)  # as on a file system that knows no flags
    os.rename(source, target)


def _link(source: str, target: str, flags: int = 0) -> None:
    os.link(source, target, follow_symlinks=bool(flags & _FOLLOW_LINK))


def _refuse(path: str) -> None:
    raise failure(errno.EACCES)


def _skip(path: str) -> None:
    """Do nothing, for a change of owner, times or attributes that nobody would read back."""


def by_number() -> dict[int, _SystemCall]:
    """Call it once Python's file functions are routed through the view, since the actions use them."""
    calls = [
        _SystemCall(2, None, "path flags number", _open),
        _SystemCall(85, None, "path", _open),
        _SystemCall(257, 56, "at path flags number", _open),
        _SystemCall(83, None, "path number", os.mkdir),
        _SystemCall(258, 34, "at path number", os.mkdir),
        _SystemCall(84, None, "path", os.rmdir),
        _SystemCall(87, None, "path", _remove),
        _SystemCall(263, 35, "at path number", _remove),
        _SystemCall(82, None, "path path", _rename),
        _SystemCall(264, 38, "at path at path", _rename),
        _SystemCall(316, 276, "at path at path number", _rename),
        _SystemCall(86, None, "path path", _link),
        _SystemCall(265, 37, "at path at path number", _link),
        _SystemCall(88, None, "text path", os.symlink),
        _SystemCall(266, 36, "text at path", os.symlink),
        _SystemCall(76, 45, "path length", os.truncate),
        _SystemCall(90, None, "path number", os.chmod),
        _SystemCall(268, 53, "at path number", os.chmod),
        _SystemCall(452, 452, "at path number", os.chmod),
        _SystemCall(133, None, "path", _refuse),  # mknod
        _SystemCall(259, 33, "at path", _refuse),
        # The families of chown, utime, setxattr and removexattr, and fchmod.
        *(_SystemCall(number, None, "path", _skip) for number in (92, 94, 132, 235)),
        *(_SystemCall(x86, arm, "path", _skip) for x86, arm in ((188, 5), (189, 6), (197, 14), (198, 15))),
        *(_SystemCall(x86, arm, "at path", _skip) for x86, arm in ((260, 54), (261, None), (280, 88))),
        *(_SystemCall(x86, arm, "file", _skip) for x86, arm in ((91, 52), (93, 55), (190, 7), (199, 16))),
    ]
    return {number: call for call in calls if (number := getattr(call, os.uname().machine)) is not None}


def condition_of(call: _SystemCall) -> Condition | None:
    """Of the reads, only native code's of a file need an answer."""
    if (position := _flags_position(call)) is None:
        return None
    return Condition(position, always=view.CHANGING, unless=view.ALREADY_LOCATED | os.O_DIRECTORY | os.O_PATH)


def serve(held: HeldCall, call: _SystemCall, permissions: Permissions) -> None:
    """Act in the call's place if it changes a protected file or reads a copy, and else let it through."""
    position = _flags_position(call)
    flags = os.O_WRONLY if position is None else held.arguments[position]
    try:
        with own_work():
            arguments = _diverted_arguments(held, call, permissions if flags & view.CHANGING else None)
        if arguments is None:
            return held.let_through()
        if (descriptor := call.action(*arguments)) is None:
            return held.answer()
        try:
            number = held.hand_over(descriptor, flags & os.O_CLOEXEC)
        finally:
            os.close(descriptor)
        return held.answer(number)
    except (OSError, OverflowError) as error:
        return held.answer(error=getattr(error, "errno", None) or errno.EFAULT)


def _flags_position(call: _SystemCall) -> int | None:
    parameters = call.parameters.split()
    return parameters.index("flags") if "flags" in parameters else None


def _diverted_arguments(held: HeldCall, call: _SystemCall, permissions: Permissions | None) -> list[Any] | None:
    """Return None if the call can go through. `permissions` is None for a read."""
    if permissions is not None:
        arguments, paths = _decode(held, call)
        return arguments if any(_is_protected(each, permissions) and _is_file(each, call) for each in paths) else None
    with contextlib.suppress(OSError, OverflowError):  # a read does no harm, so it goes through in doubt
        arguments, (path,) = _decode(held, call)
        if not is_installed(path) and view.is_protected(path) and os.path.isfile(path):
            view.shadow.note_native_read(path)  # for the cache
        if view.shadow.has_claims():
            is_elsewhere = view.is_diverted(path) or os.pardir in path.split(os.sep)
            return arguments if is_elsewhere and _is_file(path, call) else None
    return None


def _decode(held: HeldCall, call: _SystemCall) -> tuple[list[Any], list[str]]:
    """Return the action's arguments, and those of them that are paths."""
    arguments: list[Any] = []
    paths, folder = [], _CURRENT_FOLDER
    for kind, word in zip(call.parameters.split(), held.arguments, strict=False):
        number = ctypes.c_int(word).value
        if kind == "at":
            folder = number
        elif kind in ("path", "file"):
            text = held.text_at(word) if kind == "path" and word else ""
            paths.append(_absolute(text, held.thread, number if kind == "file" else folder))
            arguments.append(paths[-1])
        elif kind == "text":
            arguments.append(held.text_at(word))
        else:
            arguments.append(word if kind == "length" else number)
    return arguments, paths


def _absolute(path: str, thread: int, folder: int) -> str:
    """An empty path stands for the descriptor's own file."""
    if through := _THROUGH_A_FOLDERS_DESCRIPTOR.match(path):
        return os.path.join(os.readlink(f"/proc/{thread}/{through[1]}"), path[through.end() :])
    if os.path.isabs(path):
        return path
    start = os.readlink(f"/proc/{thread}/cwd" if folder == _CURRENT_FOLDER else f"/proc/{thread}/fd/{folder}")
    if os.pardir in path.split(os.sep):  # it may lead out of a folder that exists only among the copies
        start = view.shadow.original_of(start)
    return os.path.join(start, path) if path else start


def _is_file(path: str, call: _SystemCall) -> bool:
    """Opening a device or a pipe changes no file."""
    if not os.path.isabs(path) or path.startswith(_CALLERS_OWN):  # a pipe's descriptor has no absolute path
        return False
    return call.action is not _open or os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path)


def _is_protected(path: str, permissions: Permissions) -> bool:
    parent, name = os.path.split(path.rstrip(os.sep))
    entry = os.path.normpath(os.path.join(os.path.realpath(parent), name))
    return permissions.protects(entry) or (os.path.islink(entry) and permissions.protects(os.path.realpath(entry)))
