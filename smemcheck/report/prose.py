"""This module prepares text for a terminal: colour, wrapping, and keeping the user's own text harmless."""

import re
import textwrap
from collections.abc import Iterable

WIDTH = 120
WIDEST_SOURCE = 140
_COLORS = {
    "error": "1;31",
    "unchecked": "1;35",
    "warning": "1;33",
    "frame": "34",
    "strong": "1",
    "removed": "31",
    "added": "32",
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_QUOTED = re.compile(r"`[^`]*`|(?<=\d) B\b")
_LONGEST_WORD = 180  # a path or a command may pass `WIDTH`, since it is of no use in two parts
_WORD_TOO_LONG = re.compile(rf"\S{{{_LONGEST_WORD}}}(?=\S{{2}})")
_GLUE = "\0"  # `printable` has removed any that the text had


def paint(text: str, style: str, color: bool) -> str:
    return f"\x1b[{_COLORS[style]}m{text}\x1b[0m" if color else text


def printable(text: str) -> str:
    """Source and messages are the user's text, and must not steer the terminal."""
    return _CONTROL.sub("?", text)


def wrapped(text: str, lead: str = "", indent: str = "  ") -> str:
    """What is to be pasted stays whole: quoted commands, and indented lines, which are code."""
    lines = []
    for paragraph in printable(text).split("\n"):
        if paragraph.startswith(" ") and len(paragraph) <= _LONGEST_WORD:
            lines.append(lead + paragraph)
        else:
            words = _WORD_TOO_LONG.sub(r"\g<0> ", _QUOTED.sub(_glued, paragraph))
            lines += textwrap.wrap(
                words,
                WIDTH,
                initial_indent=lead,
                subsequent_indent=indent,
                break_on_hyphens=False,
                break_long_words=False,
            ) or [lead.rstrip()]
        lead = indent
    return "\n".join(lines).replace(_GLUE, " ")


def _glued(quoted: re.Match[str]) -> str:
    longest = _LONGEST_WORD if quoted[0].startswith("`smemcheck ") else WIDTH - 30
    return quoted[0].replace(" ", _GLUE) if len(quoted[0]) <= longest else quoted[0]


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def some_of(names: Iterable[str], most: int = 4) -> str:
    distinct = list(dict.fromkeys(names))
    listed = ", ".join(distinct[:most])
    return f"{listed} and {len(distinct) - most} more" if len(distinct) > most else listed
