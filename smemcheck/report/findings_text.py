"""This module renders findings as a compiler would print them: the source lines, with carets."""

from collections.abc import Iterable

from smemcheck.model.report import Finding, Place
from smemcheck.report.fix_text import fix_lines
from smemcheck.report.grouping import Group, place_of
from smemcheck.report.prose import WIDEST_SOURCE, WIDTH, clipped, counted, paint, printable, wrapped
from smemcheck.report.view import PLAIN, View

_CONTEXT = 30  # characters kept before the marked part of a clipped line


def findings_text(findings: Iterable[Finding], view: View = PLAIN) -> str:
    return "".join(group_text(Group(finding), view) + "\n\n" for finding in findings)


def group_text(group: Group, view: View) -> str:
    finding, color = group.finding, view.color
    margin = " " * max([2, *(len(str(place.line)) for place in finding.related)])
    lines = [_headline(finding, finding.message, color)]
    if location := _location(finding):
        lines.append(f"{margin}--> {location}")
    if finding.related:
        lines += [paint(f"{margin} |", "frame", color), *_excerpts(finding, margin, color)]
    remarks = group.remarks
    if finding.line and finding.file != place_of(finding)[0]:
        remarks.insert(0, f"note: the kernel is at {finding.file}:{finding.line}")
    if finding.related and (remarks or finding.fix):
        lines.append(paint(f"{margin} |", "frame", color))
    lines += [wrapped(text, f"{margin} = ", f"{margin}     ") for text in remarks]
    if finding.fix:
        lines += fix_lines(finding.fix, margin, shown_file=place_of(finding)[0], view=view)
    return "\n".join(lines)


def brief_text(group: Group, color: bool) -> str:
    """Render it with no source and no help."""
    message = clipped(group.finding.message.partition("\n")[0], 2 * WIDTH)
    location = _location(group.finding)
    if location not in message:
        message = f"{location}: {message}"
    if elsewhere := {each.file for each in group.others if not each.kernel} - {group.finding.file}:
        message += f" (and in {counted(len(elsewhere), 'more file')})"
    return _headline(group.finding, message, color)


def _headline(finding: Finding, message: str, color: bool) -> str:
    title = finding.rule if finding.severity == finding.rule else f"{finding.severity}[{finding.rule}]"
    return paint(title, finding.severity, color) + wrapped(message, f"{title}: ").removeprefix(title)


def _location(finding: Finding) -> str:
    file, line = place_of(finding)
    return printable(f"{file}:{line}" if line else file or "")


def _excerpts(finding: Finding, margin: str, color: bool) -> list[str]:
    """The faulty line's file comes first, and each file's lines are in order."""
    file, _ = place_of(finding)
    bar = paint(f"{margin} |", "frame", color)
    lines, last_shown = [], None
    for place in sorted(finding.related, key=lambda each: (each.file != file, each.file, each.line)):
        if place.file != file:
            file = place.file
            lines.append(f"{margin}::: {printable(place.file)}:{place.line}")
        source, start, end = _window(place)
        if (place.file, place.line, source) != last_shown:
            last_shown = (place.file, place.line, source)
            number = paint(f"{place.line:>{len(margin)}} |", "frame", color)
            lines.append(f"{number} {source}".replace("\t", "    ").rstrip())
        mark, style = ("^", finding.severity) if place is finding.related[0] else ("-", "frame")
        underline = " " * _cells(source[:start]) + mark * max(1, _cells(source[start:end]))
        lines += [f"{bar} {paint(line, style, color)}" for line in _labelled(underline, place.message)]
    return lines


def _window(place: Place) -> tuple[str, int, int]:
    """Return as much of the line as can be shown, and the marked range in it."""
    source, start, end = printable(place.source), place.column - 1, place.end_column - 1
    if len(source) > WIDEST_SOURCE and end > WIDEST_SOURCE - 3 and start > _CONTEXT:
        dropped = start - _CONTEXT
        source, start, end = "..." + source[dropped + 3 :], start - dropped, end - dropped
    return clipped(source, WIDEST_SOURCE), start, end


def _labelled(underline: str, message: str) -> list[str]:
    beside = f"{underline} {printable(message)}".rstrip()
    if not message or (len(beside) <= WIDEST_SOURCE and "\n" not in message):
        return [beside]
    indent = " " * min(len(underline) - len(underline.lstrip()), _CONTEXT)
    return [underline, *wrapped(message, indent, indent).split("\n")]


def _cells(text: str) -> int:
    from rich.cells import cell_len

    return cell_len(text.replace("\t", "    "))
