"""This module works out whether the program would catch an error that is raised now.

A dry run raises only those. Any other would end the program, and hide the launches after it.
"""

import ast
import functools
import linecache
import sys
import traceback
from collections.abc import Iterator
from types import FrameType

from smemcheck.model.source import line_span
from smemcheck.model.specialization import Caught

_NOT_THE_PROGRAM = {"smemcheck", "triton", "torch", *sys.stdlib_module_names}
# These catch whatever a test or a cell raises, so no handler further out ever sees it.
_RUNNERS = ("_pytest.", "unittest.case", "IPython.")
_CATCHING_CONTEXTS = ("suppress", "raises", "assertRaises", "assertRaisesRegex")


def handler_of(error: type[Exception]) -> Caught | None:
    for frame, line in traceback.walk_stack(sys._getframe()):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_RUNNERS):
            break
        if module.partition(".")[0] in _NOT_THE_PROGRAM:
            continue
        file = frame.f_code.co_filename
        for clause in _clauses("".join(linecache.getlines(file)), frame.f_code.co_firstlineno, line):
            matching = [each for each in _classes(clause, frame) if issubclass(error, each)]
            if matching:
                return Caught(line_span(file, clause.lineno), by_name=error in matching)
    return None


@functools.lru_cache(maxsize=256)
def _clauses(source: str, first_line: int, line: int) -> list[ast.expr]:
    """Return what the handlers around a line of one function name, innermost first."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # the file has changed, or is a notebook's cell
        return []
    clauses: list[ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try | ast.With) and node.lineno >= first_line and _holds(node.body, line):
            clauses[:0] = _named_by(node)
    return clauses


def _holds(body: list[ast.stmt], line: int) -> bool:
    return body[0].lineno <= line <= (body[-1].end_lineno or 0)


def _named_by(node: ast.Try | ast.With) -> Iterator[ast.expr]:
    if isinstance(node, ast.Try):
        for handler in node.handlers:
            last = handler.body[-1]
            if len(handler.body) > 1 or not isinstance(last, ast.Raise):  # else it only passes the error on
                yield handler.type or ast.copy_location(ast.Name("BaseException", ast.Load()), handler)
        return
    for item in node.items:
        if isinstance(call := item.context_expr, ast.Call) and ast.unparse(call.func).endswith(_CATCHING_CONTEXTS):
            yield from call.args


def _classes(clause: ast.expr, frame: FrameType) -> list[type]:
    try:
        named = eval(compile(ast.Expression(clause), "<handler>", "eval"), frame.f_globals, frame.f_locals)
    except Exception:  # the program's own expression
        return []
    return [each for each in (named if isinstance(named, tuple) else [named]) if isinstance(each, type)]
