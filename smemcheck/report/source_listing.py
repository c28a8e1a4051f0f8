"""This module reads the lines of a function, for a page that shows it whole."""

import inspect
import linecache

from smemcheck.model.source import Span


def function_lines(definition: Span) -> list[tuple[int, str]]:
    block = inspect.getblock(linecache.getlines(definition.file)[definition.line - 1 :]) or [definition.text]
    return [(number, text.rstrip()) for number, text in enumerate(block, definition.line)]
