"""This module holds the editor's documents, which typing moves away from the text that was checked."""

import difflib
import importlib.util
import io
import os
import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from pygls.uris import to_fs_path

from smemcheck.model.source import Span


class Document(NamedTuple):
    uri: str  # as the client spells it
    version: int | None
    text: str


def file_of(uri: str) -> str | None:
    """Return None for a document that is no file. pygls would take `localhost` for a network share."""
    path = to_fs_path(re.sub(r"^file://localhost/", "file:///", uri, flags=re.IGNORECASE))
    return os.path.abspath(path) if path else None


def lines_of(text: str) -> list[str]:
    """Split as the protocol does, and drop what editors and the disk may differ in: line endings and the BOM."""
    return [line.rstrip("\n") for line in io.StringIO(text.removeprefix("\ufeff"), newline=None)]


def saved_text(file: str) -> str:
    """Return the text on disk, or nothing where it cannot be read."""
    try:
        return importlib.util.decode_source(Path(file).read_bytes())
    except (OSError, SyntaxError, UnicodeError):
        return ""


def is_saved(file: str, text: str) -> bool:
    return lines_of(text) == lines_of(saved_text(file))


class Moves:
    """It says where the lines of a checked text are in the current one."""

    def __init__(self, checked: str, current: str) -> None:
        self._lines = lines_of(current)
        self._unchanged: dict[int, int] = {}
        self._edited: dict[int, int] = {}
        matcher = difflib.SequenceMatcher(None, lines_of(checked), self._lines)
        for kind, start, end, new_start, new_end in matcher.get_opcodes():
            for old in range(start, end) if kind != "delete" else ():
                new = min(new_start + old - start, new_end - 1)
                (self._unchanged if kind == "equal" else self._edited)[old + 1] = new + 1

    def unchanged(self, span: Span) -> Span | None:
        """Return the span on its new line, unless that line was edited."""
        line = self._unchanged.get(span.line)
        return None if line is None else replace(span, line=line)

    def nearest(self, span: Span) -> Span | None:
        """Also follow a line that was edited, as a whole. Return None if it was deleted."""
        if span.line in self._edited:
            line = self._edited[span.line]
            return Span(span.file, line, self._lines[line - 1])
        return self.unchanged(span) if span.line else span
