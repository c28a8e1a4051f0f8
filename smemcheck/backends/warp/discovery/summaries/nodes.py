"""This module makes one pass over part of an AST. That is most of the cost of indexing, so it avoids `ast.walk`."""

import ast
from ast import Attribute, Constant, Expr, Name, Store
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from smemcheck.support.trees import CHILD_FIELDS, Path, path_of

DEEPEST_NESTING = 400
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_CHILDREN = CHILD_FIELDS | dict.fromkeys(DEFINITIONS, ())


class TooDeep(Exception):
    pass


class Nodes:
    """These are the nodes under some roots, by type. Nested definitions come without their insides."""

    def __init__(self, roots: Iterable[ast.AST]) -> None:
        self.read: set[Path] = set()
        self.stored: list[str] = []  # a name for each time that it is bound
        self.strings: list[str] = []  # but docstrings
        self._by_type: defaultdict[type, list[Any]] = defaultdict(list)
        level = list(roots)
        for _ in range(DEEPEST_NESTING):
            if not level:
                return
            level = self._visit(level)
        raise TooDeep

    def _visit(self, level: list[Any]) -> list[Any]:
        below: list[Any] = []
        read, by_type = self.read, self._by_type
        for node in level:
            kind = type(node)
            if kind is Name:
                if type(node.ctx) is Store:
                    self.stored.append(node.id)
                else:
                    read.add((node.id,))
            elif kind is Constant:
                if type(node.value) is str:
                    self.strings.append(node.value)
            elif kind is Attribute and (path := path_of(node)):
                read.add(path)
            elif kind is not Expr or type(node.value) is not Constant:
                by_type[kind].append(node)
                for field in _CHILDREN.get(kind, ()):
                    child = getattr(node, field)
                    if type(child) is list:
                        below += child
                    elif child is not None:
                        below.append(child)
        return below

    def of(self, *kinds: type) -> list[Any]:
        return [node for kind in kinds for node in self._by_type.get(kind, ())]
