"""This module tells from live ASTs that a kernel cannot reach shared memory, which costs far less than a build.

Most launches of a real program are of such kernels. Any doubt counts as reaching it.
"""

import enum
import inspect
import numbers
from typing import Any

from smemcheck.backends.warp.adapter import internals, spans
from smemcheck.backends.warp.adapter.inspection.names import (
    UNRESOLVED,
    mentions_in,
    namespace_of,
    read_by_static,
    resolve,
)
from smemcheck.backends.warp.native.preprocessor import device_code
from smemcheck.backends.warp.reach import builtin_reaches_shared, snippet_may_reach_shared

_PLAIN = (numbers.Number, str, bytes, range, type(None))
HARMLESS = (abs, len, max, min, print, round, sum, type, internals.wp.static, getattr(internals.wp, "grad", None))


def may_use_shared(kernel: Any) -> bool:
    has_own_code = bool(kernel.module.options.get("extra_build_options"))
    return has_own_code or _Screen().body(kernel.adj)


class _Screen:
    def __init__(self) -> None:
        self._seen: dict[int, object] = {}

    def body(self, adj: Any) -> bool:
        spans.note_read(adj)
        function = adj.func
        namespace = namespace_of(function)
        if namespace is None:
            return True
        # A function named `add` or `mul` takes the place of the operator.
        operators = [namespace.get(name) for name in internals.codegen.builtin_operators.values()]
        if any(self._value(each) for each in operators if isinstance(each, internals.Function)):
            return True
        mentions, own_names = mentions_in(adj.tree), function.__code__.co_varnames
        if any(map(self._value, mentions.functions)) or any(map(builtin_reaches_shared, mentions.attributes)):
            return True
        for call in mentions.statics(namespace):
            read = read_by_static(call, namespace, own_names)
            if read is None or any(map(self._value, read)):
                return True
        for path in mentions.paths:
            # A local may share its name with anything. Until it is assigned, Warp would still call a helper by it.
            value, is_local = resolve(path, namespace), path[0] in own_names
            if _names_shared_builtin(path, is_local=is_local):
                return True
            if not is_local and path[0] not in namespace:  # Warp will have something to say
                return True
            if (isinstance(value, internals.Function) or not is_local) and self._value(value):
                return True
        return False

    def _value(self, value: Any) -> bool:
        if value is UNRESOLVED or id(value) in self._seen:
            return False
        self._seen[id(value)] = value
        if isinstance(value, internals.Function):
            return self._function(value)
        if inspect.isfunction(value) and _is_builtin_in_python(value):
            return builtin_reaches_shared(value.__name__)
        if isinstance(value, enum.Enum):
            return self._value(value.value)
        if isinstance(value, list | tuple | set | frozenset | dict):
            return any(map(self._value, value.values() if isinstance(value, dict) else value))
        if isinstance(value, (*_PLAIN, internals.codegen.Struct)) or any(value is each for each in HARMLESS):
            return False
        # Warp's number, vector and matrix types and their values. Anything else might hand out a function.
        kind = value if isinstance(value, type) else type(value)
        return not (kind in (int, float, bool, range) or hasattr(kind, "_type_"))

    def _function(self, function: Any) -> bool:
        if function.is_builtin():
            return builtin_reaches_shared(function.key)
        for each in (function, *function.user_overloads.values(), *function.user_templates.values()):
            snippets = (each.native_snippet, each.adj_native_snippet, each.replay_snippet)
            if any(snippet_may_reach_shared(device_code(snippet).code) for snippet in snippets if snippet):
                return True
            relatives = (each.custom_grad_func, each.custom_replay_func, *each.defaults.values())
            is_new = id(each.adj.tree) not in self._seen
            self._seen[id(each.adj.tree)] = each.adj.tree
            if any(map(self._value, relatives)) or (is_new and self.body(each.adj)):
                return True
        return False


def _names_shared_builtin(path: tuple[str, ...], *, is_local: bool) -> bool:
    """Warp takes a call's last name for a builtin whatever stands before it. A misspelt one is worth a build too."""
    may_be_builtin = path[-1] in internals.context.builtin_functions or (len(path) > 1 and not is_local)
    return may_be_builtin and builtin_reaches_shared(path[-1])


def _is_builtin_in_python(function: Any) -> bool:
    """Tell whether it is like `wp.matrix_from_rows`, which in a kernel stands for the builtin of its name."""
    name = function.__name__
    return name in internals.context.builtin_functions and vars(internals.wp).get(name) is function
