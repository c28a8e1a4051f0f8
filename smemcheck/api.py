"""The library: `analyze`, `check`, `guard` and `dry_run`."""

import contextlib
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, get_args

from msgspec.structs import replace

from smemcheck.core.errors import CannotCheck, UsageError
from smemcheck.core.findings import Report
from smemcheck.core.gpus import DEFAULT, find_gpus
from smemcheck.core.model import Gap, Kernel
from smemcheck.core.outcome import Outcome
from smemcheck.core.settings import CompileMode, Settings
from smemcheck.project.judge import Judged, Policy, judge
from smemcheck.report.findings_text import findings_text

__all__ = ["Report", "SharedMemoryError", "SharedMemoryWarning", "analyze", "check", "dry_run", "guard"]


class SharedMemoryError(Exception):
    """A kernel has a fault, or could not be checked. `report` holds the findings."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return findings_text(self.report.findings).rstrip()


class SharedMemoryWarning(UserWarning):
    """The guard let a launch through that has a warning, or that it could not check."""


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
    backward: bool = True,
    compile: CompileMode = "auto",
) -> Report:
    """Check a Warp kernel as a launch with `block_dim` would run it. Findings are reported, never raised.

    `inputs` are all the launch's arguments, and only pick a generic kernel's overload. Without them, every declared
    overload is checked.
    """
    return examine(kernel, block_dim, inputs, _settings(gpus, backward, compile)).report


def check(
    kernel: Any,
    block_dim: int | None = None,
    gpus: Iterable[str] | str | None = None,
    inputs: Sequence[Any] | None = None,
    *,
    backward: bool = True,
    compile: CompileMode = "auto",
) -> Report:
    """Like `analyze`, but raise `SharedMemoryError` unless the report is ok."""
    report = analyze(kernel, block_dim, gpus, inputs, backward=backward, compile=compile)
    if not report.ok:
        raise SharedMemoryError(report)
    return report


def examine(
    kernel: Any, block_dim: int | None, inputs: Sequence[Any] | None, settings: Settings, policy: Policy | None = None
) -> Judged:
    if block_dim is not None:
        is_number = hasattr(block_dim, "__index__") and not isinstance(block_dim, bool)
        if not is_number or not 1 <= (block_dim := operator.index(block_dim)) <= 1024:
            raise UsageError(f"`block_dim` is {block_dim!r}; it must be a whole number from 1 to 1024")
    outcome = Outcome()
    try:
        from smemcheck.backends.warp.live import examine_live

        examine_live(kernel, block_dim, inputs, settings, outcome)
    except CannotCheck as error:
        outcome.add(Gap(str(error)))
    return judge(outcome, settings, policy)


def guard(
    gpus: Iterable[str] | str | None = None,
    *,
    backward: bool = True,
    compile: CompileMode = "auto",
    strict: bool = False,
) -> contextlib.AbstractContextManager[None]:
    """Check every Warp launch of the process before it happens, and raise `SharedMemoryError` in place of a faulty one.

    A launch that has a warning, or cannot be checked, goes ahead with a `SharedMemoryWarning`; `strict` raises instead.
    """
    return reusable_guard(_settings(gpus, backward, compile), strict)()


def reusable_guard(
    settings: Settings, strict: bool, policy: Policy | None = None, on_verdict: Callable[[Judged], None] | None = None
) -> Callable[[], contextlib.AbstractContextManager[None]]:
    """A guard that can be entered many times, and remembers what it has checked."""
    from smemcheck.backends.warp.checker import LaunchChecker
    from smemcheck.backends.warp.launches import listening

    def verdict(kernel: Kernel, settings: Settings) -> None:
        outcome = Outcome()
        outcome.add(kernel)
        judged = judge(outcome, settings, policy)
        # One launch cannot tell that a suppression is unused: another size or GPU may need it.
        findings = tuple(each for each in judged.report.findings if each.rule != "unused-ignore")
        report = replace(judged.report, findings=findings)
        if on_verdict is not None:
            on_verdict(judged._replace(report=report))
        if any(strict or each.severity == "error" for each in findings):
            raise SharedMemoryError(report)
        if findings:
            site = kernel.launch or kernel.span
            warnings.warn_explicit(findings_text(findings).rstrip(), SharedMemoryWarning, site.file, site.line)

    checker = LaunchChecker(settings, Outcome(), verdict, _block_dim_in_source)
    return lambda: listening(checker)


def _block_dim_in_source(kernel: Kernel) -> int | None:
    """For a CPU launch that was recorded before the guard began, when Warp had already dropped its block_dim."""
    from smemcheck.project.index import Index, Name

    file = kernel.span.file
    sites = Index([os.getcwd()], cache=False).launch_block_dims([file])
    return max(filter(None, sites.get(Name(file, kernel.qualified_name), ())), default=None)


class Launches:
    """What a dry run has seen so far."""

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

    No kernel runs, so values read back from arrays mean nothing.
    """
    from smemcheck.project.programs import dry_running, stopped

    settings, outcome = _settings(gpu, backward, compile), Outcome()
    with dry_running(next(iter(settings.gpus), DEFAULT), settings, outcome):
        try:
            yield Launches(outcome, settings)
        except Exception as error:
            outcome.add(stopped("the dry run", error))
            raise
