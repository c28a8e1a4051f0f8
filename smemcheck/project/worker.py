"""The worker process. It imports Warp once, then forks for each job, so that no job can change another's result."""

import contextlib
import faulthandler
import gc
import os
import select
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import IO, NoReturn

from smemcheck.core.errors import CannotCheck, UsageError, describe
from smemcheck.core.model import Gap, Kernel
from smemcheck.core.outcome import Item, Outcome
from smemcheck.core.source import Span
from smemcheck.project.footprint import Footprint
from smemcheck.project.jobs import Deadline, Done, Found, Job, RunJob, Setup, receive, send
from smemcheck.project.programs import TimedOut

_LONGEST_COMPILE_S = 3600


class Channel(Outcome):
    """Sends each result as it is found, so that a crash loses none, and keeps the job's clock."""

    def __init__(self, stream: IO[bytes], timeout: float) -> None:
        super().__init__()
        self._stream, self._timeout = stream, timeout
        self._ends = 0.0
        self._sending = threading.RLock()
        self._owner = os.getpid()

    def add(self, item: Item) -> None:
        field = "kernel" if isinstance(item, Kernel) else "gap" if isinstance(item, Gap) else "note"
        self.send(Found(**{field: item}))  # type: ignore[arg-type]

    def send(self, message: Found | Deadline | Done) -> None:
        if os.getpid() != self._owner:  # a process that the checked program forked
            return
        with self._sending:
            # The alarm must not cut a message in two.
            masks = hasattr(signal, "pthread_sigmask")
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]) if masks else ()
            try:
                send(self._stream, message)
            finally:
                if masks:
                    signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def adopt(self) -> None:
        self._owner = os.getpid()

    def start_clock(self, seconds: float | None = None) -> None:
        seconds = self._timeout if seconds is None else seconds
        self._ends = time.monotonic() + seconds
        self.send(Deadline(seconds))
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_REAL, seconds)

    def stop_clock(self) -> None:
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_REAL, 0)

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        left = max(self._ends - time.monotonic(), 0.01)
        self.start_clock(_LONGEST_COMPILE_S)
        try:
            yield
        finally:
            self.start_clock(left)

    def on_alarm(self, number: int, frame: FrameType | None) -> None:
        raise TimedOut(f"it did not finish in {self._timeout:g} s")


def serve() -> NoReturn:
    # The checked code gets an empty standard input, and its prints go to the log.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tempfile.tempdir = os.environ["TMPDIR"] = os.environ.pop("SMEMCHECK_SCRATCH")
    setup: Setup = receive(requests, Setup)
    channel = Channel(replies, setup.timeout)
    faulthandler.enable()
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, channel.on_alarm)
        faulthandler.register(signal.SIGALRM, chain=True)  # shows where it hangs, even inside C code
    session, broken = None, None
    gc.disable()  # importing makes no garbage, and collecting would take a fifth of the time
    try:
        if setup.imports_warp:
            from smemcheck.project.importing import Session

            session = Session(setup, channel, channel.start_clock)
    except Exception as error:
        broken = str(error) if isinstance(error, CannotCheck) else f"Warp cannot be loaded: {describe(error)}"
    gc.freeze()
    gc.set_threshold(200_000)  # ASTs by the million, and few cycles among them
    gc.enable()
    sys.dont_write_bytecode = True
    footprint = Footprint()
    if session is not None and setup.package is not None:
        session.preload(*setup.package)
        channel.stop_clock()
    while (job := receive(requests, Job)) is not None:
        child = os.fork() if hasattr(os, "fork") else 0
        if child:
            _await(child, requests, channel)
            continue
        channel.adopt()
        refusal = ""
        try:
            if isinstance(job, RunJob):
                from smemcheck.project.programs import run_program

                run_program(job, setup, channel, channel.start_clock)
            elif session is None:
                channel.add(Gap(str(broken)))
            else:
                session.run(job)
        except UsageError as error:
            refusal = str(error)
        except TimedOut as error:
            where = None if isinstance(job, RunJob) else Span(job.file, 0)
            channel.add(Gap(f"the analysis timed out: {error}", where, "raise `--timeout`"))
        except BaseException as error:
            where = None if isinstance(job, RunJob) else Span(job.file, 0)
            channel.add(Gap(f"the analysis failed: {describe(error)}", where))
        channel.stop_clock()
        channel.send(Done(footprint.files(), footprint.sources(), tuple(footprint.variables), refusal))
        os._exit(_FINISHED)
    os._exit(0)


_FINISHED = 86  # tells a finished job from one whose code called os._exit(0)


def _await(child: int, requests: IO[bytes], channel: Channel) -> None:
    ended, tell_ended = os.pipe()

    def reap() -> None:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != _FINISHED:
            channel.send(Done(status=status))
        os.close(tell_ended)

    reaper = threading.Thread(target=reap)
    reaper.start()
    # Input that ends, and is not the next job, means that smemcheck itself was killed.
    watch = select.poll()
    watch.register(ended, select.POLLIN)
    watch.register(requests, select.POLLHUP)
    if any(descriptor != ended for descriptor, _ in watch.poll()):
        os.killpg(0, signal.SIGKILL)
    reaper.join()
    os.close(ended)
