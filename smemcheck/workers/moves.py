"""This module carries a stored result over edits that left the program as it was, but for some device functions."""

import functools
import linecache
import os
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from smemcheck.model.relocation import Lost, relocated
from smemcheck.model.source import Span
from smemcheck.support.accounting import Body
from smemcheck.workers.edits import Edit

Facts = TypeVar("Facts")
_PLACE = re.compile(r"([^\s`'\"(]+\.py):(\d+)")
_BARE_LINE = re.compile(r"\blines? \d")


class Moves:
    """`edits` are by real path. With `checks_others`, a span in any other file must still show its line's text."""

    def __init__(self, edits: Mapping[str, Edit], *, checks_others: bool) -> None:
        self._edits, self._checks_others = edits, checks_others
        self._edit_of = functools.cache(lambda file: edits.get(os.path.realpath(file)))
        self._moved, self._reworded = functools.cache(self._span), functools.cache(self._text)

    def touch(self, bodies: Iterable[Body]) -> bool:
        """Tell whether one of these device functions has changed."""
        for file, line in bodies:
            edits = filter(None, [self._edit_of(file)]) if file else self._edits.values()
            if any(line in edit.bodies or (edit.bodies and not line) for edit in edits):
                return True
        return False

    def bodies(self, bodies: Iterable[Body]) -> tuple[Body, ...]:
        return tuple((file, self._line(file, line)) for file, line in bodies)

    def facts(self, facts: Facts) -> Facts:
        """Raise `Lost` if they point into code that has changed."""
        moved: Facts = relocated(facts, self._moved, self._reworded)
        return moved

    def _line(self, file: str, line: int) -> int:
        if (edit := self._edit_of(file)) is None:
            return line
        if line not in edit.moves:
            raise Lost
        return edit.moves[line]

    def _span(self, span: Span) -> Span:
        if (edit := self._edit_of(span.file)) is None or not span.line:
            if self._checks_others and span.text and os.path.isfile(span.file):
                linecache.checkcache(span.file)
                if not linecache.getline(span.file, span.line).rstrip().endswith(span.text):
                    raise Lost
            return span
        line = self._line(span.file, span.line)
        is_whole = span.text == edit.old[span.line - 1].rstrip()
        return replace(span, line=line, text=edit.new[line - 1].rstrip() if is_whole else span.text)

    def _text(self, text: str) -> str:
        if _BARE_LINE.search(text):
            raise Lost
        return _PLACE.sub(self._place, text)

    def _place(self, found: re.Match[str]) -> str:
        file, line = found[1], int(found[2])
        if self._edit_of(file) is None and any(path.endswith(file) for path in self._edits):
            raise Lost  # it may be an edited file under another name
        return f"{file}:{self._line(file, line)}"
