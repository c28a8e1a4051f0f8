"""This module finds where a project's source switches backward passes off, which one file's import need not show."""

import ast
import contextlib
import importlib.util
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from smemcheck.model.kernel import Kernel
from smemcheck.model.source import Span, line_span
from smemcheck.support import overlay

_OPTION = "enable_backward"


class _Switch(NamedTuple):
    span: Span
    is_on: bool
    scope: str  # empty for the whole process, else the last part of a module's name
    lines: range = range(0)  # where it is an argument of one kernel's decorator, that kernel's header


class BackwardSwitches:
    def __init__(self, files: Iterable[str]) -> None:
        self._switches = [switch for file in files if file.endswith(".py") for switch in _switches_in(file)]

    def off_for(self, kernel: Kernel) -> Span | None:
        """Return the narrowest switch that covers the kernel, unless that one asks for a backward pass."""
        file, line = kernel.span.file, kernel.span.line
        own = [each for each in self._switches if each.span.file == file and line in each.lines]
        wider = [each for each in self._switches if not each.lines]
        for switches in (own, *([each for each in wider if each.scope == scope] for scope in (_module(file), ""))):
            if switches:
                return next((each.span for each in switches if not each.is_on), None)
        return None


def _module(file: str) -> str:
    folder, name = os.path.split(file.removesuffix(".py"))
    return os.path.basename(folder) if name == "__init__" else name


def _switches_in(file: str) -> Iterator[_Switch]:
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):  # the scan reports such a file
        with overlay.open_binary(file) as stream:
            content = stream.read()
        if _OPTION.encode() in content:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(importlib.util.decode_source(content))
            defaults = _defaults_in(tree)
            for node in ast.walk(tree):
                for value, scope, lines in _settings(node, _module(file)):
                    known = defaults.get(value.id) if isinstance(value, ast.Name) else getattr(value, "value", None)
                    if isinstance(known, int):
                        yield _Switch(line_span(file, value.lineno), bool(known), scope, lines)


def _settings(node: ast.AST, module: str) -> Iterator[tuple[ast.expr, str, range]]:
    """Yield each value that the node gives to the option, with the scope and the lines of its `_Switch`."""
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                match target:
                    case ast.Attribute(owner, "enable_backward") if ast.unparse(owner).endswith("config"):
                        yield value, "", range(0)
                    case ast.Subscript(ast.Attribute(owner, "options"), ast.Constant("enable_backward")):
                        yield value, _named_module(owner, module), range(0)
        case ast.Call(ast.Name("setattr"), [owner, ast.Constant("enable_backward"), value]):
            if ast.unparse(owner).endswith("config"):
                yield value, "", range(0)
        case ast.Call(ast.Name("set_module_options") | ast.Attribute(attr="set_module_options")):
            options, *others = [*node.args, *(each.value for each in node.keywords)] or [node]
            scope = _named_module(others[0], module) if others else module
            yield from ((value, scope, range(0)) for value in _values_in(options))
        case ast.FunctionDef(decorator_list=decorators):
            header = range(node.lineno, node.lineno + 1)
            yield from ((value, module, header) for each in decorators for value in _values_in(each))


def _values_in(options: ast.expr) -> Iterator[ast.expr]:
    for node in ast.walk(options):
        if isinstance(node, ast.keyword) and node.arg == _OPTION:
            yield node.value
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            yield from (value for key, value in pairs if getattr(key, "value", None) == _OPTION)


def _named_module(node: ast.expr, own: str) -> str:
    """Name the module in `solver.kernels`, `get_module("solver.kernels")` or `get_module(kernels.__name__)`."""
    if isinstance(node, ast.Call) and node.args:
        node = node.args[0]
    parts = str(node.value if isinstance(node, ast.Constant) else ast.unparse(node)).split(".")
    if parts[-1] == "module":  # of a kernel, as in `kernels.solve.module`
        parts = parts[:-2]
    return next((each for each in reversed(parts) if each != "__name__"), own)


def _defaults_in(tree: ast.Module) -> dict[str, object]:
    """Return the names that the file gives just one constant, by assignment or as a parameter's default."""
    found: dict[str, set[object]] = {}
    for node in ast.walk(tree):
        pairs: Iterable[tuple[object, ast.expr | None]] = ()
        if isinstance(node, ast.Assign):
            pairs = [(getattr(each, "id", None), node.value) for each in node.targets]
        elif isinstance(node, ast.arguments):
            positional = zip([*node.posonlyargs, *node.args][::-1], node.defaults[::-1], strict=False)
            pairs = [(a.arg, b) for a, b in (*positional, *zip(node.kwonlyargs, node.kw_defaults, strict=True))]
        for name, value in pairs:
            found.setdefault(str(name), set()).add(value.value if isinstance(value, ast.Constant) else None)
    return {name: values.pop() for name, values in found.items() if len(values) == 1}
