"""From what was found to the report: rules, budgets, suppressions and coverage."""

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.core import fit
from smemcheck.core.findings import Coverage, Finding, GpuFit, KernelRow, PassRow, Place, Report
from smemcheck.core.gpus import Gpu
from smemcheck.core.model import Kernel, Pass
from smemcheck.core.outcome import Outcome
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label, Span, shown_path
from smemcheck.project import baseline, coverage, merging
from smemcheck.project.coverage import Defined
from smemcheck.rules import RULES, over_budget, unchecked, unreached_kernel, unused_ignore

_SEVERITIES = ("error", "unchecked", "warning")


@dataclass
class Policy:
    """The project's own limits."""

    root: str = ""
    budget: int | None = None
    budgets: dict[str, int] = field(default_factory=dict)
    recorded: baseline.Figures = field(default_factory=dict)

    def findings(self, kernel: Kernel) -> Iterator[Finding]:
        if self.budget is None and not self.budgets and not self.recorded:
            return
        path = baseline.kernel_path(kernel, self.root)
        names = [name for plain in (kernel.name, kernel.qualified_name) for name in (plain, f"{path}:{plain}")]
        matching = [size for pattern, size in self.budgets.items() if fnmatch.filter(names, pattern)]
        recorded = self.recorded.get(baseline.key_of(kernel, self.root), {})
        yield from over_budget.check_kernel(kernel, min(matching, default=self.budget), recorded)


class Judged(NamedTuple):
    report: Report
    kernels: list[Kernel]  # those that have a row
    settings: Settings
    measured: list[Kernel]  # also those that have no row of their own


def judge(
    outcome: Outcome, settings: Settings, policy: Policy | None = None, defined: Sequence[Defined] = ()
) -> Judged:
    measured = merging.merge(outcome.kernels)
    findings = [each for rule in RULES if rule.check for each in rule.check(measured, settings)]
    findings += [each for kernel in measured for each in policy.findings(kernel)] if policy else []
    findings += map(unchecked.finding_for, outcome.gaps)
    seen: dict[object, bool] = {}  # whether each definition was checked in full
    for kernel in measured:
        place = coverage.place_of(kernel.span.file, kernel.span.line, kernel.name)
        seen[place] = seen.get(place, True) and not kernel.gaps
    counted = {coverage.place_of(each.span.file, each.span.line, each.name) for each in measured if each.takes_memory}
    ignores = {(each.span, each.name): each.ignores for each in measured if each.ignores}
    for definition, advice in defined:
        place = coverage.place_of(definition.span.file, definition.span.line, definition.name)
        counted.add(place)
        if place not in seen:
            findings.append(
                unreached_kernel.finding_for(definition.name, definition.qualified_name, definition.span, advice)
            )
            ignores[definition.span, definition.name] = definition.ignores
    findings = sorted(dict.fromkeys(_suppress(findings, ignores, {each.span for each in measured})), key=_order)
    kernels = _one_row_for_launch_sites(measured, settings)
    report = Report(
        schema=1,
        ok=all(each.severity == "warning" for each in findings),
        kernels=tuple(_rows(kernels, settings)),
        findings=tuple(findings),
        coverage=Coverage(sum(seen.get(place, False) for place in counted), len(counted)),
        notes=tuple(Place.of(note) for note in dict.fromkeys(outcome.notes)),
        suggested_configuration=coverage.suggested_configuration(measured),
    )
    return Judged(report, kernels, settings, measured)


def _order(finding: Finding) -> tuple[object, ...]:
    return _SEVERITIES.index(finding.severity), finding.file or "", finding.line or 0


def _suppress(
    findings: list[Finding], ignores: dict[tuple[Span, str], tuple[str, ...]], checked: set[Span]
) -> Iterator[Finding]:
    by_place = {(shown_path(span.file), span.line): rules for (span, _), rules in ignores.items()}
    used = set()
    for finding in findings:
        place = (finding.file or "", finding.line or 0)
        if finding.kernel and finding.rule in by_place.get(place, ()):
            used.add((*place, finding.rule))
        else:
            yield finding
    for (span, name), rules in ignores.items():
        # A kernel that was not measured may well have the finding that its comment is for.
        for rule in rules if span in checked and unused_ignore.RULE.name not in rules else ():
            if (shown_path(span.file), span.line, rule) not in used:
                yield unused_ignore.finding_for(name, span, rule, [each.name for each in RULES])


def _one_row_for_launch_sites(kernels: list[Kernel], settings: Settings) -> list[Kernel]:
    """A kernel that the source launches with several block_dims is checked at each, and listed at the worst."""

    def weight(kernel: Kernel) -> tuple[int, int, int]:
        faults = sum(1 for rule in RULES if rule.check for _ in rule.check([kernel], settings))
        return faults, max(usage.dynamic for _, usage in kernel.passes()), kernel.block_dim or 0

    groups: dict[object, list[Kernel]] = {}
    for index, kernel in enumerate(kernels):
        from_source = kernel.block_dim_origin in ("launch site", "--block-dim")
        key = merging.instance(kernel) if from_source else index
        # Two instances can look alike. The second at one block_dim is another kernel.
        clash = any(each.block_dim == kernel.block_dim for each in groups.get(key, ()))
        groups.setdefault(index if clash else key, []).append(kernel)
    rows = []
    for group in groups.values():
        worst = max(group, key=weight) if len(group) > 1 else group[0]
        others = tuple(sorted(each.block_dim or 0 for each in group if each is not worst))
        rows.append(replace(worst, other_block_dims=others))
    return rows


def _rows(kernels: list[Kernel], settings: Settings) -> Iterator[KernelRow]:
    """A Triton config comes once for each launch that adds a fact about it, and has one row."""
    configs: set[object] = set()
    for kernel in kernels:
        config = (merging.instance(kernel), kernel.forward.requested, kernel.only_gpus)
        if kernel.backend != "triton" or config not in configs:
            configs.add(config)
            yield _row(kernel, settings)


def _row(kernel: Kernel, settings: Settings) -> KernelRow:
    targets = fit.targets_of(kernel, settings)
    return KernelRow(
        name=kernel.name,
        file=shown_path(kernel.span.file),
        line=kernel.span.line,
        backend=kernel.backend,
        block_dim=kernel.block_dim,
        arguments=kernel.arguments,
        forward=_pass_row(kernel.forward, targets),
        backward=_pass_row(kernel.backward, targets) if kernel.backward else None,
        qualified_name=kernel.qualified_name or kernel.name,
        overload=kernel.overload or None,
        block_dim_origin=kernel.block_dim_origin or None,
        other_block_dims=kernel.other_block_dims,
        launch=Place.of(Label(kernel.launch, "launched here")) if kernel.launch else None,
    )


def _pass_row(usage: Pass, targets: list[Gpu]) -> PassRow:
    return PassRow(usage.requested, usage.needed, usage.needed_exact, {gpu.name: _fit(usage, gpu) for gpu in targets})


def _fit(usage: Pass, gpu: Gpu) -> GpuFit:
    known = usage.cpu_needed if gpu.is_cpu else usage.needed if usage.requested is None else usage.requested
    if known is None:
        return GpuFit(None, False, gpu.limit, None, False)
    fits = fit.fits(usage, gpu)
    certain = not fits or (usage.requested is not None and not fit.in_doubt(usage, gpu))
    return GpuFit(fit.bytes_on(usage, gpu)[1], gpu.is_cpu or usage.static_on(gpu.name).exact, gpu.limit, fits, certain)
