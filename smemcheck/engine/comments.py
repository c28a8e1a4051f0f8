"""This module works out which lines each suppression comment of a file stands for."""

import contextlib
import functools
import linecache
import re
import tokenize
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from smemcheck.model.source import Span, ignored_rules
from smemcheck.support import overlay


class Comment(NamedTuple):
    span: Span
    rules: tuple[str, ...]


class _Statement(NamedTuple):
    """This is a simple statement, or the header of a compound one."""

    lines: range  # empty for a comment on a line of its own, which stands for nothing
    depth: int
    comments: list[Comment]
    is_decorator: bool = False


class Comments:
    def __init__(self, file: str) -> None:
        linecache.checkcache(file)
        lines = linecache.getlines(file) if file.endswith(".py") else []
        found = _statements(file, tuple(lines))
        self._statements = [each for each in found if each.lines]
        self.on_own_lines = [comment for each in found if not each.lines for comment in each.comments]

    def on(self, span: Span) -> list[Comment]:
        """Return the comments on any line of its statement, since a formatter moves a comment to the last one."""
        if found := [
            each for statement in self._statements if span.line in statement.lines for each in statement.comments
        ]:
            return found
        return [Comment(span, ignored_rules([re.sub(r"//|/\*", "#", span.text)]))]  # C++, or a notebook's cell

    def inside(self, function: Span) -> list[Comment]:
        """Return the comments in the body of the function whose `def` is at that line."""
        found: list[Comment] = []
        depth = None
        for statement in self._statements:
            if function.line in statement.lines:
                depth = statement.depth
            elif depth is not None and statement.depth <= depth:
                break
            elif depth is not None:
                found += statement.comments
        return found

    def outside(self, functions: Iterable[Span]) -> list[Comment]:
        """Return the comments that belong to none of these functions, and to no decorator."""
        taken = {each for function in functions for each in (*self.on(function), *self.inside(function))}
        plain = (statement for statement in self._statements if not statement.is_decorator)
        return [each for statement in plain for each in statement.comments if each not in taken]


def may_have_comments(file: str) -> bool:
    """Tell from its bytes, which costs a scan far less than decoding each file."""
    with contextlib.suppress(OSError), overlay.open_binary(file) as stream:
        return b"smemcheck:" in stream.read()
    return False


@functools.lru_cache(maxsize=32)  # a sweep asks again for each point, and a guard for each new launch
def _statements(file: str, lines: tuple[str, ...]) -> list[_Statement]:
    return list(_read_statements(file, lines)) if "smemcheck:" in "".join(lines) else []


def _read_statements(file: str, lines: tuple[str, ...]) -> Iterator[_Statement]:
    first, depth = None, 0
    comments: list[Comment] = []
    try:
        for token in tokenize.generate_tokens(iter(lines).__next__):
            line = token.start[0]
            if token.type in (tokenize.INDENT, tokenize.DEDENT):
                depth += 1 if token.type == tokenize.INDENT else -1
            elif token.type == tokenize.COMMENT:
                comment = Comment(Span(file, line, lines[line - 1].rstrip()), ignored_rules([token.string]))
                if comment.rules and first is not None:
                    comments.append(comment)
                elif comment.rules and token.string.count("#") == 1:  # else it is code that was commented out
                    yield _Statement(range(0), depth, [comment])
            elif token.type == tokenize.NEWLINE:
                first = first or line
                yield _Statement(range(first, line + 1), depth, comments, lines[first - 1].lstrip().startswith("@"))
                first, comments = None, []
            elif token.type != tokenize.NL and first is None:
                first = line
    except (tokenize.TokenError, SyntaxError):  # the file has its own finding for that
        return
