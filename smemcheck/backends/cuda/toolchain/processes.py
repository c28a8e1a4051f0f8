"""Running compilers from several threads, so that all of them can be stopped at once."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Sequence

from smemcheck.core.errors import CannotCheck


class Processes(contextlib.AbstractContextManager["Processes"]):
    """Their temporary files go to `scratch`, which is removed on exit."""

    def __init__(self, timeout: float | None) -> None:
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="smemcheck-", ignore_cleanup_errors=True)
        except OSError as error:
            raise CannotCheck(f"there is no temporary folder for nvcc: {error}") from None
        self.scratch = self._folder.name
        self._timeout = timeout
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._stopped = False

    def run(self, command: Sequence[str], folder: str) -> subprocess.CompletedProcess[bytes]:
        with self._lock:
            if self._stopped:
                raise CannotCheck("interrupted")
            try:
                # nvcc leaves its children running when it is killed, so each run gets a process group.
                process = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self.scratch),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise CannotCheck(f"cannot run {command[0]}: {error}") from None
            self._running.add(process)
        try:
            output, errors = process.communicate(timeout=self._timeout)
        except subprocess.TimeoutExpired:
            _kill(process)
            process.communicate()
            raise CannotCheck(f"nvcc timed out after {self._timeout:g} s") from None
        finally:
            with self._lock:
                self._running.discard(process)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._running:
                _kill(process)

    def __exit__(self, *error: object) -> None:
        self._folder.cleanup()


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
