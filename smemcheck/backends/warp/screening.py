"""Telling from live ASTs that a kernel cannot reach shared memory, at a small part of the cost of building it.

Most launches of a real program are of such kernels. Any doubt counts as reaching it.
"""

import ast
import builtins
import enum
import numbers
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from smemcheck.backends.warp import internals, native

_UNRESOLVED = object()
_PLAIN = (numbers.Number, str, bytes, range, type(None))
_HARMLESS = (abs, len, max, min, print, round, sum, internals.wp.static, getattr(internals.wp, "grad", None))


def may_use_shared(kernel: Any) -> bool:
    has_own_code = bool(kernel.module.options.get("extra_build_options"))
    return has_own_code or _Screen().body(kernel.adj)


def _is_suspect(name: str) -> bool:
    return "tile" in name or "query" in name


class _Screen:
    def __init__(self) -> None:
        self._seen: dict[int, object] = {}

    def body(self, adj: Any) -> bool:
        function = adj.func
        namespace = ChainMap({}, function.__globals__, vars(builtins))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                namespace[name] = cell.cell_contents
            except ValueError:  # an empty cell
                return True
        # A function named `add` or `mul` takes the place of the operator.
        operators = [namespace.get(name) for name in internals.codegen.builtin_operators.values()]
        if any(self._value(each) for each in operators if isinstance(each, internals.Function)):
            return True
        pending: list[ast.AST] = list(adj.tree.body[0].body)
        while pending:
            node = pending.pop()
            if hasattr(node, "warp_func"):  # a function that `wp.static` has picked
                if self._value(node.warp_func):
                    return True
            elif (path := _dotted(node)) is None:
                if isinstance(node, ast.Attribute) and _is_suspect(node.attr):
                    return True
                pending += ast.iter_child_nodes(node)
            elif any(map(_is_suspect, path)):
                return True
            else:
                # A local may share its name with anything. Until it is assigned, Warp would still call a helper by it.
                value, is_local = _resolve(path, namespace), path[0] in function.__code__.co_varnames
                if (isinstance(value, internals.Function) or not is_local) and self._value(value):
                    return True
        return False

    def _value(self, value: Any) -> bool:
        if value is _UNRESOLVED or id(value) in self._seen:
            return False
        self._seen[id(value)] = value
        if isinstance(value, internals.Function):
            return self._function(value)
        if isinstance(value, enum.Enum):
            return self._value(value.value)
        if isinstance(value, list | tuple | set | frozenset | dict):
            return any(map(self._value, value.values() if isinstance(value, dict) else value))
        if isinstance(value, (*_PLAIN, internals.codegen.Struct)) or any(value is each for each in _HARMLESS):
            return False
        # Warp's number, vector and matrix types and their values. Anything else might hand out a function.
        kind = value if isinstance(value, type) else type(value)
        return not (kind in (int, float, bool, range) or hasattr(kind, "_type_"))

    def _function(self, function: Any) -> bool:
        if function.is_builtin():
            return _is_suspect(function.key)
        for each in (function, *function.user_overloads.values(), *function.user_templates.values()):
            snippets = (each.native_snippet, each.adj_native_snippet, each.replay_snippet)
            if any(native.may_use_shared(snippet) for snippet in snippets if snippet):
                return True
            relatives = (each.custom_grad_func, each.custom_replay_func, *each.defaults.values())
            is_new = id(each.adj.tree) not in self._seen
            self._seen[id(each.adj.tree)] = each.adj.tree
            if any(map(self._value, relatives)) or (is_new and self.body(each.adj)):
                return True
        return False


def _dotted(node: ast.AST) -> list[str] | None:
    if isinstance(node, ast.Attribute):
        start = _dotted(node.value)
        return start and [*start, node.attr]
    return [node.id] if isinstance(node, ast.Name) else None


def _resolve(path: list[str], namespace: Mapping[str, Any]) -> Any:
    """Locals are unresolved: they only hold what the other names in the body lead to."""
    value = namespace.get(path[0], _UNRESOLVED)
    for name in path[1:]:
        if isinstance(value, (*_PLAIN, list, tuple, dict)) and not isinstance(value, enum.Enum):
            break  # a method of a container can return anything that it holds
        value = getattr(value, name, _UNRESOLVED)
    return value
