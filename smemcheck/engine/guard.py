"""This module checks kernels of the running process: one that is handed over, or each as it is launched."""

import contextlib
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from smemcheck.backends import guarding, registry
from smemcheck.backends.guarding import CannotRepair, Resize
from smemcheck.backends.protocol import ExecutingDevice, Guard, LiveKernel
from smemcheck.config.settings import Settings
from smemcheck.engine.judge import Judged, judge
from smemcheck.engine.policy import Policy
from smemcheck.model.gpus import DEFAULT
from smemcheck.model.identity import instance
from smemcheck.model.kernel import LARGEST_BLOCK, Gap, Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.report import Finding, Report
from smemcheck.model.source import Span
from smemcheck.report.findings_text import findings_text
from smemcheck.rules import under_allocation, unused_ignore
from smemcheck.support.errors import CannotCheck, UsageError

_MOST_AXES = 4  # of a launch's threads


class SharedMemoryError(Exception):
    """A kernel has a fault, or could not be checked. `report` holds the findings."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return findings_text(self.report.findings).rstrip()


class SharedMemoryWarning(UserWarning):
    """The guard let a launch through that has a warning, that it repaired, or that it could not check."""


def analyze_live(live: LiveKernel, settings: Settings, policy: Policy | None = None) -> Judged:
    if live.block_dim is not None:
        live = live._replace(block_dim=_valid_block_dim(live.block_dim))
    outcome = Outcome()
    try:
        if not any(backend.analyze(live, settings, outcome) for backend in registry.BACKENDS):
            raise TypeError(f"expected a function decorated with @wp.kernel, got {type(live.kernel).__name__}")
    except CannotCheck as error:
        outcome.add(Gap.of(error))
    return judge(outcome, settings, policy)


def _valid_block_dim(given: int) -> int:
    if not _is_whole_number(given) or not 1 <= operator.index(given) <= LARGEST_BLOCK:
        raise UsageError(f"`block_dim` is {given!r}; it must be a whole number from 1 to {LARGEST_BLOCK}")
    return operator.index(given)


def valid_dim(given: int | Sequence[int] | None, *, tiled: bool) -> tuple[int, ...] | None:
    if given is None:
        return None
    extents = list(given) if isinstance(given, Iterable) else [given]
    most = _MOST_AXES - 1 if tiled else _MOST_AXES
    if not 1 <= len(extents) <= most or not all(_is_whole_number(each) and each >= 0 for each in extents):
        raise UsageError(f"`dim` is {given!r}; it must be 1 to {most} whole numbers, none of them negative")
    return tuple(map(operator.index, extents))


def _is_whole_number(given: object) -> bool:
    return hasattr(given, "__index__") and not isinstance(given, bool)


class Referee:
    """It decides on each launch that a back end's guard has not seen before."""

    def __init__(
        self,
        *,
        strict: bool,
        repairs: bool = False,
        policy: Policy | None = None,
        on_verdict: Callable[[Judged], None] = lambda judged: None,
        on_refusal: Callable[[SharedMemoryError], None] = lambda error: None,
    ) -> None:
        self.repairs = repairs
        self._strict, self._policy, self._on_verdict, self._on_refusal = strict, policy, on_verdict, on_refusal
        self._warned: set[object] = set()

    def __call__(self, kernel: Kernel, settings: Settings, resize: Resize | None = None) -> None:
        judged = self._judge(kernel, settings)
        findings = list(judged.report.findings)
        blocking = [each for each in findings if self._blocks(each)]
        if self.repairs and resize is not None and all(map(_is_shortfall, blocking)):
            findings, blocking = self._repair(findings, resize)
        sizes = [(usage.requested, usage.needed) for _, usage in kernel.passes()]
        subject = (instance(kernel), kernel.block_dim, *sizes)
        is_blocked = bool(blocking) or any(gap.stopped_launch for gap in kernel.gaps)
        self._decide(_with(judged, findings), is_blocked=is_blocked, subject=subject, site=kernel.launch or kernel.span)

    def errors(self, kernel: Kernel, settings: Settings) -> list[str]:
        return sorted({each.rule for each in self._judge(kernel, settings).report.findings if self._blocks(each)})

    def cannot_check(self, gap: Gap, settings: Settings) -> None:
        judged = self._judge(gap, settings)
        self._decide(
            judged, is_blocked=self._strict, subject=(gap.message, gap.span), site=gap.span or Span(__file__, 0)
        )

    def _judge(self, item: Kernel | Gap, settings: Settings) -> Judged:
        outcome = Outcome()
        outcome.add(item)
        judged = judge(outcome, settings, self._policy)
        # One launch cannot tell that a suppression is unused: another size or GPU may need it.
        return _with(judged, [each for each in judged.report.findings if each.rule != unused_ignore.RULE.name])

    def _blocks(self, finding: Finding) -> bool:
        return self._strict or finding.severity == "error"

    def _repair(self, findings: list[Finding], resize: Resize) -> tuple[list[Finding], list[Finding]]:
        """Return the findings as they stand afterwards, and those of them that still block the launch."""
        afterwards, blocking = [], []
        for finding in findings:
            if _is_shortfall(finding):
                try:
                    done = resize(finding.pass_ or "forward")
                    finding = replace(finding, severity="warning", message=f"{done}: {finding.message}")
                except CannotRepair as error:
                    finding = replace(finding, message=f"{finding.message}\nit cannot be repaired: {error}")
                    if self._blocks(finding):
                        blocking.append(finding)
            afterwards.append(finding)
        return afterwards, blocking

    def _decide(self, judged: Judged, *, is_blocked: bool, subject: object, site: Span) -> None:
        self._on_verdict(judged)
        if is_blocked:
            error = SharedMemoryError(judged.report)
            self._on_refusal(error)
            raise error
        # A kernel is judged again for each new value and use, which is no reason to repeat a warning.
        keys = {(subject, each.rule, each.pass_, each.gpu, _faulty_line(each)) for each in judged.report.findings}
        if keys - self._warned:
            text = findings_text(judged.report.findings).rstrip()
            warnings.warn_explicit(text, SharedMemoryWarning, site.file, site.line)
            self._warned |= keys


def _is_shortfall(finding: Finding) -> bool:
    return finding.rule == under_allocation.RULE.name


def _faulty_line(finding: Finding) -> tuple[str, int] | None:
    place = finding.faulty_place
    return (place.file, place.line) if place else None


def _with(judged: Judged, findings: list[Finding]) -> Judged:
    ok = all(each.severity == "warning" for each in findings)
    return judged._replace(report=replace(judged.report, ok=ok, findings=tuple(findings)))


def reusable_guard(settings: Settings, referee: Referee, *, lazily: bool = False) -> Guard:
    """`lazily` imports no GPU library, and waits for the program to."""
    guards = [backend.guard(settings, referee, lazily=lazily) for backend in registry.BACKENDS]

    @contextlib.contextmanager
    def entered() -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for guard in guards:
                stack.enter_context(guard())
            yield

    return entered


@contextlib.contextmanager
def sanitizing(settings: Settings, referee: guarding.Referee) -> Iterator[list[ExecutingDevice]]:
    """Inside, the process sees the first target as its GPU, and launches on it are executed and then refereed."""
    gpu = next(iter(settings.gpus), DEFAULT)
    if gpu.is_cpu:
        raise UsageError("`sanitize` executes a GPU's code, so its first target cannot be `cpu`")
    entering = filter(None, (backend.sanitize(gpu, settings, referee) for backend in registry.BACKENDS))
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(each) for each in entering]
