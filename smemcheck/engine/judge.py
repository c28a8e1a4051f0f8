"""This module turns facts into the report."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.config.settings import Settings
from smemcheck.engine import corroboration, coverage, merging, rows, severities
from smemcheck.engine.policy import Policy
from smemcheck.engine.suggestions import suggested_configuration
from smemcheck.engine.suppression import suppress
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Definition, Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.report import Finding, Place, Report
from smemcheck.model.source import Label
from smemcheck.rule_support.rule import Evidence, UnusedSetting
from smemcheck.rules import diagnose

_SEVERITIES = ("error", "unchecked", "warning")


class Judged(NamedTuple):
    report: Report
    kernels: list[Kernel]  # those that have a row
    settings: Settings
    measured: list[Kernel]  # also those that have no row of their own
    diagnostics: list[Diagnostic]  # one for each finding


def judge(
    outcome: Outcome,
    settings: Settings,
    policy: Policy | None = None,
    defined: Sequence[Definition] = (),
    *,
    unused_settings: Sequence[UnusedSetting] = (),
    project_files: Sequence[str] = (),
    backward_switch: severities.BackwardSwitch = lambda kernel: None,
) -> Judged:
    """`project_files` are given where the run has seen every kernel that could reach their helpers."""
    measured = [corroboration.without_refuted(each) for each in merging.merge(outcome.kernels)]
    unreached = coverage.unreached(measured, defined)
    evidence = Evidence(measured, settings, gaps=outcome.gaps, unreached=unreached, unused_settings=unused_settings)
    if policy is not None:
        evidence = evidence._replace(allowance=policy.allowance)
    diagnostics, unused = suppress(diagnose(evidence), measured, unreached, project_files)
    if unused:
        diagnostics += diagnose(Evidence([], settings, unused_ignores=unused))
    diagnostics = [severities.unless_switched_off(each, backward_switch) for each in diagnostics]
    diagnostics = severities.at_levels(corroboration.once_each(diagnostics), policy.levels if policy else {})
    diagnostics = _with_fixes(diagnostics)
    distinct = {Finding.of(each): each for each in diagnostics}
    findings = sorted(distinct, key=_order)
    kernels = rows.one_for_launch_sites(measured, diagnostics)
    report = Report(
        schema=1,
        ok=all(each.severity == "warning" for each in findings),
        kernels=tuple(rows.rows_of(kernels, settings)),
        findings=tuple(findings),
        coverage=coverage.coverage_of(measured, defined),
        notes=tuple(Place.of(note) for note in dict.fromkeys([*outcome.notes, *_uncounted(kernels, settings)])),
        suggested_configuration=suggested_configuration(measured, policy.root if policy else ""),
    )
    return Judged(report, kernels, settings, measured, [distinct[each] for each in findings])


def _uncounted(kernels: Sequence[Kernel], settings: Settings) -> list[Label]:
    why = "`--banks` counts only Warp kernels that have real sizes and fit the first target"
    skipped = (
        each for each in kernels if settings.banks and each.takes_memory and not (each.forward.banks or each.gaps)
    )
    return [Label(each.span, f"`{each.name}` was not counted: {why}") for each in skipped]


def _with_fixes(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    if not any(each.remedies for each in diagnostics):
        return diagnostics
    from smemcheck.fixes import Proposer  # a clean run has no use for it

    proposer = Proposer()
    return [replace(each, fix=proposer.best(each)) for each in diagnostics]


def _order(finding: Finding) -> tuple[object, ...]:
    return _SEVERITIES.index(finding.severity), finding.file or "", finding.line or 0
