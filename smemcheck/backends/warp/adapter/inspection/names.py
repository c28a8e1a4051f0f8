"""This module resolves the names in a live kernel's AST, and tells whether its build can depend on more."""

import ast
import builtins
import enum
import functools
import inspect
import sys
from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from smemcheck.backends.warp.adapter import internals

UNRESOLVED = object()
PLAIN = (bool, int, float, str, bytes, range, type(None))
_CONTAINERS = (list, tuple, dict, set, frozenset)
_LIBRARIES = {"warp", "numpy", *sys.stdlib_module_names}
_RUN_EARLIER = ("__new__", "__init__", "__annotate_func__")


def namespace_of(function: Any) -> Mapping[str, Any] | None:
    """Return None while a variable that it closes over has no value."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    try:
        return ChainMap({name: cell.cell_contents for name, cell in cells}, function.__globals__, vars(builtins))
    except ValueError:
        return None


def dotted(node: ast.AST) -> list[str] | None:
    if isinstance(node, ast.Attribute):
        start = dotted(node.value)
        return start and [*start, node.attr]
    return [node.id] if isinstance(node, ast.Name) else None


def resolve(path: Sequence[str], namespace: Mapping[str, Any]) -> Any:
    """Locals are unresolved: they only hold what the other names in the body lead to."""
    value = namespace.get(path[0], UNRESOLVED)
    for name in path[1:]:
        if type(value) in PLAIN or type(value) in _CONTAINERS:
            break  # a method of a container can return anything that it holds
        value = getattr(value, name, UNRESOLVED)
    return value


def is_static(node: ast.AST, namespace: Mapping[str, Any]) -> bool:
    """Tell whether it is a call of `wp.static`. One that is still in the AST is evaluated when the kernel is built."""
    path = dotted(node.func) if isinstance(node, ast.Call) else None
    return path is not None and resolve(path, namespace) is internals.wp.static


def read_by_static(call: ast.AST, namespace: Mapping[str, Any], own_names: Container[str]) -> list[Any] | None:
    """List the objects that a `wp.static` names, or return None if it can run code or read state besides them.

    Python evaluates it, so a kernel's variable hides no global there, unless it is a constant.
    """
    inner = [each for each in ast.walk(call) if isinstance(each, ast.Name | ast.arg)]
    bound = {each.arg if isinstance(each, ast.arg) else each.id for each in inner if not _is_read(each)}
    values, pending = [], [call]
    while pending:
        node = pending.pop()
        if (path := dotted(node)) is not None:
            if len(path) > 1 and (path[0] in bound or path[0] in own_names):
                return None
            values.append(resolve(path, namespace))
        elif isinstance(node, ast.Attribute) or (isinstance(node, ast.Call) and _calls_unseen(node, namespace)):
            return None
        else:
            pending += ast.iter_child_nodes(node)
    return None if any(has_own_behaviour(each) for value in values for each in _with_items(value, set())) else values


def _is_read(node: ast.Name | ast.arg) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)


def _calls_unseen(call: ast.Call, namespace: Mapping[str, Any]) -> bool:
    """A `wp.func` that is called there runs as plain Python."""
    path = dotted(call.func)
    callee = UNRESOLVED if path is None else resolve(path, namespace)
    return callee is UNRESOLVED or (isinstance(callee, internals.Function) and not callee.is_builtin())


def _with_items(value: Any, seen: set[int]) -> Iterator[Any]:
    yield value
    if isinstance(value, _CONTAINERS) and id(value) not in seen:
        seen.add(id(value))
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _with_items(each, seen)
    elif isinstance(value, enum.Enum):
        yield from _with_items(value.value, seen)


def has_own_behaviour(value: Any) -> bool:
    """Tell whether indexing, converting or comparing it can run the user's code."""
    return (isinstance(value, dict) and hasattr(value, "__missing__")) or _has_users_methods(type(value).__mro__)


@functools.lru_cache
def _has_users_methods(kinds: tuple[type, ...]) -> bool:
    special = (each for kind in kinds for name, each in vars(kind).items() if _is_special(name))
    return any(inspect.isfunction(each) and package_of(each) not in _LIBRARIES for each in special)


def _is_special(name: str) -> bool:
    return name.startswith("__") and name not in _RUN_EARLIER


def package_of(function: Any) -> str:
    """Go by its globals where it has them, since a wrapper takes the `__module__` of what it wraps."""
    module = getattr(function, "__globals__", {}).get("__name__") or getattr(function, "__module__", "")
    return str(module).partition(".")[0]
