"""Writing files whole, and the cache's reads and writes, which never fail."""

import contextlib
import hashlib
import os
import threading

from smemcheck.core.settings import cache_folder


def write_atomically(path: str, data: bytes) -> None:
    """Readers see the old file or the new one, never part of either."""
    if os.path.exists(path) and not os.path.isfile(path):  # /dev/stdout and pipes cannot be replaced
        with open(path, "wb") as stream:
            stream.write(data)
        return
    path = os.path.realpath(path)
    draft = f"{path}.{os.getpid()}-{threading.get_ident()}.tmp"
    try:
        with open(draft, "wb") as stream:
            stream.write(data)
        with contextlib.suppress(FileNotFoundError):
            os.chmod(draft, os.stat(path).st_mode)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def digest(*parts: bytes | str) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()[:32]


def cache_read(shelf: str, key: str) -> bytes | None:
    """What `cache_write` stored, or None if it is missing or damaged."""
    try:
        with open(os.path.join(cache_folder(), shelf, key), "rb") as stream:
            checksum, data = stream.read(32), stream.read()
    except OSError:
        return None
    return data if checksum == digest(key, data).encode() else None


def cache_write(shelf: str, key: str, data: bytes) -> None:
    folder = os.path.join(cache_folder(), shelf)
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        write_atomically(os.path.join(folder, key), digest(key, data).encode() + data)
