"""This module has Warp parse a function when its source is first used, not when it is defined.

Parsing is most of the time that a project takes to import, and most of its functions are never built.
"""

import ast
import functools
import inspect
import linecache
import textwrap
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.support.patching import Patches

_FROM_SOURCE = ("source", "source_lines", "fun_lineno", "tree")
_PARSER = "_smemcheck_parser"


def deferred_parsing() -> Patches:
    """Only for a process that loads no module: Warp no longer learns which ones to unload when another is reloaded."""
    patches = Patches()
    patches.wrap(internals.Adjoint, "__init__", _deferring)
    for name in _FROM_SOURCE:
        patches.set(internals.Adjoint, name, _Unparsed(name))
    for name in {"find_references", "_find_references"} & vars(internals.Module).keys():
        patches.set(internals.Module, name, lambda module, adj: None)
    return patches


def _deferring(initialize: Any) -> Any:
    @functools.wraps(initialize)
    def deferring(adj: Any, func: Any, *arguments: Any, **keywords: Any) -> None:
        is_from_file = not arguments and keywords.get("source") is None and not keywords.get("transformers")
        if not (is_from_file and (lines := _lines_if_it_can_wait(func))):
            initialize(adj, func, *arguments, **keywords)
            return
        initialize(adj, func, **keywords | {"source": f"def {func.__code__.co_name}(): pass"})
        for name in _FROM_SOURCE:
            delattr(adj, name)
        # Cached, since undoing a build takes away the attributes that it has added.
        setattr(adj, _PARSER, functools.cache(functools.partial(_parsed, func, lines)))

    return deferring


def _lines_if_it_can_wait(function: Any) -> list[str] | None:
    """Return the lines of its file, unless Warp may evaluate part of it, or refuse its text, as it is defined."""
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return None
    code = function.__code__
    if any("static" in name or function.__globals__.get(name) is internals.wp.static for name in code.co_names):
        return None
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)
    first = lines[code.co_firstlineno - 1] if code.co_firstlineno <= len(lines) else ""
    # The text of an indented function may not parse once it is dedented.
    return lines if code.co_name.isidentifier() and first.startswith(("@", "def ")) else None


class _Unparsed:
    """It is reached only while the function lacks an attribute of this name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, adj: Any, owner: type) -> Any:
        if adj is None or _PARSER not in vars(adj):
            raise AttributeError(self._name)
        for name, value in zip(_FROM_SOURCE, vars(adj)[_PARSER](), strict=True):
            vars(adj).setdefault(name, value)
        return vars(adj)[self._name]


def _parsed(function: Any, lines: list[str]) -> tuple[str, list[str], int, ast.Module]:
    """Read it from the lines that its file had when it was defined. A generated file may be gone by now."""
    file = function.__code__.co_filename
    current = linecache.cache.get(file)
    linecache.cache[file] = (0, None, lines, file)
    try:
        source, first_line, *tree = internals.Adjoint.extract_function_source(function)
    finally:
        linecache.cache.pop(file, None)
        if current is not None:
            linecache.cache[file] = current
    source = source if tree else textwrap.dedent(source)
    return source, source.splitlines(), first_line, tree[0] if tree else ast.parse(source)
