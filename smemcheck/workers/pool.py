"""This module runs jobs in worker processes, which may crash or hang without harm to the others."""

import contextlib
import itertools
import os
import queue
import tempfile
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.protocol import Job
from smemcheck.model.outcome import Item, Outcome
from smemcheck.support import overlay
from smemcheck.support.errors import CannotCheck
from smemcheck.workers.handle import Inbox, Worker, surroundings
from smemcheck.workers.messages import Deadline, Died, Done, Found, Reply, Setup, Task, Workplace
from smemcheck.workers.workplace import permissions_for

_MANY_JOBS = 8  # for each worker
_SPARE_WORKERS = 2  # beyond a run's width, for another toolchain that the next run may need


class Cancelled(Exception):
    """`Pool.cancel` ended the run."""


class Listeners(NamedTuple):
    finished: Callable[[int, Outcome, Done], None]  # once for each job, with its index
    found: Callable[[Item], None] | None
    busy: Callable[[tuple[Job, ...], int], None]  # the running jobs, and how many of them are compiling


class Pool(contextlib.AbstractContextManager["Pool"]):
    """Its workers keep their toolchain between runs, and none of the user's code."""

    def __init__(self) -> None:
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="smemcheck-", ignore_cleanup_errors=True)
        except OSError as error:
            raise CannotCheck(f"there is no room for temporary files: {error.strerror}") from None
        self.scratch = os.path.realpath(self._folder.name)
        self.workers: list[Worker] = []  # the least recently used first
        self.inbox: Inbox = queue.SimpleQueue()
        self._cancelled = threading.Event()
        self._runs = itertools.count()

    def run(self, jobs: Sequence[Job], setup: Setup, width: int, listeners: Listeners) -> None:
        self._cancelled.clear()
        now = surroundings()
        for worker in [each for each in self.workers if each.surroundings != now]:
            self.retire(worker)
        permissions = None if setup.settings.allow_writes else permissions_for(jobs, setup, self.scratch)
        workplace = Workplace(next(self._runs), permissions, dict(overlay.edited()), len(jobs) >= _MANY_JOBS * width)
        setups = [replace(setup, preparation=job.preparation(jobs)) for job in jobs]
        tasks = [Task((workplace, *job.preloads(jobs)), job) for job in jobs]
        try:
            _Round(self, setups, tasks, listeners).play(width, self._cancelled)
        finally:
            self._retire_all([worker for worker in self.workers if worker.task is not None])
            for worker in self.workers:
                worker.keep_stages(0)

    def cancel(self) -> None:
        """End the run from another thread."""
        self._cancelled.set()

    def retire(self, worker: Worker) -> int:
        self.workers.remove(worker)
        return worker.close()

    def close(self) -> None:
        self._retire_all(list(self.workers))
        self._folder.cleanup()

    def __exit__(self, *error: object) -> None:
        self.close()

    def _retire_all(self, workers: list[Worker]) -> None:
        for worker in workers:
            worker.kill()
        for worker in workers:
            self.retire(worker)


class _Round:
    """This is one run's jobs, on a pool's workers."""

    def __init__(self, pool: Pool, setups: list[Setup], tasks: list[Task], listeners: Listeners) -> None:
        self._pool, self._setups, self._tasks, self._listeners = pool, setups, tasks, listeners
        self._outcomes = [Outcome() for _ in tasks]
        self._waiting = list(range(len(tasks)))

    def play(self, width: int, cancelled: threading.Event) -> None:
        told = None
        while True:
            while self._waiting and len(self._busy()) < width:
                self._start_next(width)
            busy = self._busy()
            state = ([worker.task for worker in busy], sum(worker.clock.compiling for worker in busy))
            if state != told:
                told = state
                self._listeners.busy(tuple(self._tasks[at].job for at in state[0] if at is not None), state[1])
            if not busy:
                return
            if cancelled.is_set():
                raise Cancelled
            for worker in busy:
                worker.kill_if_late()
            with contextlib.suppress(queue.Empty):
                self._receive(*self._pool.inbox.get(timeout=0.1))

    def _busy(self) -> list[Worker]:
        return [worker for worker in self._pool.workers if worker.task is not None]

    def _start_next(self, width: int) -> None:
        """Start a task on the idle worker that has done the most of a waiting task's stages, or else on a new one."""
        workers = self._pool.workers
        while not self._pool.inbox.empty() and not self._busy():  # a worker may have died between runs
            self._receive(*self._pool.inbox.get())
        idle = [worker for worker in workers if worker.task is None]
        fitting = [(worker, at) for worker in idle for at in self._waiting if self._setups[at] == worker.setup]
        if not fitting:
            if len(workers) >= width + _SPARE_WORKERS:
                self._pool.retire(idle[0])
            workers.append(new := Worker(self._setups[self._waiting[0]], self._pool.scratch, self._pool.inbox))
            fitting = [(new, at) for at in self._waiting if self._setups[at] == new.setup]
        # While there is plenty to do, it leaves to the others what they have prepared for.
        others = self._busy() if len(self._waiting) >= _MANY_JOBS * width else []
        worker, at = max(fitting, key=lambda pair: _suitability(pair[0], self._tasks[pair[1]], others))
        workers.remove(worker)
        workers.append(worker)
        self._waiting.remove(at)
        worker.start(at, self._tasks[at])

    def _receive(self, worker: Worker, message: Reply | None) -> None:
        if worker not in self._pool.workers:
            return
        if (at := worker.task) is None:
            self._pool.retire(worker)  # an idle one speaks only of its own end
        elif isinstance(message, Found):
            item = message.kernel or message.gap or message.note
            assert item is not None
            self._outcomes[at].add(item)
            if self._listeners.found is not None:
                self._listeners.found(item)
        elif isinstance(message, Deadline):
            worker.set_clock(message)
        elif isinstance(message, Done):
            worker.task = None
            if not hasattr(os, "fork"):
                self._pool.retire(worker)
            self._listeners.finished(at, self._outcomes[at], message)
        else:
            self._bury(worker, at, message)

    def _bury(self, worker: Worker, at: int, message: Died | None) -> None:
        if message is not None and message.stages_left == len(worker.stages):  # only the job's own process is gone
            status, worker.task = message.status, None
        else:
            own_status = self._pool.retire(worker)
            status = own_status if message is None else message.status
        if not worker.clock.guessing:
            self._outcomes[at].add(worker.cause_of_death(self._tasks[at].job, status))
        self._listeners.finished(at, self._outcomes[at], Done())


def _suitability(worker: Worker, task: Task, others: Sequence[Worker]) -> tuple[int, int]:
    return worker.shared_stages(task), -max((each.shared_stages(task) for each in others), default=0)
