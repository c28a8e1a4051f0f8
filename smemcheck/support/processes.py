"""This module is the one way in which smemcheck starts, waits for and stops another process."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence

from smemcheck.support.accounting import own_work, unaccounted
from smemcheck.support.errors import CannotCheck

Process = subprocess.Popen[bytes]
Finished = subprocess.CompletedProcess[bytes]


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def start(
    command: Sequence[str],
    *,
    environment: Mapping[str, str],
    folder: str | None = None,
    own_group: bool = True,
) -> Process:
    """Start it with pipes for its input and output. A group of its own lets `kill` reach its children too."""
    try:
        with own_work():  # in a worker, the checked code's programs are redirected or refused
            return subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=own_group,
            )
    except (OSError, ValueError) as error:
        unaccounted(f"{command[0]} did not start")
        raise CannotCheck(f"cannot run {command[0]}: {error}") from None


def kill(process: Process) -> None:
    if hasattr(os, "killpg"):
        with contextlib.suppress(OSError):  # it leads no group, or the group is gone
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        kill_descendants(process.pid)
    with contextlib.suppress(OSError):
        process.kill()


def kill_descendants(parent: int) -> None:
    import psutil

    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(parent).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()


class Processes(contextlib.AbstractContextManager["Processes"]):
    """It runs tools, from any thread, so that all can be stopped at once. Their temporary files go to `scratch`.

    With `may_fail`, a tool's failure is an answer like any other, and does not keep a job's result out of the cache.
    """

    def __init__(
        self,
        title: str,
        timeout: float | None,
        *,
        own_groups: bool = True,
        inherits: bool = True,
        may_fail: bool = False,
    ) -> None:
        self._inherits, self._may_fail = inherits, may_fail
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="smemcheck-", ignore_cleanup_errors=True)
        except OSError as error:
            unaccounted("there was no temporary folder")
            raise CannotCheck(f"there is no temporary folder for {title}: {error}") from None
        self.scratch = self._folder.name
        self._title, self._timeout, self._own_groups = title, timeout, own_groups
        self._lock = threading.Lock()
        self._running: set[Process] = set()
        self._stopped = False

    def run(
        self,
        command: Sequence[str],
        folder: str | None = None,
        *,
        variables: Mapping[str, str] | None = None,
        given: bytes = b"",
    ) -> Finished:
        with own_work():
            inherited = os.environ if self._inherits else {}
            environment = {**inherited, **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self.scratch), **(variables or {})}
        with self._lock:
            if self._stopped:
                raise CannotCheck("interrupted")
            process = start(command, environment=environment, folder=folder, own_group=self._own_groups)
            self._running.add(process)
        with process:
            try:
                output, errors = process.communicate(given, timeout=self._timeout)
            except subprocess.TimeoutExpired:
                raise CannotCheck(f"{self._title} timed out after {self._timeout:g} s") from None
            finally:
                if process.returncode != 0 and not self._may_fail:
                    unaccounted(f"{self._title} failed, and may not next time")
                if process.returncode is None:
                    kill(process)
                with self._lock:
                    self._running.discard(process)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._running:
                kill(process)

    def __exit__(self, *error: object) -> None:
        self._folder.cleanup()
