"""This module holds one worker process, as the pool sees it."""

import contextlib
import os
import queue
import re
import signal
import sys
import threading
import time
from typing import IO

from smemcheck.backends.protocol import Job
from smemcheck.model.kernel import Gap
from smemcheck.model.source import line_span
from smemcheck.support import processes
from smemcheck.support.callers import is_users
from smemcheck.support.errors import is_debugging
from smemcheck.workers import environment
from smemcheck.workers.messages import (
    END_OF_OUTPUT,
    Deadline,
    Leave,
    Reply,
    Request,
    Setup,
    Stage,
    Task,
    receive_reply,
    send_request,
)

Inbox = queue.SimpleQueue[tuple["Worker", Reply | None]]  # None when a worker has ended

_STARTING_S = 300  # for importing Warp on a slow machine; the user's code has its own limit
_GRACE_S = 3  # for a job to say where it was stopped
_KEPT_OUTPUT = 20_000
_MOST_SHOWN = 1_000_000  # bytes of a job's output, under --debug
_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from smemcheck.workers.protection import calls; calls.install(); "
    "from smemcheck.workers.worker import serve; serve(sys.argv[1])"
)


class Worker:
    def __init__(self, setup: Setup, scratch: str, inbox: Inbox) -> None:
        self.setup, self.surroundings = setup, surroundings()
        self.stages: tuple[Stage, ...] = ()
        self.task: int | None = None
        self.clock = Deadline(_STARTING_S)
        self.timed_out = False
        self._ends = 0.0
        self._output, self._printed = b"", 0
        self._has_said_all = threading.Event()
        command = [sys.executable, "-P", "-c", _BOOT, scratch, *setup.path]
        self._process = processes.start(command, environment=environment.of_a_worker(scratch))
        threading.Thread(target=self._read_replies, args=(self._process.stdout, inbox), daemon=True).start()
        self._listener = threading.Thread(target=self._read_output, args=(self._process.stderr,), daemon=True)
        self._listener.start()
        self._tell(setup)

    def shared_stages(self, task: Task) -> int:
        pairs = enumerate(zip(self.stages, task.stages, strict=False))
        return next((at for at, (own, asked) in pairs if own != asked), min(len(self.stages), len(task.stages)))

    def start(self, number: int, task: Task) -> None:
        self.keep_stages(kept := self.shared_stages(task))
        self.task, self.stages = number, task.stages
        self._output, self._printed = b"", 0
        self._has_said_all.clear()
        self.set_clock(Deadline(_STARTING_S))
        self._tell(Task(task.stages[kept:], task.job))

    def keep_stages(self, count: int) -> None:
        for _ in self.stages[count:]:
            self._tell(Leave())
        self.stages = self.stages[:count]

    def set_clock(self, clock: Deadline) -> None:
        self.clock, self._ends = clock, time.monotonic() + clock.seconds + _GRACE_S

    def kill_if_late(self) -> None:
        if self.task is not None and self._ends < time.monotonic():
            self.timed_out = True
            self.kill()

    def kill(self) -> None:
        processes.kill(self._process)

    def close(self) -> int:
        """Close it, and return its exit status."""
        self.kill()
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._listener.join(timeout=1)  # a process that has left its group may hold the pipe open
        return self._process.wait()

    def cause_of_death(self, job: Job, status: int) -> Gap:
        self._has_said_all.wait(timeout=1)
        output = self._output.decode(errors="replace")
        # The worker has faulthandler print its stack, innermost first, on a crash and at the deadline.
        last_stack = re.split(r"(?<!C stack trace )\(most recent call first", output)[-1]
        stack = re.findall(r'^  File "(.*)", line (\d+) in ', last_stack, re.M)
        span = next((line_span(file, int(line)) for file, line in stack if is_users(file)), job.span)
        if self.timed_out:
            message = f"{job.subject} timed out: it did not finish in {self.setup.timeout:g} s"
            return Gap(message, span, "raise `--timeout`")
        cause = f"exited with status {status}"
        if status < 0:
            cause = f"was killed by signal {-status}"
            with contextlib.suppress(ValueError):  # real-time signals have no name
                cause = f"was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
        elif output.strip():
            cause += f", after printing: {output.strip().splitlines()[-1][:300]}"
        return Gap(f"{job.subject} crashed its worker process, which {cause}", span)

    def _tell(self, request: Request) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # a dead worker is reported when its output ends
            send_request(self._process.stdin, request)

    def _read_replies(self, stream: IO[bytes], inbox: Inbox) -> None:
        with stream, contextlib.suppress(ValueError):  # a job that dies in mid-message garbles the stream
            while (message := receive_reply(stream)) is not None:
                inbox.put((self, message))
        inbox.put((self, None))

    def _read_output(self, stream: IO[bytes]) -> None:
        """Only the end is kept, so that code which prints for ever fills neither memory nor disk."""
        with stream:
            while part := os.read(stream.fileno(), 1 << 16):
                text = part.removesuffix(END_OF_OUTPUT)
                self._output = (self._output + text)[-_KEPT_OUTPUT:]
                if self.setup.settings.executes:  # its results are real
                    _show(text)
                elif is_debugging() and self._printed <= _MOST_SHOWN:
                    self._show_within_limit(text)
                if text != part:
                    self._has_said_all.set()
        self._has_said_all.set()

    def _show_within_limit(self, part: bytes) -> None:
        self._printed += len(part)
        if self._printed > _MOST_SHOWN:
            part += f"\nsmemcheck: this job's output is cut after {_MOST_SHOWN:,} bytes\n".encode()
        _show(part)


def _show(output: bytes) -> None:
    with contextlib.suppress(OSError):
        sys.stderr.buffer.write(output)
        sys.stderr.buffer.flush()


def surroundings() -> object:
    """Return what a new worker would inherit."""
    return os.getcwd(), environment.inherited()
