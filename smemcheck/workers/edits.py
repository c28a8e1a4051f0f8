"""This module tells how two versions of a Python file differ, if they are the same program but for their device code.

Python never runs the body of a `@wp.kernel`, so an edit there matters only to a job whose analysis read that body.
"""

import ast
import importlib.util
import io
import warnings
from typing import NamedTuple

from smemcheck.model.source import ignored_by

_POSITIONS = ("col_offset", "end_col_offset")


class Edit(NamedTuple):
    moves: dict[int, int]  # the new number of each line of code that is still there
    bodies: set[int]  # the device functions that have changed, by the old line of their `def`
    old: list[str]
    new: list[str]


class _Differs(Exception):
    pass


def edit_between(old: bytes, new: bytes) -> Edit | None:
    """Return None if the code that Python runs has changed, or if the new version does not compile."""
    try:
        with warnings.catch_warnings(action="ignore"):
            texts = [importlib.util.decode_source(each) for each in (old, new)]
            before, after = map(ast.parse, texts)
            edit = Edit({0: 0}, set(), *(io.StringIO(text).readlines() for text in texts))
            changed = _Comparison(edit, _device_decorators(before)).modules(before, after)
            compile(ast.Module(changed, []), "<edited>", "exec", dont_inherit=True)
    except (_Differs, SyntaxError, ValueError, RecursionError):
        return None
    return edit


def _device_decorators(module: ast.Module) -> set[str]:
    imports = (alias for each in module.body if isinstance(each, ast.Import) for alias in each.names)
    names = [alias.asname or alias.name for alias in imports if alias.name == "warp"]
    return {f"{name}.{decorator}" for name in names for decorator in ("kernel", "func")}


class _Comparison:
    def __init__(self, edit: Edit, decorators: set[str]) -> None:
        self._edit, self._decorators = edit, decorators

    def modules(self, before: ast.Module, after: ast.Module) -> list[ast.stmt]:
        """Return the new version's statements whose text has changed. Only those are compared node by node."""
        if len(before.body) != len(after.body):
            raise _Differs
        changed = []
        for one, other in zip(before.body, after.body, strict=True):
            old, new = _lines_of(one), _lines_of(other)
            is_same = self._edit.old[old.start - 1 : old.stop - 1] == self._edit.new[new.start - 1 : new.stop - 1]
            if is_same and one.col_offset == other.col_offset:
                self._edit.moves.update(zip(old, new, strict=True))
            else:
                self._values(one, other, self._edit.moves)
                changed.append(other)
        return changed

    def _values(self, one: object, other: object, moves: dict[int, int]) -> None:
        if type(one) is not type(other):
            raise _Differs
        if isinstance(one, list) and isinstance(other, list):
            if len(one) != len(other):
                raise _Differs
            for pair in zip(one, other, strict=True):
                self._values(*pair, moves)
        elif isinstance(one, ast.FunctionDef) and isinstance(other, ast.FunctionDef):
            self._functions(one, other, moves)
        elif isinstance(one, ast.AST) and isinstance(other, ast.AST):
            self._nodes(one, other, moves)
        elif one != other:
            raise _Differs

    def _nodes(self, one: ast.AST, other: ast.AST, moves: dict[int, int]) -> None:
        if hasattr(one, "lineno") and hasattr(other, "lineno"):
            # A block ends where its last statement does, which may be in a device function.
            positions = _POSITIONS[:1] if isinstance(one, ast.stmt | ast.ExceptHandler) else _POSITIONS
            if any(getattr(one, name) != getattr(other, name) for name in positions):
                raise _Differs
            is_text = isinstance(one, ast.Constant | ast.JoinedStr)  # which may hold lines of C++
            pairs = zip(_lines_of(one), _lines_of(other), strict=False) if is_text else [(one.lineno, other.lineno)]
            if any(moves.setdefault(old, new) != new for old, new in pairs):
                raise _Differs
        for name in one._fields:
            self._values(getattr(one, name, None), getattr(other, name, None), moves)

    def _functions(self, one: ast.FunctionDef, other: ast.FunctionDef, moves: dict[int, int]) -> None:
        for name in set(one._fields) - {"body"}:
            self._values(getattr(one, name), getattr(other, name), moves)
        moves[one.lineno], inside = other.lineno, dict[int, int]()
        ignores = ignored_by(one, self._edit.old, _lines_of(one).start)
        try:
            if ignores != ignored_by(other, self._edit.new, _lines_of(other).start):
                raise _Differs
            self._values(one.body, other.body, inside)
        except _Differs:
            decorators = [
                ast.unparse(getattr(each, "func", each) if isinstance(each, ast.Call) else each)
                for each in one.decorator_list
            ]
            if len(decorators) != 1 or decorators[0] not in self._decorators:
                raise
            self._edit.bodies.add(one.lineno)
        else:
            moves.update(inside)


def _lines_of(node: ast.AST) -> range:
    first = min(getattr(each, "lineno", 1) for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, getattr(node, "end_lineno", first) + 1)
