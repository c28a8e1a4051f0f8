"""This module finds the lines of a snippet in the Python file of its function, for both engines.

Python may have filled parts of a line in, or put the snippet together from several literals.
"""

import difflib
import functools
import linecache
import re
from collections import defaultdict
from collections.abc import Sequence

from smemcheck.backends.warp.cuda_source import Snippet
from smemcheck.model.source import Span, line_span

_QUOTING = re.compile(r'^[^"]*?[(=]\s*[rf]*"""|"""[^"]*$|^\s*[rf]*"|(?:\\n)?",?\s*$')
_DOUBLED = re.compile(r"([{}%\\])\1+")
_FILLED_IN = re.compile(r"\{[^{};]*\}|\$\w+|%[dsf]|\b\d+\b")
_LEAST_SIMILARITY = 0.6
_NEAR = 12  # lines either side of where a line is expected, among which one that is only similar is looked for
_LEAST_TELLING = 8  # characters of a line that says where the snippet stands


def span_of_row(snippet: Snippet, row: int) -> Span:
    """Rows count from 0. One that is not found has the span of the function."""
    line = _python_lines(snippet).get(row)
    return snippet.definition if line is None else line_span(snippet.definition.file, line)


def _normalized(line: str) -> str:
    """Leave out what differs between a line of C++ and the literal that it was written in."""
    return _DOUBLED.sub(r"\1", "".join((_QUOTING.sub("", line) if '"' in line else line).split()))


class _File:
    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = ["", *map(_normalized, lines)]
        self.equal, self.alike = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for number, line in enumerate(self.lines):
            self.equal[line].append(number)
            self.alike[_FILLED_IN.sub("", line)].append(number)

    def candidates(self, code: str) -> list[int]:
        outline = _FILLED_IN.sub("", code)
        return self.equal.get(code, []) + (self.alike.get(outline, []) if len(outline) >= _LEAST_TELLING else [])

    def similar(self, code: str, expected: int, *, searches_all: bool) -> list[int]:
        near = range(max(expected - _NEAR, 0), min(expected + _NEAR, len(self.lines)))
        numbers = range(len(self.lines)) if searches_all else near
        if holding := [number for number in numbers if code in self.lines[number]]:
            return holding
        closest = difflib.get_close_matches(code, self.lines[near.start : near.stop], 1, _LEAST_SIMILARITY)
        return [number for number in near if self.lines[number] in closest]


@functools.lru_cache(maxsize=8)
def _file(lines: tuple[str, ...]) -> _File:
    return _File(lines)


@functools.lru_cache
def _python_lines(snippet: Snippet) -> dict[int, int]:
    file, home = _file(tuple(linecache.getlines(snippet.definition.file))), snippet.definition.line
    code = {row: text for row, line in enumerate(snippet.code.split("\n")) if (text := _normalized(line))}
    candidates = {row: file.candidates(text) for row, text in code.items()}
    # The lines of one literal all lie the same distance from their rows, so each takes the most common distance.
    votes = defaultdict[int, int](int)
    for row, numbers in candidates.items():
        for number in set(numbers) if len(code[row]) >= _LEAST_TELLING else ():
            votes[number - row] += 1 + (file.lines[number] == code[row])
    found: dict[int, int] = {}
    # Of two equal literals, a function is likelier to have the one before it.
    shift = max(votes, key=lambda each: (votes[each], each <= home, -abs(each - home)), default=home)
    for row, numbers in candidates.items():
        expected = row + shift
        numbers = numbers or file.similar(code[row], expected, searches_all=not found)
        if expected in numbers:
            found[row] = expected
        elif numbers:
            found[row] = max(numbers, key=lambda each: (votes.get(each - row, 0), each <= home, -abs(each - expected)))
            shift = found[row] - row if len(code[row]) >= _LEAST_TELLING else shift
    return found
