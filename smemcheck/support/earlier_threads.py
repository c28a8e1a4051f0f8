"""This module tracks the threads that were already running when a dry run began. Their work is not part of it."""

import contextlib
import threading
from collections.abc import Iterator

_by_dry_run: list[frozenset[threading.Thread]] = []


@contextlib.contextmanager
def sparing_other_threads() -> Iterator[None]:
    others = frozenset(threading.enumerate()) - {threading.current_thread()}
    _by_dry_run.append(others)
    try:
        yield
    finally:
        _by_dry_run.remove(others)


def predates_dry_run() -> bool:
    current = threading.current_thread()
    return any(current in others for others in _by_dry_run)
