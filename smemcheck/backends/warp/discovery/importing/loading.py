"""Inside a worker, this module imports one of the user's files, as far as it goes."""

import ast
import contextlib
import functools
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

from msgspec import UNSET

from smemcheck.backends.warp.adapter.inspection import guessed_types
from smemcheck.backends.warp.discovery.importing.top_level import TopLevel
from smemcheck.backends.warp.discovery.work import Named
from smemcheck.support.errors import TimedOut
from smemcheck.support.paths import is_installed

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)


def load_file(
    file: str, name: str, on_stop: Callable[[BaseException], None], has_launched: Callable[[], bool]
) -> ModuleType:
    """Import it from its source, since bytecode can be stale. The module is returned even if it stops halfway."""
    loaded = sys.modules.get(name)
    if loaded is not None and same_file(getattr(loaded, "__file__", None), file):
        return loaded
    taken = loaded is not None or name in sys.stdlib_module_names
    spec = importlib.util.spec_from_file_location(f"{name}_checked" if taken else name, file)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with open(file, "rb") as stream:
        source = stream.read()
    try:
        _run_top_level(TopLevel(source, file, vars(module)), module, has_launched)
    except BaseException as error:
        on_stop(error)
        _finish_definitions(source, module, error)
    return module


def _run_top_level(top_level: TopLevel, module: ModuleType, has_launched: Callable[[], bool]) -> None:
    """After a launch the values are made up, so the file goes on only while that can matter to its kernels."""
    rest = top_level.statements
    preamble: list[ast.stmt] = []
    while count := top_level.count_needed(rest) or (0 if has_launched() else len(rest)):
        _execute([*preamble, *rest[:count]], module)
        rest, preamble = rest[count:], _preamble(top_level.statements)


def _preamble(body: list[ast.stmt]) -> list[ast.stmt]:
    """Return what a later part of the file is compiled behind.

    The `pass` keeps a string from becoming the docstring.
    """
    future = [each for each in body if isinstance(each, ast.ImportFrom) and each.module == "__future__"]
    return [*future, ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)]


def _execute(statements: list[ast.stmt], module: ModuleType) -> None:
    exec(compile(ast.Module(statements, []), str(module.__file__), "exec", dont_inherit=True), vars(module))


def _finish_definitions(source: bytes, module: ModuleType, error: BaseException) -> None:
    """Run the definitions below the statement that failed, so that kernels further down are still checked."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_globals is vars(module)]
    body = ast.parse(source).body if lines else []
    last_decorated = max((each.lineno for each in body if getattr(each, "decorator_list", None)), default=0)
    preamble = _preamble(body)
    for statement in body:
        start = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        if isinstance(statement, _DEFINITIONS) and lines[0] < start <= last_decorated:
            with contextlib.suppress(Exception, SystemExit):
                try:
                    _execute([*preamble, statement], module)
                except TimedOut:
                    return


def look_up(named: Named) -> Any:
    """Return the object, or UNSET. A module that is not loaded is imported only for its device functions."""
    if named.module is None:
        return guessed_types.named(named.path, UNSET)
    try:
        module = sys.modules.get(named.module.name)
        if module is None and named.is_device_code:
            put_on_path(named.module.root)
            module = importlib.import_module(named.module.name)
        if not same_file(getattr(module, "__file__", None), named.module.file):
            return UNSET
        found: Any = functools.reduce(getattr, named.path.split("."), module)
        return found() if named.called else found
    except Exception:
        return UNSET


def put_on_path(root: str) -> None:
    if not is_installed(root + os.sep) or root not in sys.path:
        sys.path.insert(0, root)


@functools.cache
def same_file(one: str | None, other: str) -> bool:
    return one == other or (bool(one) and os.path.realpath(str(one)) == os.path.realpath(other))
