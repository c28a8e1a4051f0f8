"""This module renders the report for a terminal. It fits a screen, and what matters most is at its end."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Kernel
from smemcheck.model.report import Finding, Place, Report
from smemcheck.model.specialization import TritonKernel
from smemcheck.report.findings_text import brief_text, findings_text, group_text
from smemcheck.report.grouping import Group, by_line
from smemcheck.report.kernel_text import kernel_text, tightest_text
from smemcheck.report.prose import clipped, counted, paint, printable, wrapped
from smemcheck.report.summary import summary
from smemcheck.report.view import View

_UNREACHED = "unreached-kernel"
_INVENTED = "invented"  # the word by which a dry run's notes on its answers are known
# Without `--verbose`:
_SCREEN = 40
_FEW_KERNELS = 8
_MOST_SUGGESTED_LINES = 15


class _Room(NamedTuple):
    """This is how many of each thing are shown. Findings that are not shown in full get a line or two each."""

    tightest: int = 5
    notes: int = 8
    lists_invented: bool = True
    unreached: int = 8
    warnings: int = 3
    unchecked: int = 3
    in_brief: int = 10


_AMPLE = _Room()
_TIGHT = _Room(tightest=3, notes=3, lists_invented=False, unreached=4)
_ROOMS = (
    _AMPLE,
    _AMPLE._replace(lists_invented=False),
    _TIGHT,
    _TIGHT._replace(warnings=1, unchecked=2, in_brief=6),
    _TIGHT._replace(warnings=0, unchecked=1, in_brief=6),
    _TIGHT._replace(warnings=0, unchecked=1, in_brief=3),
    _Room(tightest=1, notes=2, lists_invented=False, unreached=3, warnings=0, unchecked=1, in_brief=2),
)
_MOST_ERRORS = 10  # in full, and as many again in brief, whatever room they take


def text_report(report: Report, kernels: Sequence[Kernel], settings: Settings, view: View) -> str:
    """A report on many kernels gives up detail until it fits a screen, but for its errors after the first."""
    if not view.unreached:
        report = replace(report, findings=tuple(each for each in report.findings if each.rule != _UNREACHED))
    errors = _of_severity(report.findings, "error", view, in_full=_MOST_ERRORS, in_brief=_MOST_ERRORS)
    ending = paint(summary(report), "strong", view.color)
    is_large = max(len(kernels), report.coverage.total if view.unreached else 0) > _FEW_KERNELS
    for room in _ROOMS if is_large and not view.verbose else [_AMPLE]:
        sections = _before_errors(report, kernels, settings, view, room)
        if _joined([*sections, *errors[:1], ending]).count("\n") <= _SCREEN:
            break
    return _joined([*sections, *errors, ending])


def finding_sections(findings: Sequence[Finding], view: View) -> list[str]:
    errors = _of_severity(findings, "error", view, in_full=_MOST_ERRORS, in_brief=_MOST_ERRORS)
    return [*_lesser_findings(findings, view, _AMPLE), *errors]


def _joined(sections: Sequence[str]) -> str:
    return "\n\n".join(filter(None, sections)) + "\n"


def _before_errors(report: Report, kernels: Sequence[Kernel], settings: Settings, view: View, room: _Room) -> list[str]:
    sections = [*_kernel_sections(kernels, settings, view, room), _notes(report.notes, view, room)]
    if view.suggestion and report.suggested_configuration:
        sections.append(_suggestion(report.suggested_configuration, view))
    if unreached := [each for each in report.findings if each.rule == _UNREACHED]:
        sections.append(_unreached(unreached, view, room))
    return sections + _lesser_findings([each for each in report.findings if each.rule != _UNREACHED], view, room)


def _lesser_findings(findings: Sequence[Finding], view: View, room: _Room) -> list[str]:
    return [
        *_of_severity(findings, "warning", view, in_full=room.warnings, in_brief=room.in_brief),
        *_of_severity(findings, "unchecked", view, in_full=room.unchecked, in_brief=room.in_brief),
    ]


def _of_severity(findings: Sequence[Finding], severity: str, view: View, *, in_full: int, in_brief: int) -> list[str]:
    alike = [each for each in findings if each.severity == severity]
    groups = [Group(each) for each in alike] if view.verbose else by_line(alike)
    rest = [] if view.verbose else groups[in_full:]
    sections = [group_text(group, view) for group in groups[: len(groups) - len(rest)]]
    if rest:
        more = f"and {len(rest) - in_brief} more; " if len(rest) > in_brief else ""
        lines = [brief_text(group, view.color) for group in rest[:in_brief]]
        sections.append("\n".join([*lines, f"  {more}`--verbose` shows them in full"]))
    return sections


def _kernel_sections(kernels: Sequence[Kernel], settings: Settings, view: View, room: _Room) -> list[str]:
    plain = [kernel for kernel in kernels if not isinstance(kernel, TritonKernel)]
    taking = [kernel for kernel in plain if kernel.takes_memory]
    specialized = [kernel for kernel in kernels if isinstance(kernel, TritonKernel)]
    idle = sum(not kernel.takes_memory and not kernel.gaps for kernel in plain)
    tables = len({kernel.span for kernel in specialized})
    if not view.verbose and len(taking) + tables > _FEW_KERNELS:
        return [_overview([*taking, *specialized], idle, settings, room)]
    lines = [kernel_text(kernel, settings) for kernel in (plain if view.verbose else taking)]
    if idle and not view.verbose:
        lines.append(f"{counted(idle, 'kernel')} with no shared memory, which `--verbose` lists")
    sections = ["\n".join(lines)]
    if specialized:
        from smemcheck.report.config_table import config_table

        sections.append(printable(config_table(kernels, settings).rstrip()))
    return sections


def _overview(taking: Sequence[Kernel], idle: int, settings: Settings, room: _Room) -> str:
    real = [kernel for kernel in taking if not kernel.probed]
    lead = f"{counted(len(taking), 'instance')} with shared memory"
    if len(real) < len(taking):
        lead += f" ({len(taking) - len(real):,} with guessed arguments)"
    if idle:
        lead += f" and {idle:,} with none"
    lead += "; `--verbose` lists them."
    if not real:
        return wrapped(lead)
    return wrapped(f"{lead} The tightest:") + "\n" + tightest_text(real, settings, room.tightest)


def _notes(notes: Sequence[Place], view: View, room: _Room) -> str:
    invented = [note for note in notes if _INVENTED in note.message]
    others = [note for note in notes if _INVENTED not in note.message]
    alike: dict[object, list[Place]] = {}
    for note in others + invented if room.lists_invented else others:
        alike.setdefault(note if view.verbose else note.message, []).append(note)
    lines = []
    for first, *repeats in alike.values():
        place = f"{first.file}:{first.line}" if first.line else first.file
        if repeats:
            place += f" and {counted(len(repeats), 'more place')}"
        lines.append(wrapped(f"note: {place}: {first.message}"))
    if len(lines) > room.notes + 1 and not view.verbose:
        lines[room.notes :] = [f"note: and {len(lines) - room.notes} more, which `--verbose` lists"]
    if invented and not room.lists_invented:
        lines.append(
            f"note: the dry run invented answers at {counted(len(invented), 'place')}, which `--verbose` lists"
        )
    return "\n".join(lines)


def _suggestion(configuration: str, view: View) -> str:
    if not view.verbose and configuration.count("\n") >= _MOST_SUGGESTED_LINES:
        return "To have `smemcheck check` repeat this run, list it under `scripts`; `--verbose` gives its factories."
    lead = "To have `smemcheck check` repeat these factory calls, add this to pyproject.toml:"
    return f"{lead}\n\n{printable(configuration)}"


def _unreached(findings: Sequence[Finding], view: View, room: _Room) -> str:
    if view.verbose:
        return findings_text(findings, view).rstrip()
    from smemcheck.report.tables import table

    rows = [
        (clipped(each.kernel or "", 40), f"{each.file}:{each.line}", clipped(each.help.partition("\n")[0], 70))
        for each in findings[: room.unreached]
    ]
    title = paint(f"warning[{_UNREACHED}]", "warning", view.color)
    lines = [f"{title}: not checked, because nothing made them"]
    lines += [f"  {line}" for line in table(("kernel", "at", "why"), rows).split("\n")]
    more = f"and {len(findings) - len(rows)} more; " if len(findings) > len(rows) else ""
    lines.append(f"  {more}tests that launch them can go under `tests`, and `--verbose` gives other ways for each")
    return "\n".join(lines)
