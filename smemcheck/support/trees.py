"""This module goes through Python ASTs in half the time that `ast` takes. It leaves out contexts and operators."""

import ast
from typing import Any

Path = tuple[str, ...]  # a dotted name

_NO_NODES = {"ctx", "op", "ops", "name", "names", "arg", "type_comment", "conversion", "simple", "is_async"}
_NO_NODES |= {"module", "level", "id", "attr", "kind", "rest", "kwd_attrs", "tag"}
CHILD_FIELDS = {
    kind: tuple(field for field in kind._fields if field not in _NO_NODES)
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST) and kind not in (ast.Constant, ast.MatchSingleton)
}


def path_of(node: ast.AST) -> Path | None:
    if type(node) is ast.Name:
        return (node.id,)
    if type(node) is ast.Attribute and (start := path_of(node.value)):
        return (*start, node.attr)
    return None


def children(node: ast.AST) -> list[Any]:
    found: list[Any] = []
    for field in CHILD_FIELDS.get(type(node), ()):
        child = getattr(node, field, None)
        if type(child) is list:
            found += filter(None, child)  # a dictionary has no key for `**`
        elif child is not None:
            found.append(child)
    return found


def walk(node: ast.AST) -> list[Any]:
    """List it and all below it, level by level."""
    found = [node]
    for each in found:
        found += children(each)
    return found
