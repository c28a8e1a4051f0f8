"""Where in the program a thread is. The runtime knows only numbers, and these turn them into lines."""

import difflib
import functools
import linecache
import re
from collections.abc import Sequence
from typing import NamedTuple

from smemcheck.backends.warp.cuda_source import Snippet
from smemcheck.model import threads
from smemcheck.model.source import Label, Span, line_span

SNIPPET_FILE = "snippet "  # and its number: the file name under which the compiler knows a snippet's lines
_LEAST_SIMILARITY = 0.6


class SnippetLine(NamedTuple):
    snippet: Snippet
    line: int  # from 0


class TileDeclaration(NamedTuple):
    span: Span
    shape: tuple[int, ...]  # empty for a tile stack
    serial: int  # tells apart the tiles of one line


Site = Span | SnippetLine | TileDeclaration


class Locations:
    """Decodes a location, which is a call path followed by a site. Calls that do not fit in 64 bits are lost."""

    def __init__(self, sites: Sequence[Site], site_bits: int, home: Span) -> None:
        self._sites, self._bits, self._home = sites, site_bits, home

    def path(self, location: int) -> list[Site]:
        """Return its sites, innermost first."""
        shifts = range(0, 65 - self._bits, self._bits) if self._bits else ()
        numbers = [location >> shift & (1 << self._bits) - 1 for shift in shifts]
        return [self._sites[number - 1] for number in numbers if 0 < number <= len(self._sites)]

    def site(self, location: int) -> threads.Site:
        innermost, *calls = [*map(span_of, self.path(location))] or [self._home]
        return threads.Site(innermost, "", tuple(Label(each, "called here") for each in calls if each != innermost))


def span_of(site: Site) -> Span:
    if isinstance(site, SnippetLine):
        definition = site.snippet.definition
        line = _python_lines(site.snippet).get(site.line)
        return definition if line is None else line_span(definition.file, line)
    return site.span if isinstance(site, TileDeclaration) else site


@functools.lru_cache
def _python_lines(snippet: Snippet) -> dict[int, int]:
    """Find the lines of a snippet in the file of its function. Python may have filled parts in, or joined several."""
    code = [_normalized(line) for line in snippet.code.split("\n")]
    file = [_normalized(line) for line in linecache.getlines(snippet.definition.file)]
    # Of two equal runs of lines the first is matched, so the file is searched backwards from the function.
    start = snippet.definition.line
    numbers = [*range(min(start, len(file)), 0, -1), *range(len(file), start, -1)]
    backwards = [file[number - 1] for number in numbers]
    rows = [row for row in reversed(range(len(code))) if code[row]]
    matcher = difflib.SequenceMatcher(None, [code[row] for row in rows], backwards, autojunk=False)
    found: dict[int, int] = {}
    for own, other, count in matcher.get_matching_blocks():
        found.update(zip(rows[own : own + count], numbers[other : other + count], strict=True))
    for row in rows:
        if row not in found and (line := _most_similar(code[row], file, _expected_line(row, found, start))):
            found[row] = line
    return found


def _normalized(line: str) -> str:
    """Leave out what differs between a line of C++ and the literal that it was written in."""
    line = re.sub(r'^[^"]*?[(=]\s*[rf]*"""|"""[^"]*$|^\s*[rf]*"|(?:\\n)?",?\s*$', "", line)
    return re.sub(r"([{}%\\])\1+", r"\1", "".join(line.split()))


def _expected_line(row: int, found: dict[int, int], otherwise: int) -> int:
    nearest = min(found, key=lambda each: abs(each - row), default=None)
    return otherwise if nearest is None else found[nearest] + row - nearest


def _most_similar(code: str, file: list[str], expected: int) -> int | None:
    alike = [line for line in file if code in line] or difflib.get_close_matches(code, file, 1, _LEAST_SIMILARITY)
    lines = (number for number, line in enumerate(file, 1) if line in alike)
    return min(lines, key=lambda number: abs(number - expected), default=None)
