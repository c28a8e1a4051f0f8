"""This module holds Warp's types, for a probe that has to pick one."""

import builtins
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.inspection.names import namespace_of


def scalar(name: str) -> Any:
    return getattr(internals.wp, name)


def named(name: str, missing: object) -> Any:
    """Return what a name in Warp's namespace stands for, or one of Python's number types."""
    if name in ("int", "float", "bool"):
        return getattr(builtins, name)
    return vars(internals.wp).get(name, missing)


def is_integer(kind: object) -> bool:
    return any(kind is each for each in internals.warp_types.int_types)


def is_dtype(value: object) -> bool:
    return isinstance(value, type) and (value in (int, float) or hasattr(value, "_type_"))


def guessed_overload(kernel: WarpKernel, dtype: Any) -> WarpKernel:
    """Return the overload with `dtype` for each generic type that no helper names.

    The kernel's module does not notice.
    """
    double = internals.snapshot_kernel(kernel)
    named = _parameters_of_helpers(double.func)
    kinds = [
        named[name] if kind is Any and name in named else _concrete(kind, dtype)
        for name, kind in double.adj.arg_types.items()
    ]
    return WarpKernel(double.add_overload(kinds))


def _parameters_of_helpers(function: Any) -> dict[str, Any]:
    """Return the concrete parameters of the helpers that its factory has handed to it."""
    namespace = namespace_of(function) or {}
    closed = (namespace.get(name) for name in function.__code__.co_freevars)
    pairs = (pair for each in closed if isinstance(each, internals.Function) for pair in each.input_types.items())
    return {name: kind for name, kind in pairs if not internals.warp_types.type_is_generic(kind)}


def _concrete(kind: Any, dtype: Any) -> Any:
    if not internals.warp_types.type_is_generic(kind):
        return kind
    if kind is internals.warp_types.Int:
        return scalar("int32")
    if hasattr(kind, "ndim"):
        ndim = kind.ndim if isinstance(kind.ndim, int) else 1
        return internals.wp.array(dtype=_concrete(kind.dtype, dtype), ndim=ndim)
    return dtype
