"""Findings as a compiler would print them: the source lines, with carets."""

import re
import unicodedata
from collections.abc import Iterable

from smemcheck.core.findings import Finding, Place

_COLORS = {"error": "1;31", "unchecked": "1;35", "warning": "1;33", "frame": "34", "strong": "1"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WIDEST_LINE = 200


def paint(text: str, style: str, color: bool) -> str:
    return f"\x1b[{_COLORS[style]}m{text}\x1b[0m" if color else text


def printable(text: str) -> str:
    """Source and messages are the user's text, and must not steer the terminal."""
    return _CONTROL.sub("?", text)


def _width(text: str) -> int:
    """In terminal cells."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide + 3 * text.count("\t") - sum(bool(unicodedata.combining(character)) for character in text)


def findings_text(findings: Iterable[Finding], color: bool = False) -> str:
    return "".join(_finding(finding, color) + "\n\n" for finding in findings)


def _finding(finding: Finding, color: bool) -> str:
    title = finding.rule if finding.severity == finding.rule else f"{finding.severity}[{finding.rule}]"
    lines = [f"{paint(title, finding.severity, color)}: {printable(finding.message)}"]
    margin = " " * max([2, *(len(str(place.line)) for place in finding.related)])
    bar = paint(f"{margin} |", "frame", color)
    if finding.file:
        lines.append(f"{margin}--> {printable(finding.file)}" + (f":{finding.line}" if finding.line else ""))
    file, line = finding.file, None
    ordered = sorted(finding.related, key=lambda each: (each.file != finding.file, each.file, each.line))
    lines += [bar] * bool(ordered)
    for place in ordered:
        if place.file != file:
            lines.append(f"{margin}::: {printable(place.file)}:{place.line}")
        if (place.file, place.line) != (file, line):
            number = paint(f"{place.line:>{len(margin)}} |", "frame", color)
            lines.append(f"{number} {printable(place.source[:_WIDEST_LINE]).replace(chr(9), '    ')}".rstrip())
        file, line = place.file, place.line
        is_main = place is finding.related[0]
        lines.append(f"{bar} {paint(_underline(place, is_main), finding.severity if is_main else 'frame', color)}")
    if finding.help:
        lines += [bar] * bool(ordered)
        lines.append(f"{margin} = help: " + printable(finding.help).replace("\n", f"\n{margin}     "))
    return "\n".join(lines)


def _underline(place: Place, is_main: bool) -> str:
    source = place.source[:_WIDEST_LINE]
    marks = ("^" if is_main else "-") * max(1, _width(source[place.column - 1 : place.end_column - 1]))
    return f"{' ' * _width(source[: place.column - 1])}{marks} {printable(place.message)}".rstrip()
