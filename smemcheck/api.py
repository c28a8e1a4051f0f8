"""This module holds the library: `analyze`, `check`, `guard`, `dry_run` and `sanitize`."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

from smemcheck.backends.protocol import LiveKernel
from smemcheck.backends.stopping import stopped
from smemcheck.config.settings import CompileMode, Settings
from smemcheck.engine.guard import (
    Referee,
    SharedMemoryError,
    SharedMemoryWarning,
    analyze_live,
    reusable_guard,
    sanitizing,
    valid_dim,
)
from smemcheck.engine.judge import judge
from smemcheck.engine.programs import dry_running
from smemcheck.model.gpus import DEFAULT, find_gpus
from smemcheck.model.kernel import Gap
from smemcheck.model.outcome import Outcome
from smemcheck.model.report import Report
from smemcheck.support.earlier_threads import sparing_other_threads
from smemcheck.support.errors import UsageError

__all__ = ["Report", "SharedMemoryError", "SharedMemoryWarning", "analyze", "check", "dry_run", "guard", "sanitize"]


def _settings(gpus: Iterable[str] | str | None, backward: bool, compile: CompileMode) -> Settings:
    if compile not in get_args(CompileMode):
        raise UsageError(f"`compile` is {compile!r}; it must be 'auto', 'always' or 'never'")
    return Settings(find_gpus([gpus] if isinstance(gpus, str) else map(str, gpus or ())), backward, compile)


def analyze(
    kernel: Any,
    block_dim: int | None = None,
    gpus: Iterable[str] | str | None = None,
    inputs: Sequence[Any] | None = None,
    *,
    dim: int | Sequence[int] | None = None,
    tiled: bool = True,
    backward: bool = True,
    compile: CompileMode = "auto",
) -> Report:
    """Check a Warp kernel as a launch with `block_dim` would run it. Findings are reported, never raised.

    `inputs` are all the launch's arguments. They pick a generic kernel's overload, without which every declared one is
    checked, and their integers and array layouts sharpen the analysis. So does `dim`, as `wp.launch_tiled` takes it,
    or `wp.launch` with `tiled=False`.
    """
    live = LiveKernel(kernel, block_dim, inputs, valid_dim(dim, tiled=tiled), tiled)
    return analyze_live(live, _settings(gpus, backward, compile)).report


def check(
    kernel: Any,
    block_dim: int | None = None,
    gpus: Iterable[str] | str | None = None,
    inputs: Sequence[Any] | None = None,
    *,
    dim: int | Sequence[int] | None = None,
    tiled: bool = True,
    backward: bool = True,
    compile: CompileMode = "auto",
) -> Report:
    """Do as `analyze` does, but raise `SharedMemoryError` unless the report is ok."""
    report = analyze(kernel, block_dim, gpus, inputs, dim=dim, tiled=tiled, backward=backward, compile=compile)
    if not report.ok:
        raise SharedMemoryError(report)
    return report


def guard(
    gpus: Iterable[str] | str | None = None,
    *,
    backward: bool = True,
    compile: CompileMode = "auto",
    strict: bool = False,
    repair: bool = False,
) -> contextlib.AbstractContextManager[None]:
    """Check every Warp launch of the process before it happens, and raise `SharedMemoryError` in place of a faulty one.

    A launch that has a warning, or cannot be checked, goes ahead with a `SharedMemoryWarning`; `strict` raises instead.
    With `repair`, an under-allocated launch gets the bytes that it needs, with one warning.
    """
    return reusable_guard(_settings(gpus, backward, compile), Referee(strict=strict, repairs=repair))()


@contextlib.contextmanager
def sanitize(
    gpu: str | None = None, *, backward: bool = True, compile: CompileMode = "auto", strict: bool = False
) -> Iterator[None]:
    """Make the process see one CUDA device like `gpu`, and execute its Warp launches on the CPU, watching every access.

    A launch that has a fault, or cannot be executed, raises `SharedMemoryError`. One that has only a warning gives a
    `SharedMemoryWarning`; `strict` raises instead.
    """
    with sanitizing(_settings(gpu, backward, compile), Referee(strict=strict)):
        yield


class Launches:
    """This is what a dry run has seen so far."""

    def __init__(self, outcome: Outcome, settings: Settings) -> None:
        self._outcome, self._settings = outcome, settings

    def report(self) -> Report:
        outcome = Outcome()
        outcome.extend(self._outcome)
        if not outcome.kernels and not outcome.gaps:
            outcome.add(Gap("no kernel was launched"))
        return judge(outcome, self._settings).report


@contextlib.contextmanager
def dry_run(gpu: str | None = None, *, backward: bool = True, compile: CompileMode = "auto") -> Iterator[Launches]:
    """Make the code inside see one CUDA device like `gpu`, and record its launches in place of running them.

    Only launches on the CPU are executed, so values read back from device arrays mean nothing. Files are written as
    usual, with those values; `smemcheck run` diverts them.
    """
    settings, outcome = _settings(gpu, backward, compile), Outcome()
    with sparing_other_threads(), dry_running(next(iter(settings.gpus), DEFAULT), settings, outcome):
        try:
            yield Launches(outcome, settings)
        except Exception as error:
            outcome.add(stopped("the dry run", error))
            raise
