"""This module holds places in the user's source."""

import ast
import linecache
import re
import sys
from collections.abc import Iterable, Sequence

from msgspec import Struct

from smemcheck.support.paths import absolute, shown_path

_IGNORE = re.compile(r"#\s*smemcheck:\s*ignore\[([^\]]*)\]")


class Span(Struct, frozen=True):
    """This is part of one line. It carries the line's text, so that notebooks and cached results render too.

    `file` is absolute. Lines count from 1; columns count characters from 0, and an empty range means the whole line.
    """

    file: str
    line: int
    text: str = ""
    column: int = 0
    end_column: int = 0

    def __str__(self) -> str:
        return f"{shown_path(self.file)}:{self.line}"


class Label(Struct, frozen=True):
    span: Span
    message: str


def line_span(file: str, line: int) -> Span:
    return Span(absolute(file), line, linecache.getline(file, line).rstrip())


def calling_site(*libraries: str) -> Span | None:
    """Return the innermost running line that is outside smemcheck and the named top-level packages."""
    skipped = {"smemcheck", "contextlib", *libraries}
    frame = sys._getframe(1)
    while _is_library(str(frame.f_globals.get("__name__")), skipped):
        if frame.f_back is None:
            return None
        frame = frame.f_back
    return line_span(frame.f_code.co_filename, frame.f_lineno)


def _is_library(module: str, packages: set[str]) -> bool:
    """A library's own tests and examples are programs that use it."""
    package, part, *_ = *module.split("."), ""
    return package in packages and part not in ("tests", "examples")


def ignored_rules(header: Iterable[str]) -> tuple[str, ...]:
    """Return the rule names in the `# smemcheck: ignore[...]` comments of a kernel's decorator and `def` lines."""
    names = (name.strip() for line in header for group in _IGNORE.findall(line) for name in group.split(","))
    return tuple(dict.fromkeys(names))


def ignored_by(function: ast.FunctionDef, lines: Sequence[str], first_line: int) -> tuple[str, ...]:
    """Return the rules that a function, parsed from `lines`, ignores. A comment on a line of its own does not count."""
    body_line = getattr(function.body[0], "lineno", function.lineno + 1)  # a code transformer's node may have none
    header = lines[first_line - 1 : max(function.lineno, body_line - 1)]
    return ignored_rules(line for line in header if not line.lstrip().startswith("#"))
