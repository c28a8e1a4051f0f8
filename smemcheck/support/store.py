"""This module keeps smemcheck's own cache folder. Reading and writing it never fail."""

import contextlib
import functools
import os
import re
import time
from typing import Literal

from smemcheck.support.accounting import own_work
from smemcheck.support.files import digest, write_atomically

# The stores differ in what an entry is valid for:
Store = Literal[
    "results",  # a job's facts, while all that the job read is the same
    "kernels",  # one kernel's model, while its functions are the same
    "sources",  # what was derived from one file, while its bytes are the same
    "builds",  # a compiler's output, under a key that holds all of its input
]

_DAY_S = 24 * 3600
_KEPT_DAYS = 30
_pinned_folder: str | None = None


def cache_folder() -> str:
    """Return smemcheck's own cache, apart from Warp's and Triton's. It may be missing or read-only."""
    chosen = _pinned_folder or os.environ.get("SMEMCHECK_CACHE_DIR")
    return os.path.abspath(chosen) if chosen else os.path.join(users_cache_folder(), "smemcheck")


def pin_cache_folder() -> None:
    """Pin it in a worker, before its imports go through the cache and checked code can change the environment."""
    global _pinned_folder
    _pinned_folder = cache_folder()


@functools.cache
def users_cache_folder() -> str:
    """Return the folder for the caches of all programs."""
    import platformdirs

    return platformdirs.user_cache_dir()


def cache_read(store: Store, key: str) -> bytes | None:
    """Return what `cache_write` stored, or None if it is missing or damaged."""
    try:
        with own_work(), open(os.path.join(cache_folder(), store, key), "rb") as stream:
            checksum, data = stream.read(32), stream.read()
    except OSError:
        return None
    return data if checksum == digest(key, data).encode() else None


def cache_write(store: Store, key: str, data: bytes) -> None:
    folder = os.path.join(cache_folder(), store)
    with own_work(), contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        write_atomically(os.path.join(folder, key), digest(key, data).encode() + data)
        _prune(store)


def read_derived(kind: str, file: str, content: bytes) -> bytes | None:
    """Return what `write_derived` stored for this file, unless its content has changed since."""
    stored, stamp = cache_read("sources", digest(kind, file)), digest(content).encode()
    return stored.removeprefix(stamp) if stored and stored.startswith(stamp) else None


def write_derived(kind: str, file: str, content: bytes, derived: bytes) -> None:
    """A file has one entry of each kind, so that edits do not fill the cache."""
    cache_write("sources", digest(kind, file), digest(content).encode() + derived)


def _prune(store: Store) -> None:
    """Prune once a day. Only a file that `cache_read` accepts is removed, since the folder may hold the user's too."""
    folder, now = os.path.join(cache_folder(), store), time.time()
    mark = os.path.join(folder, ".smemcheck-pruned")
    if os.path.exists(mark) and os.path.getmtime(mark) > now - _DAY_S:
        return
    write_atomically(mark, b"")
    for name in filter(re.compile("[0-9a-f]{32}").fullmatch, os.listdir(folder)):
        status = os.stat(file := os.path.join(folder, name))
        is_unused = max(status.st_atime, status.st_mtime) < now - _KEPT_DAYS * _DAY_S
        if is_unused and cache_read(store, name) is not None:
            os.unlink(file)
