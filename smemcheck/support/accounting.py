"""This module tells the result cache what a job depends on. Outside a worker process nobody listens."""

import contextlib
import threading
from collections.abc import Iterator

Body = tuple[str, int]  # a device function, by its file and its `def` line. Line 0 stands for all those of the file
EVERY_BODY: Body = ("", 0)


class Ledger:
    """Paths are absolute."""

    wants_replays = False

    def read(self, path: str) -> None:
        """The job depends on the file's bytes, or on its absence."""

    def looked_at(self, path: str) -> None:
        """The job depends on whether it exists, and on its size and times."""

    def listed(self, folder: str) -> None:
        """The job depends on the names in it."""

    def asked_git(self, query: str) -> None:
        """The job depends on git's answer."""

    def read_body(self, body: Body) -> None:
        """The job depends on a device function's body. Importing its file does not make it so."""

    @contextlib.contextmanager
    def bodies_apart(self) -> Iterator[set[Body]]:
        """Collect the bodies that are read inside, for a part of the job that is `replayable`."""
        yield set()

    def replayable(self, replay: object) -> None:
        """This part of the job can be done again on its own, if one of the bodies that it names is edited."""

    def unaccounted(self, reason: str) -> None:
        """The job depends on something that cannot be compared later."""


class _Thread(threading.local):
    is_own_work = False


ledger = Ledger()
this_thread = _Thread()


def unaccounted(reason: str) -> None:
    """Keep the running job's result out of the cache."""
    ledger.unaccounted(reason)


@contextlib.contextmanager
def own_work() -> Iterator[None]:
    """Inside, this thread sees the real files, and nothing that it reads counts as read by the job."""
    before, this_thread.is_own_work = this_thread.is_own_work, True
    try:
        yield
    finally:
        this_thread.is_own_work = before
