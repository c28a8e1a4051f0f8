"""This module resolves the names in a live kernel's AST, and tells whether its build can depend on more."""

import ast
import builtins
import enum
import functools
import inspect
import sys
import weakref
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from smemcheck.backends.warp.adapter import internals
from smemcheck.support import trees

UNRESOLVED = object()
PLAIN = (bool, int, float, str, bytes, range, type(None))
_CONTAINERS = (list, tuple, dict, set, frozenset)
_LIBRARIES = {"warp", "numpy", *sys.stdlib_module_names}
_RUN_EARLIER = ("__new__", "__init__", "__annotate_func__")


class Mentions(NamedTuple):
    """This is what a function's body refers to."""

    paths: list[tuple[str, ...]]  # its dotted names
    attributes: set[str]  # of anything but a name
    calls: dict[tuple[str, ...], list[ast.Call]]  # by the dotted name that is called
    constants: list[Any]  # with what `wp.static` has evaluated
    functions: list[Any]  # that `wp.static` has picked

    def statics(self, namespace: Mapping[str, Any]) -> list[ast.Call]:
        """Return its calls of `wp.static`. One that is still in the AST is evaluated when the kernel is built."""
        paths = [path for path in self.calls if resolve(path, namespace) is internals.wp.static]
        return [call for path in paths for call in self.calls[path]]


_mentions: weakref.WeakKeyDictionary[ast.Module, Mentions] = weakref.WeakKeyDictionary()


def mentions_in(tree: ast.Module) -> Mentions:
    """`tree` holds one function. It is gone through once, however many kernels reach it."""
    if tree not in _mentions:
        found, paths = Mentions([], set(), {}, [], []), set()
        pending: list[Any] = list(tree.body[0].body)  # type: ignore[attr-defined]
        while pending:
            node = pending.pop()
            if type(node) is ast.Constant:
                found.constants.append(node.value)
            elif hasattr(node, "warp_func"):
                found.functions.append(node.warp_func)
            elif path := trees.path_of(node):
                paths.add(path)
            else:
                if type(node) is ast.Attribute:
                    found.attributes.add(node.attr)
                elif type(node) is ast.Call and (path := trees.path_of(node.func)):
                    found.calls.setdefault(path, []).append(node)
                pending += trees.children(node)
        _mentions[tree] = found._replace(paths=sorted(paths))
    return _mentions[tree]


def namespace_of(function: Any) -> Mapping[str, Any] | None:
    """Return None while a variable that it closes over has no value."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    try:
        return {**vars(builtins), **function.__globals__, **{name: cell.cell_contents for name, cell in cells}}
    except ValueError:
        return None


def resolve(path: Sequence[str], namespace: Mapping[str, Any]) -> Any:
    """Locals are unresolved: they only hold what the other names in the body lead to."""
    value = namespace.get(path[0], UNRESOLVED)
    for name in path[1:]:
        if type(value) in PLAIN or type(value) in _CONTAINERS:
            break  # a method of a container can return anything that it holds
        value = getattr(value, name, UNRESOLVED)
    return value


def read_by_static(call: ast.AST, namespace: Mapping[str, Any], own_names: Container[str]) -> list[Any] | None:
    """List the objects that a `wp.static` names, or return None if it can run code or read state besides them.

    Python evaluates it, so a kernel's variable hides no global there, unless it is a constant.
    """
    inner = [each for each in ast.walk(call) if isinstance(each, ast.Name | ast.arg)]
    bound = {each.arg if isinstance(each, ast.arg) else each.id for each in inner if not _is_read(each)}
    values, pending = [], [call]
    while pending:
        node = pending.pop()
        if (path := trees.path_of(node)) is not None:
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
    path = trees.path_of(call.func)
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
