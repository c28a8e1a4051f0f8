"""Dry-running a program, and saying where the user's code stopped."""

import contextlib
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

from msgspec.structs import replace

from smemcheck.core.errors import CannotCheck, describe
from smemcheck.core.gpus import DEFAULT, Gpu
from smemcheck.core.imports import after_import
from smemcheck.core.model import Gap, Kernel
from smemcheck.core.outcome import Outcome
from smemcheck.core.patching import Patches
from smemcheck.core.settings import Settings
from smemcheck.core.source import Span, line_span
from smemcheck.project.jobs import RunJob, Setup
from smemcheck.project.merging import identity
from smemcheck.project.targets import OWN_FOLDER, is_installed

DRY_RUN_VARIABLE = "SMEMCHECK_DRY_RUN"


class TimedOut(BaseException):
    """Raised in the checked code by the worker's alarm. Not an Exception, which that code might swallow."""


@contextlib.contextmanager
def dry_running(gpu: Gpu, settings: Settings, outcome: Outcome) -> Iterator[None]:
    """Each back end joins in when the program imports its library, and costs nothing otherwise."""
    from smemcheck.backends import triton

    recorded: set[object] = set()

    def record(kernel: Kernel, settings: Settings) -> None:
        key = (identity(kernel), kernel.backward_use)
        if key not in recorded:
            recorded.add(key)
            outcome.add(replace(kernel, only_gpus=tuple(each.name for each in settings.gpus)))

    def warp_stand_in() -> contextlib.AbstractContextManager[None]:
        from smemcheck.backends.warp.checker import LaunchChecker
        from smemcheck.backends.warp.stand_in import stand_in

        return stand_in(gpu, outcome, LaunchChecker(settings, outcome, record))

    with after_import("warp", warp_stand_in), triton.stand_in(gpu, settings, outcome):
        yield


def run_program(job: RunJob, setup: Setup, outcome: Outcome, restart_clock: Callable[[], None]) -> None:
    restart_clock()
    gpu = next((each for each in setup.settings.gpus if each.name == job.gpu), DEFAULT)
    settings = replace(setup.settings, gpus=(gpu,) if setup.settings.gpus else ())
    os.chdir(job.folder)
    os.environ[DRY_RUN_VARIABLE] = "1"
    with after_import("unittest", _no_test_passes), dry_running(gpu, settings, outcome):
        try:
            _run_as_python_would(job)
        except BaseException as error:
            if not isinstance(error, SystemExit) or error.code:
                gap = stopped(f"`{' '.join(job.command)}`", error)
                advice = "launches after this point were not seen; in a dry run, values read back mean nothing"
                outcome.add(replace(gap, help=gap.help or advice))
        restart_clock()  # a back end may have checks left to finish


def _run_as_python_would(job: RunJob) -> None:
    first, *rest = job.command
    if first == "-m":
        sys.argv = rest
        sys.path.insert(0, job.folder)
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = [first, *rest]
        sys.path.insert(0, os.path.dirname(os.path.abspath(first)))
        runpy.run_path(os.path.abspath(first), run_name="__main__")
    if "concurrent.futures.thread" in sys.modules:  # an idle pool's threads end only when Python tells them to
        sys.modules["concurrent.futures.thread"]._python_exit()
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()


def _no_test_passes() -> Patches:
    import unittest

    patches = Patches()
    for result in (unittest.TestResult, unittest.TextTestResult):
        patches.set(result, "addSuccess", lambda self, test: self.addSkip(test, "dry run: no kernel was executed"))
    return patches


def _is_warps_core(frame: FrameType) -> bool:
    """Warp is not the user's code, wherever it is installed."""
    return str(frame.f_globals.get("__name__")).startswith("warp._")


def stopped(subject: str, error: BaseException, file: str | None = None) -> Gap:
    """At the innermost line of the user's own code, or of `file`."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not _is_warps_core(frame)
    ]
    places = [place for place in places if not place[0].startswith(("<", OWN_FOLDER)) and os.path.isabs(place[0])]
    places += (
        [(error.filename, error.lineno)] if isinstance(error, SyntaxError) and error.filename and error.lineno else []
    )
    users = [place for place in places if place[0] == file or not is_installed(place[0])] or places
    span = line_span(*users[-1]) if users else Span(file, 0) if file else None
    where = f" at {span}" if span and span.line else ""
    if isinstance(error, TimedOut):
        return Gap(f"{subject} timed out{where}: {error}", span, "raise `--timeout` if it only needs longer")
    cause = str(error) if isinstance(error, CannotCheck) else describe(error)
    if isinstance(error, SystemExit):
        cause = f"it called sys.exit({'' if error.code is None else repr(error.code)}), raising SystemExit"
    advice = ""
    if isinstance(error, ModuleNotFoundError) and error.name in ("torch", "triton"):
        advice = 'install the `smemcheck[triton]` extra: `pip install ".[triton]"` in a clone of smemcheck'
    return Gap(f"{subject} stopped{where}: {cause[:1000]}", span, advice)
