"""This module renders a fix's edits, as a small diff."""

import difflib
import linecache
import os

from smemcheck.model.diagnostics import Fix, edited
from smemcheck.report.prose import WIDEST_SOURCE, clipped, paint, printable
from smemcheck.report.view import View

_MOST_LINES = 16
_STYLES = {"+": "added", "-": "removed"}


def fix_lines(fix: Fix, margin: str, *, shown_file: str | None, view: View) -> list[str]:
    lines = []
    for file in dict.fromkeys(edit.file for edit in fix.edits):
        if file != shown_file:
            lines.append(f"{margin}::: {printable(file)}")
        for number, sign, text in _changes(file, fix):
            line = f"{number or '':>{len(margin)}} {sign} {clipped(printable(text), WIDEST_SOURCE)}".rstrip()
            lines.append(paint(line, _STYLES[sign], view.color) if sign in _STYLES else line)
    if len(lines) > _MOST_LINES and view.command_with and not view.verbose:
        lines[_MOST_LINES - 1 :] = [f"{margin} ... `--diff` shows it all"]
    return [f"{margin} = fix: {printable(_how(fix, view))}", *lines]


def _how(fix: Fix, view: View) -> str:
    how = "make this edit"
    if view.command_with:
        how = f"`{view.command_with('--fix' if fix.safe else '--fix --unsafe-fixes')}` makes this edit"
    return how if fix.safe else f"{how}, which may change results"


def _changes(file: str, fix: Fix) -> list[tuple[int, str, str]]:
    """Yield each line's number, sign and text. Numbers are those of the file as it is, so an added line has 0."""
    path = os.path.abspath(file)
    linecache.checkcache(path)
    text = "".join(linecache.getlines(path))
    if not text:  # a notebook's cell, or a file that has gone
        return []
    before = text.split("\n")
    after = edited(text, [edit for edit in fix.edits if edit.file == file]).replace("\r\n", "\n").split("\n")
    changes = []
    for kind, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if kind == "equal":
            continue
        removed = [(at + 1, "-", before[at]) for at in range(old_start, old_end)]
        added = [(0, "+", line) for line in after[new_start:new_end] if line.strip()]
        if removed:
            changes += removed + added
        elif old_start < len(before) and before[old_start].strip():
            changes += [*added, (old_start + 1, "|", before[old_start])]
        elif old_start:
            changes += [(old_start, "|", before[old_start - 1]), *added]
        else:
            changes += added
    return changes
