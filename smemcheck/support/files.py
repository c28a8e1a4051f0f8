"""This module writes files whole, and names contents by a digest."""

import contextlib
import functools
import hashlib
import io
import os
import shutil
import threading

_MOST_LINKS = 40


def write_atomically(path: str, data: bytes) -> None:
    """The file ends up with all of its new contents or all of its old ones, and keeps its owner, mode and links."""
    descriptor = _descriptor_named(path)
    if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):  # a device or a pipe
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            stream.write(data)
        return
    path = os.path.realpath(path)
    spare = f"{path}.{os.getpid()}-{threading.get_ident()}"
    if not _replaced(path, data, f"{spare}.tmp"):
        _overwrite(path, data, f"{spare}.orig")


def _replaced(path: str, data: bytes, draft: str) -> bool:
    """Rename a new file over the old one, unless that would lose the old one's owner or its other names."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and old.st_nlink > 1:
        return False
    try:
        _create(draft, data, is_private=old is not None)
        try:
            if old:
                new = os.stat(draft)
                if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                    os.chown(draft, old.st_uid, old.st_gid)
                shutil.copystat(path, draft)  # the mode, and the attributes that hold access control lists
                os.utime(draft)
            os.replace(draft, path)
        except OSError:
            if old is None:
                raise
            return False  # it is another user's, or is mounted on its own
        return True
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _overwrite(path: str, data: bytes, backup: str) -> None:
    """Write into the file itself. A copy stands beside it for as long as it is neither the old nor the new one."""
    with open(path, "rb") as stream:
        old = stream.read()
    is_whole = True
    try:
        _create(backup, old, is_private=True)
        with open(path, "r+b", buffering=0) as target:
            is_whole = False
            try:
                _fill(target, data)
            except BaseException:
                try:
                    _fill(target, old)
                except OSError as error:
                    raise OSError(error.errno, f"{error.strerror}; its old contents are in {backup}") from None
                is_whole = True
                raise
            is_whole = True
    finally:
        if is_whole:
            with contextlib.suppress(OSError):
                os.unlink(backup)


def _create(path: str, data: bytes, *, is_private: bool) -> None:
    """A private one stands in for an existing file, so it must also have reached the disk."""
    with open(path, "wb", opener=functools.partial(os.open, mode=0o600 if is_private else 0o666)) as stream:
        stream.write(data)
        if is_private:
            stream.flush()
            os.fsync(stream.fileno())


def _fill(file: io.FileIO, data: bytes) -> None:
    """Cutting the file last keeps its blocks, so that a full disk still has room for the old contents."""
    file.seek(0)
    while file.tell() < len(data):
        file.write(data[file.tell() :])
    file.truncate()
    os.fsync(file.fileno())


def _descriptor_named(path: str) -> int | None:
    """Return the descriptor that a path like /dev/stdout names. Opening that again would lose the place in the file."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def digest(*parts: bytes | str) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()[:32]
