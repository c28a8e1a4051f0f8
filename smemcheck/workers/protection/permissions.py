"""This module works out where the checked code may really write."""

import os
from collections.abc import Iterable
from typing import NamedTuple

SHARED_MEMORY = "/dev/shm"  # where Linux keeps semaphores and shared memory


class Permissions(NamedTuple):
    """These are real paths of folders.

    Of those that hold a path, the innermost decides; a path in none is protected.
    """

    writable: tuple[str, ...]
    protected: tuple[str, ...]

    def protects(self, path: str) -> bool:
        return _deepest(self.protected, path) >= _deepest(self.writable, path)


def is_inside(path: str, folder: str) -> bool:
    """A folder is inside itself."""
    return os.path.normcase(os.path.join(path, "")).startswith(os.path.normcase(os.path.join(folder, "")))


def _deepest(folders: Iterable[str], path: str) -> int:
    return max((len(folder) for folder in folders if is_inside(path, folder)), default=0)
