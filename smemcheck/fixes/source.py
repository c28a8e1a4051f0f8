"""A source is one Python file as its author saved it, and the versions that edits make of it."""

import ast
import difflib
import functools
import io
import itertools
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from smemcheck.model.diagnostics import Edit
from smemcheck.model.source import Span

Located = ast.expr | ast.stmt | ast.keyword


class Unfixable(Exception):
    """The source has a form that the remedy cannot be applied to. The message says which, if that helps."""


class Replacement(NamedTuple):
    """Offsets count characters from the start of the file."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Source:
    file: str
    text: str  # with its own line endings
    encoding: str
    previous: "Source | None" = None
    changes: tuple[Replacement, ...] = ()  # from `previous` to this, in order

    @classmethod
    def decoded(cls, file: str, data: bytes) -> "Source":
        try:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
            source = cls(file, data.decode(encoding), encoding)
        except (SyntaxError, UnicodeError) as error:
            raise Unfixable(f"the file cannot be read: {error}") from None
        if source.encoded() != data:
            raise Unfixable(f"writing the file as {encoding} would change other lines")
        return source

    def encoded(self) -> bytes:
        return self.text.encode(self.encoding)

    @functools.cached_property
    def lines(self) -> list[str]:
        return list(io.StringIO(self.text, newline=""))

    @functools.cached_property
    def line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self.lines))]

    @functools.cached_property
    def tree(self) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):  # the import has shown them already
                return ast.parse(self.text)
        except (SyntaxError, ValueError) as error:
            raise Unfixable(f"the file is not valid Python: {error}") from None

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @property
    def original(self) -> "Source":
        return self.previous.original if self.previous else self

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the node, then those around it."""
        yield node
        while node in self.parents:
            node = self.parents[node]
            yield node

    def start(self, node: Located) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def _offset(self, line: int, utf8_column: int) -> int:
        return self.line_starts[line - 1] + len(self.lines[line - 1].encode()[:utf8_column].decode())

    def text_of(self, node: Located) -> str:
        return self.text[self.start(node) : self.end(node)]

    def indentation(self, node: Located) -> str:
        line = self.lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip())]

    def starts_line(self, node: Located) -> bool:
        return self.start(node) == self.line_starts[node.lineno - 1] + len(self.indentation(node))

    def newline(self, node: Located) -> str:
        """Return the line ending that is in use at a node."""
        line = self.lines[max(node.lineno - 2, 0)]
        return line[len(line.rstrip("\r\n")) :] or "\n"

    def changed(self, changes: Sequence[Replacement]) -> "Source":
        ordered = tuple(sorted(changes, key=lambda each: (each.start, each.end)))
        parts, done = [], 0
        for change in ordered:
            if change.start < done:
                raise Unfixable("its edits overlap")
            parts += [self.text[done : change.start], change.text]
            done = change.end
        return Source(self.file, "".join([*parts, self.text[done:]]), self.encoding, self, ordered)

    def moved(self, offset: int) -> int:
        """Find where a character of the original is now. One that was replaced is at the start of its replacement."""
        if self.previous is None:
            return offset
        offset, growth = self.previous.moved(offset), 0
        for change in self.changes:
            if change.end > offset:
                return min(offset, change.start) + growth
            growth += len(change.text) - (change.end - change.start)
        return offset + growth

    def node_at(self, span: Span) -> ast.expr | ast.stmt:
        """Find what a span of the original names in this version."""
        original = self.original
        if not 1 <= span.line <= len(original.lines) or original.lines[span.line - 1].rstrip() != span.text:
            raise Unfixable("the file is not the one that was analysed")
        line_start = original.line_starts[span.line - 1]
        if span.end_column <= span.column:
            return self.statement_at(self.moved(line_start + len(span.text) - len(span.text.lstrip())))
        start, last = self.moved(line_start + span.column), self.moved(line_start + span.end_column - 1)
        statement = self.statement_at(start)
        starting = [each for each in ast.walk(statement) if isinstance(each, ast.expr) and self.start(each) == start]
        return min((each for each in starting if self.end(each) > last), key=self.end, default=statement)

    def statement_at(self, offset: int) -> ast.stmt:
        """Find the innermost one around an offset."""
        node: ast.AST = self.tree
        while inner := [
            each
            for each in ast.iter_child_nodes(node)
            if isinstance(each, ast.stmt) and self.start(each) <= offset < self.end(each)
        ]:
            node = inner[0]
        if not isinstance(node, ast.stmt):
            raise Unfixable("there is no statement on that line")
        return node

    def edits(self) -> Iterator[Edit]:
        """Return the edits from the original to this version, as whole lines."""
        old, new = self.original.lines, self.lines
        # Comparing only the middle keeps a long file cheap.
        head = _common_length(old, new)
        tail = _common_length(old[head:][::-1], new[head:][::-1])
        matcher = difflib.SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
        for kind, first, stop, new_first, new_stop in matcher.get_opcodes():
            if kind != "equal":
                text = "".join(new[head + new_first : head + new_stop])
                yield Edit(self.file, *_position(old, head + first), *_position(old, head + stop), text)


def _common_length(old: list[str], new: list[str]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _position(lines: list[str], index: int) -> tuple[int, int]:
    """Return the line and column at which a line starts. No line follows a last one that has no line ending."""
    if index == len(lines) and not lines[-1].endswith(("\n", "\r")):
        return index, len(lines[-1]) + 1
    return index + 1, 1
