"""This module dry-runs a program."""

import contextlib
import functools
import os
import runpy
import sys
import threading
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from smemcheck.backends import registry
from smemcheck.backends.protocol import Host, Job, Replay
from smemcheck.backends.stopping import stopped_early
from smemcheck.config.settings import Settings
from smemcheck.config.variables import DRY_RUN_VARIABLE, SANITIZE_VARIABLE
from smemcheck.model.gpus import DEFAULT, Gpu
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span
from smemcheck.support.imports import after_import
from smemcheck.support.patching import Patches


@contextlib.contextmanager
def dry_running(gpu: Gpu, settings: Settings, outcome: Outcome) -> Iterator[None]:
    """Each back end joins in when the program imports its library, and costs nothing otherwise."""
    with contextlib.ExitStack() as stack:
        for backend in registry.BACKENDS:
            stack.enter_context(backend.dry_run(gpu, settings, outcome))
        yield


class DryRunJob(Job, frozen=True):
    folder: str
    gpu: str

    def replaying(self, replays: Sequence[Replay]) -> Job:
        return ReplayJob(self.folder, self.gpu, tuple(replays), self.span)

    @contextlib.contextmanager
    def dry_run(self, host: Host, outcome: Outcome) -> Iterator[Settings]:
        from smemcheck.workers.children import enter_with_children

        host.restart_clock()
        gpu = next((each for each in host.settings.gpus if each.name == self.gpu), DEFAULT)
        settings = replace(host.settings, gpus=(gpu,) if host.settings.gpus else ())
        os.chdir(self.folder)
        os.environ[SANITIZE_VARIABLE if settings.executes else DRY_RUN_VARIABLE] = "1"
        with enter_with_children(functools.partial(dry_running, gpu, settings), outcome):
            yield settings
            host.restart_clock()  # a back end may have checks left to finish


class ReplayJob(DryRunJob, frozen=True):
    """It stands in for a dry run of which only the bodies of some kernels have changed."""

    replays: tuple[Replay, ...]
    origin: Span | None  # of the job that it stands in for

    @property
    def span(self) -> Span | None:
        return self.origin

    def run(self, started: None, host: Host) -> None:
        sys.path.insert(0, self.folder)
        sys.path += [os.path.dirname(os.path.realpath(self.origin.file))] if self.origin else []
        with self.dry_run(host, host.outcome) as settings:
            for backend in registry.BACKENDS:
                backend.replay(self.replays, settings, host.outcome)


class ProgramJob(DryRunJob, frozen=True):
    command: tuple[str, ...]

    @property
    def subject(self) -> str:
        return f"`{' '.join(self.command)}`"

    @property
    def span(self) -> Span | None:
        if self.command[0] == "-m":
            return None
        return Span(os.path.normpath(os.path.join(self.folder, self.command[0])), 0)

    def run(self, started: None, host: Host) -> None:
        def report(subject: str, error: BaseException | None) -> None:
            if error is not None and (gap := stopped_early(subject, error)):
                host.outcome.add(gap)

        threading.excepthook = lambda failure: report(f"a thread of {self.subject}", failure.exc_value)
        results = contextlib.nullcontext() if host.settings.executes else after_import("unittest", _no_test_passes)
        with results, self.dry_run(host, host.outcome):
            try:
                _run_as_python_would(self)
            except BaseException as error:
                report(self.subject, error)


def _run_as_python_would(job: ProgramJob) -> None:
    first, *rest = job.command
    if first == "-m":
        sys.argv = rest
        sys.path.insert(0, job.folder)
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = [first, *rest]
        sys.path.insert(0, os.path.dirname(os.path.realpath(first)))
        runpy.run_path(os.path.abspath(first), run_name="__main__")
    for shut_down in reversed(vars(threading)["_threading_atexits"]):  # an idle pool's threads end only when told to
        shut_down()
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()


def _no_test_passes() -> Patches:
    import unittest

    patches = Patches()
    for result in (unittest.TestResult, unittest.TextTestResult):
        patches.set(result, "addSuccess", lambda self, test: self.addSkip(test, "dry run: no kernel was executed"))
    return patches
