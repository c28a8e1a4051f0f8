"""This module holds a job's line to the pool, and its clock."""

import contextlib
import faulthandler
import os
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import IO

from smemcheck.model.outcome import Item, Outcome
from smemcheck.support import clock
from smemcheck.support.accounting import unaccounted
from smemcheck.support.errors import TimedOut
from smemcheck.workers.messages import Deadline, Found, Reply, send_reply
from smemcheck.workers.spool import Spool

_LONGEST_COMPILE_S = 3600
_LEAST_SHARE = 0.02  # of a core; with less, the code is waiting for something
_HAS_ALARM = hasattr(signal, "setitimer")


class Channel(Outcome):
    """It sends each result as it is found, so that a crash loses none."""

    def __init__(self, stream: IO[bytes], timeout: float) -> None:
        super().__init__()
        self.is_guessing = False
        self._stream, self._timeout = stream, timeout
        self._ends = self._seconds = self._cpu_before = self._left = 0.0
        self._compiles = 0
        clock.pause = self.compiling
        self._sending = threading.RLock()
        self._owner, self.spool = os.getpid(), Spool("")
        faulthandler.enable()
        if _HAS_ALARM:
            signal.signal(signal.SIGALRM, self._on_alarm)
            faulthandler.register(signal.SIGALRM, chain=True)  # shows where it hangs, even inside C code

    def adopt(self, folder: str) -> None:
        """Speak for the job from this process. Those that the checked code starts leave their results in `folder`."""
        self._owner, self.spool = os.getpid(), Spool(folder)

    def is_owner(self) -> bool:
        return os.getpid() == self._owner

    def add(self, item: Item) -> None:
        if self.is_owner():
            self.send(Found.of(item))
        else:
            self.spool.add(item)

    def send(self, message: Reply) -> None:
        if self.is_owner():
            with self._sending, _alarm_held_back():
                send_reply(self._stream, message)

    def start_clock(self, seconds: float | None = None, *, compiling: bool = False) -> None:
        seconds = self._timeout if seconds is None else min(seconds, _LONGEST_COMPILE_S if compiling else self._timeout)
        self._ends, self._seconds, self._cpu_before = time.monotonic() + seconds, seconds, time.process_time()
        self.send(Deadline(seconds, compiling=compiling, guessing=self.is_guessing))
        if _HAS_ALARM:
            signal.setitimer(signal.ITIMER_REAL, seconds)
        else:
            faulthandler.dump_traceback_later(seconds)  # the pool then kills the process

    def stop_clock(self) -> None:
        if _HAS_ALARM:
            signal.setitimer(signal.ITIMER_REAL, 0)
        else:
            faulthandler.cancel_dump_traceback_later()

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """The clock stands from the first of several nested or parallel compiles to the end of the last."""
        with self._sending:
            self._compiles += 1
            if self._compiles == 1:
                self._left = max(self._ends - time.monotonic(), 0.01)
                self.start_clock(_LONGEST_COMPILE_S, compiling=True)
        try:
            yield
        finally:
            with self._sending:
                self._compiles -= 1
                if not self._compiles:
                    self.start_clock(self._left)

    def _on_alarm(self, number: int, frame: FrameType | None) -> None:
        """A guess is timed by its own work, so that what is probed does not depend on the machine's load."""
        used = time.process_time() - self._cpu_before
        if not self.is_guessing or used < self._seconds * _LEAST_SHARE:
            unaccounted("it timed out")
        elif self._seconds - used > 1:
            self.start_clock(self._seconds - used)
            return
        raise TimedOut(f"it did not finish in {self._timeout:g} s")


@contextlib.contextmanager
def _alarm_held_back() -> Iterator[None]:
    """It must not cut a message in two."""
    if not _HAS_ALARM:
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
