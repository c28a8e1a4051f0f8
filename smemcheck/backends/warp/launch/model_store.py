"""This module holds the stored models of single kernels. They follow their functions up and down a file."""

import linecache
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from smemcheck.backends.warp.adapter.inspection.contents import LineRange
from smemcheck.model.kernel import Kernel
from smemcheck.model.relocation import Lost, relocated
from smemcheck.model.source import Span
from smemcheck.support.store import cache_read, cache_write


class _Entry(Struct):
    model: Kernel
    places: list[LineRange]


def remember(key: str, places: Sequence[LineRange], model: Kernel) -> None:
    cache_write("kernels", key, msgspec.msgpack.encode(_Entry(model, list(places))))


def recall(key: str, places: Sequence[LineRange]) -> Kernel | None:
    """Return the stored model with its lines moved to `places`, where its functions lie now."""
    if (stored := cache_read("kernels", key)) is None:
        return None
    entry = msgspec.msgpack.decode(stored, type=_Entry)
    moves = dict(zip(entry.places, places, strict=True))
    has_moved = entry.places != list(places)
    if has_moved and not all(gap.is_refusal for gap in entry.model.gaps):  # their messages may hold line numbers
        return None
    try:
        moved: Kernel = relocated(entry.model, lambda span: _moved(span, moves))
    except Lost:
        return None
    return moved


def _moved(span: Span, moves: dict[LineRange, LineRange]) -> Span:
    in_file = [old for old in moves if old.file == span.file]
    around = [old for old in in_file if 0 <= span.line - old.line < old.length]
    # A line of a native snippet lies outside its function, and most likely moves with it.
    nearest = min(around or in_file, key=lambda old: abs(old.line - span.line), default=None)
    line = span.line if nearest is None else span.line + moves[nearest].line - nearest.line
    if not around and linecache.getline(span.file, line).rstrip() != span.text:
        raise Lost
    return replace(span, line=line)
