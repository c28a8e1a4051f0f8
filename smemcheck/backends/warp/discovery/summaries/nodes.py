"""This module makes one pass over part of an AST. That is most of the cost of indexing, so it avoids `ast.walk`."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

DEEPEST_NESTING = 400
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
Path = tuple[str, ...]  # a dotted name

_NO_NODES = {"ctx", "op", "ops", "name", "names", "arg", "type_comment", "conversion", "simple", "is_async"}
_NO_NODES |= {"module", "level"}
_CHILDREN = {
    kind: tuple(field for field in kind._fields if field not in _NO_NODES)
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST) and kind not in DEFINITIONS
}


class TooDeep(Exception):
    pass


def path_of(node: ast.AST) -> Path | None:
    attributes: list[str] = []
    while type(node) is ast.Attribute:
        attributes.append(node.attr)
        node = node.value
    return (node.id, *reversed(attributes)) if type(node) is ast.Name else None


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
        for node in level:
            kind = type(node)
            if kind is ast.Name:
                if type(node.ctx) is ast.Store:
                    self.stored.append(node.id)
                else:
                    self.read.add((node.id,))
            elif kind is ast.Constant:
                if type(node.value) is str:
                    self.strings.append(node.value)
            elif kind is ast.Attribute and (path := path_of(node)):
                self.read.add(path)
            elif kind is not ast.Expr or type(node.value) is not ast.Constant:
                self._by_type[kind].append(node)
                for field in _CHILDREN.get(kind, ()):
                    child = getattr(node, field)
                    if type(child) is list:
                        below += child
                    elif child is not None:
                        below.append(child)
        return below

    def of(self, *kinds: type) -> list[Any]:
        return [node for kind in kinds for node in self._by_type.get(kind, ())]
