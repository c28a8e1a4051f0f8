"""This module holds the closing summary. Each of xdist's workers keeps one, and sends it when it ends."""

import os
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from smemcheck.engine.judge import Judged
from smemcheck.model import fit
from smemcheck.model.kernel import Definition, Kernel
from smemcheck.model.report import Accesses, Coverage, Report
from smemcheck.model.source import Span
from smemcheck.report.summary import summary
from smemcheck.rules import unreached_kernel, unused_ignore

_MOST_SHOWN = 10


class _KernelKey(NamedTuple):
    file: str
    line: int
    name: str

    @classmethod
    def of(cls, kernel: Kernel | Definition) -> "_KernelKey":
        return cls(os.path.realpath(kernel.span.file), kernel.span.line, kernel.name)


class _Size(NamedTuple):
    title: str
    used: int
    limit: int
    gpu: str


@dataclass
class Summary:
    """Two summaries merge field by field, by union."""

    sizes: set[_Size] = field(default_factory=set)
    findings: dict[str, str] = field(default_factory=dict)  # by severity, rule and line
    late_refusals: set[str] = field(default_factory=set)  # after the last test
    counted: set[_KernelKey] = field(default_factory=set)
    checked: set[_KernelKey] = field(default_factory=set)
    probed: set[_KernelKey] = field(default_factory=set)
    executed: set[_KernelKey] = field(default_factory=set)
    incomplete: set[_KernelKey] = field(default_factory=set)
    accesses: set[tuple[str, Span]] = field(default_factory=set)
    unproved: set[tuple[str, Span]] = field(default_factory=set)

    def add(self, judged: Judged) -> None:
        for kernel in judged.kernels:
            place = _KernelKey.of(kernel)
            (self.probed if kernel.probed else self.checked).add(place)
            if kernel.was_watched:
                self.executed.add(place)
            if kernel.gaps:
                self.incomplete.add(place)
            if kernel.is_counted:
                self.counted.add(place)
                self._add_passes(kernel, judged)
        for finding in judged.report.findings:
            if finding.rule not in (unreached_kernel.RULE.name, unused_ignore.RULE.name):
                faulty = finding.faulty_place or finding
                kind = finding.rule if finding.rule == finding.severity else f"{finding.severity}[{finding.rule}]"
                heading = f"{kind} {faulty.file}:{faulty.line}"
                self.findings.setdefault(heading, finding.message.splitlines()[0])

    def _add_passes(self, kernel: Kernel, judged: Judged) -> None:
        targets = judged.settings.targets_of(kernel)
        # With no GPU named, a kernel is held only to the largest limit.
        gpus = targets if judged.settings.gpus else [max(targets, key=lambda gpu: gpu.limit)]
        self.accesses.update((direction, site.span) for direction, site in kernel.access_sites())
        self.unproved.update((direction, site.span) for direction, site in kernel.access_sites() if site.doubt)
        for direction, usage in kernel.passes():
            if not kernel.probed and (direction == "forward" or kernel.backward_use != "unused"):
                gpu = max(gpus, key=lambda each: sum(fit.bytes_on(usage, each)) / each.limit)
                title = f"{kernel.title}, {direction}, block_dim {kernel.block_dim}, {kernel.span}"
                self.sizes.add(_Size(title, sum(fit.bytes_on(usage, gpu)), gpu.limit, gpu.name))

    def encoded(self) -> bytes:
        return pickle.dumps(self)

    def merge(self, encoded: bytes) -> None:
        for name, others in vars(pickle.loads(encoded)).items():
            getattr(self, name).update(others)

    def lines(self, defined: Sequence[Definition]) -> list[str]:
        """`defined` are all of the project's kernels that cooperate."""
        lines = []
        if self.sizes:
            lines.append("tightest kernels:")
        for size in sorted(self.sizes, key=lambda each: (-each.used / each.limit, each.title))[:_MOST_SHOWN]:
            lines.append(f"  {size.used / size.limit:4.0%} of {size.gpu}  {size.used:>9,} B  {size.title}")
        lines += self._finding_lines()
        lines += [f"a launch was refused outside any test:\n{each}" for each in sorted(self.late_refusals)]
        # The findings are listed above, so of a report's closing line only the coverage is wanted.
        report = Report(schema=1, ok=True, kernels=(), findings=(), coverage=self._coverage(defined))
        return [*lines, *self._unreached_lines(defined), summary(report).partition("; ")[2]]

    def _finding_lines(self) -> list[str]:
        """List the errors first. pytest has shown each in full, as a failure or a warning."""
        lines = [f"{heading}: {message}" for heading, message in sorted(self.findings.items())]
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = [f"and {len(lines) - _MOST_SHOWN} more findings"]
        return lines

    def _unreached_lines(self, defined: Sequence[Definition]) -> list[str]:
        rule, seen = unreached_kernel.RULE.name, self.checked | self.probed
        unreached = [each for each in defined if _KernelKey.of(each) not in seen and rule not in each.ignores]
        lines = [f"warning[{rule}] {each.span}: `{each.name}` was not checked" for each in unreached[:_MOST_SHOWN]]
        if len(unreached) > _MOST_SHOWN:
            lines.append(
                f"and {len(unreached) - _MOST_SHOWN} more that no test launched; `smemcheck check` needs no launch"
            )
        return lines

    def _coverage(self, defined: Sequence[Definition]) -> Coverage:
        counted = self.counted | set(map(_KernelKey.of, defined))
        complete = counted - self.incomplete
        return Coverage(
            checked=len(complete & self.checked),
            total=len(counted),
            probed=len((complete & self.probed) - self.checked),
            executed=len(complete & self.executed),
            accesses=Accesses(proved=len(self.accesses - self.unproved), total=len(self.accesses)),
        )
