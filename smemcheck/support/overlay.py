"""This module lets a run see edited text in place of some files, which stay as they are."""

import contextlib
import contextvars
import importlib.util
import io
import linecache
import os
from collections.abc import Iterator, Mapping
from typing import IO

_edited: contextvars.ContextVar[Mapping[str, bytes]] = contextvars.ContextVar("edited")


@contextlib.contextmanager
def showing(texts: Mapping[str, bytes]) -> Iterator[None]:
    """Show the `texts`, which are by path, to the runs that this thread makes inside."""
    token = _edited.set({**edited(), **{os.path.realpath(path): text for path, text in texts.items()}})
    names = {spell(path): text for path, text in texts.items() for spell in (os.path.abspath, os.path.realpath)}
    try:
        for name, text in names.items():
            with contextlib.suppress(SyntaxError, UnicodeDecodeError):  # importing it reports this
                lines = io.StringIO(importlib.util.decode_source(text)).readlines()
                linecache.cache[name] = (len(text), None, lines, name)
        yield
    finally:
        _edited.reset(token)
        for name in names:
            linecache.cache.pop(name, None)


def edited() -> Mapping[str, bytes]:
    """Return the edited texts by real path."""
    return _edited.get({})


def open_binary(path: str) -> IO[bytes]:
    texts = edited()
    if texts and (real := os.path.realpath(path)) in texts:
        return io.BytesIO(texts[real])
    return open(path, "rb")
