"""This module renders the report for a terminal. It fits a screen, and what matters most is at its end."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Kernel
from smemcheck.model.report import REFUSED, Finding, Place, Report
from smemcheck.model.specialization import TritonKernel
from smemcheck.report.findings_text import brief_text, findings_text, group_text
from smemcheck.report.grouping import Group, by_line, by_missing_module
from smemcheck.report.kernel_text import kernel_text, tightest_text
from smemcheck.report.prose import clipped, counted, paint, printable, wrapped
from smemcheck.report.summary import summary
from smemcheck.report.view import View

_UNREACHED = "unreached-kernel"
_OF_THE_SETUP = ("unused-ignore", "unused-setting")
_INVENTED = "invented"  # the word by which a dry run's notes on its answers are known
# Without `--verbose`:
_SCREEN = 40
_FEW_KERNELS = 8
_MOST_SUGGESTED_LINES = 15
_FEWEST_BRIEF_FAULTS = 3


class _Room(NamedTuple):
    """This is how many of each thing are shown. Findings that are not shown in full get a line or two each."""

    tightest: int = 5
    notes: int = 8
    lists_invented: bool = True
    unreached: int = 8
    faults: int = 5  # that are only warnings, or that keep Warp from building a kernel
    warnings: int = 3  # about the project's setup
    unchecked: int = 3
    in_brief: int = 10


_AMPLE = _Room()
_TIGHT = _Room(tightest=3, notes=3, lists_invented=False, unreached=4)
_BARE = _Room(tightest=1, notes=1, lists_invented=False, unreached=2, warnings=0, unchecked=0, in_brief=2)
# Faults give up their room last.
_ROOMS = (
    _AMPLE,
    _AMPLE._replace(lists_invented=False),
    _TIGHT,
    _TIGHT._replace(warnings=1, unchecked=2, in_brief=6),
    _TIGHT._replace(warnings=0, unchecked=1, in_brief=3),
    _BARE,
    *(_BARE._replace(faults=count) for count in (3, 2, 1)),
)
_MOST_ERRORS = 10  # in full, and as many again in brief, whatever room they take


def text_report(report: Report, kernels: Sequence[Kernel], settings: Settings, view: View) -> str:
    """A report on many kernels gives up detail until it fits a screen, but for its errors after the first."""
    if not view.unreached:
        kept = (each for each in report.findings if each.rule != _UNREACHED or each.severity == "error")
        report = replace(report, findings=tuple(kept))
    errors = _errors(report.findings, view)
    ending = paint(summary(report), "strong", view.color)
    unchecked = sum(each.severity == "unchecked" for each in report.findings)
    is_large = max(len(kernels), report.coverage.total if view.unreached else 0, unchecked) > _FEW_KERNELS
    rooms = [*_ROOMS, *([_BARE._replace(faults=0)] if errors else [])]
    for room in rooms if is_large and not view.verbose else [_AMPLE]:
        sections = _before_errors(report, kernels, settings, view, room)
        if _joined([*sections, *errors[:1], ending]).count("\n") <= _SCREEN:
            break
    return _joined([*sections, *errors, ending])


def finding_sections(findings: Sequence[Finding], view: View) -> list[str]:
    return [*_lesser_findings(findings, view, _AMPLE), *_errors(findings, view)]


def _errors(findings: Sequence[Finding], view: View) -> list[str]:
    errors = [each for each in findings if each.severity == "error"]
    return _sections(errors, view, in_full=_MOST_ERRORS, in_brief=_MOST_ERRORS)


def _joined(sections: Sequence[str]) -> str:
    return "\n\n".join(filter(None, sections)) + "\n"


def _before_errors(report: Report, kernels: Sequence[Kernel], settings: Settings, view: View, room: _Room) -> list[str]:
    sections = [*_kernel_sections(kernels, settings, view, room), _notes(report.notes, view, room)]
    if view.suggestion and report.suggested_configuration:
        sections.append(_suggestion(report.suggested_configuration, view))
    if unreached := [each for each in report.findings if each.rule == _UNREACHED and each.severity != "error"]:
        sections.append(_unreached(unreached, view, room))
    return sections + _lesser_findings([each for each in report.findings if each.rule != _UNREACHED], view, room)


def _lesser_findings(findings: Sequence[Finding], view: View, room: _Room) -> list[str]:
    lesser = [each for each in findings if each.severity != "error"]
    faults = [each for each in lesser if _is_fault(each)]
    setup = [each for each in lesser if each.rule in (*_OF_THE_SETUP, _UNREACHED)]
    unchecked = [each for each in lesser if each.rule == "unchecked" and not _is_fault(each)]
    return [
        *_sections(setup, view, in_full=room.warnings, in_brief=room.in_brief),
        *_sections(unchecked, view, in_full=room.unchecked, in_brief=room.in_brief),
        *_sections(faults, view, in_full=room.faults, in_brief=max(room.in_brief, _FEWEST_BRIEF_FAULTS)),
    ]


def _is_fault(finding: Finding) -> bool:
    if finding.rule == "unchecked":
        return REFUSED in finding.message
    return finding.rule not in (*_OF_THE_SETUP, _UNREACHED)


def _sections(findings: Sequence[Finding], view: View, *, in_full: int, in_brief: int) -> list[str]:
    groups = [Group(each) for each in findings] if view.verbose else by_missing_module(by_line(findings))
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
