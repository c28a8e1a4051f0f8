"""Running jobs in worker processes, which may crash or hang without harm to the others."""

import contextlib
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from typing import IO

from smemcheck.core.model import Gap
from smemcheck.core.outcome import Item, Outcome
from smemcheck.core.source import Span, line_span
from smemcheck.project.jobs import Deadline, Done, Found, Job, Message, RunJob, Setup, receive, send
from smemcheck.project.targets import is_installed

_STARTING_S = 300  # for importing Warp on a slow machine; the user's code has its own limit
_GRACE_S = 3  # for a job to say where it was stopped
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from smemcheck.project.worker import serve; serve()"


class _Worker:
    def __init__(self, setup: Setup, scratch: str, inbox: "queue.SimpleQueue[tuple[_Worker, Message | None]]") -> None:
        self.setup = setup
        self.task: int | None = None
        self.deadline = 0.0
        self.timed_out = False
        self.log = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        # Nothing may touch a real GPU or Warp's kernel cache.
        changed = {"CUDA_VISIBLE_DEVICES": "", "WARP_CACHE_PATH": scratch, "SMEMCHECK_SCRATCH": scratch}
        changed |= {"OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "Agg", "PYTHONUNBUFFERED": "1"}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, *setup.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env={**os.environ, **changed},
            start_new_session=True,
        )
        threading.Thread(target=self._read, args=(self.process.stdout, inbox), daemon=True).start()
        self._tell(setup)

    def _read(self, stream: IO[bytes], inbox: "queue.SimpleQueue[tuple[_Worker, Message | None]]") -> None:
        with stream, contextlib.suppress(ValueError):  # a job that dies in mid-message garbles the stream
            while (message := receive(stream, Message)) is not None:
                inbox.put((self, message))
        inbox.put((self, None))

    def _tell(self, value: Setup | Job) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):  # a dead worker is reported when its output ends
            send(self.process.stdin, value)

    def start(self, task: int, job: Job) -> None:
        self.task, self.deadline = task, time.monotonic() + _STARTING_S
        self._tell(job)

    def last_words(self) -> str:
        self.log.seek(max(0, self.log.seek(0, os.SEEK_END) - 20_000))
        return self.log.read().decode(errors="replace")

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.process.wait()
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        self.log.close()


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 8)


def run_jobs(
    tasks: Sequence[tuple[Setup, Job]], width: int, progress: Callable[[Item], None] | None = None
) -> list[tuple[Outcome, Done]]:
    results = [(Outcome(), Done()) for _ in tasks]
    waiting = list(range(len(tasks)))
    inbox: queue.SimpleQueue[tuple[_Worker, Message | None]] = queue.SimpleQueue()
    workers: list[_Worker] = []

    def retire(worker: _Worker) -> None:
        workers.remove(worker)
        worker.close()

    with tempfile.TemporaryDirectory(prefix="smemcheck-", ignore_cleanup_errors=True) as scratch:
        try:
            while waiting or workers:
                for worker in [each for each in workers if each.task is None]:
                    task = next((each for each in waiting if tasks[each][0] == worker.setup), None)
                    if task is None or not hasattr(os, "fork"):
                        retire(worker)
                    else:
                        waiting.remove(task)
                        worker.start(task, tasks[task][1])
                while waiting and len(workers) < width:
                    task = waiting.pop(0)
                    workers.append(_Worker(tasks[task][0], scratch, inbox))
                    workers[-1].start(task, tasks[task][1])
                if not workers:
                    break
                for late in [each for each in workers if each.deadline < time.monotonic()]:
                    late.timed_out = True
                    late.kill()
                try:
                    worker, message = inbox.get(timeout=0.25)
                except queue.Empty:
                    continue
                if worker not in workers or worker.task is None:
                    continue
                outcome = results[worker.task][0]
                if isinstance(message, Found):
                    item = message.kernel or message.gap or message.note
                    assert item is not None
                    outcome.add(item)
                    if progress is not None:
                        progress(item)
                elif isinstance(message, Deadline):
                    worker.deadline = time.monotonic() + message.seconds + _GRACE_S
                elif message is not None and message.status is None:
                    results[worker.task] = (outcome, message)
                    worker.task = None
                else:
                    worker.kill()
                    status = worker.process.wait() if message is None else message.status
                    outcome.add(_death(worker, tasks[worker.task][1], status or 0))
                    retire(worker)
        finally:
            for worker in workers:
                worker.kill()
            for worker in workers:
                worker.close()
    return results


def _death(worker: _Worker, job: Job, status: int) -> Gap:
    log = worker.last_words()
    span = None if isinstance(job, RunJob) else Span(job.file, 0)
    # The worker has faulthandler print its stack, innermost first, on a crash and at the deadline.
    stack = re.findall(r'^  File "(.*)", line (\d+) in ', log.rpartition("most recent call first")[2], re.MULTILINE)
    own = os.path.dirname(os.path.dirname(__file__))
    for file, line in stack:
        if not is_installed(file) and not file.startswith(("<", own)):
            span = line_span(file, int(line))
            break
    subject = f"`{' '.join(job.command)}`" if isinstance(job, RunJob) else "the file"
    if worker.timed_out:
        return Gap(f"{subject} timed out: it did not finish in {worker.setup.timeout:g} s", span, "raise `--timeout`")
    cause = f"exited with status {status}"
    if status < 0:
        cause = f"was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
    elif log.strip():
        cause += f", after printing: {log.strip().splitlines()[-1][:300]}"
    return Gap(f"{subject} crashed its worker process, which {cause}", span)
