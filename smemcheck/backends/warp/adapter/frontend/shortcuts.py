"""This module answers the front end's commonest questions about types. Warp takes a third of a build for them."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.support.patching import Patches

_MOST_KEPT = 10_000
_picked: dict[Hashable, Any] = {}


def answer_for_plain_types(patches: Patches) -> None:
    """Most variables are of a scalar or a vector class, which Warp finds only after many slow tests."""
    var = internals.Var

    def type_of(ask: Any) -> Any:
        return lambda arg: arg.type if type(arg) is var and isinstance(arg.type, type) else ask(arg)

    def stripped(ask: Any) -> Any:
        return lambda arg: arg if type(arg) is var or isinstance(arg, type) else ask(arg)

    def spelled(ask: Any) -> Any:
        known = functools.cache(ask)
        return staticmethod(lambda t, value_type=False: known(t) if isinstance(t, type) else ask(t, value_type))

    patches.wrap(var, "type_to_ctype", spelled)
    patches.wrap(internals.codegen, "get_arg_type", type_of)
    patches.wrap(internals.codegen, "strip_reference", stripped)


def resolved(
    resolve: Callable[..., Any],
    adj: Any,
    func: Any,
    arg_types: Sequence[Any],
    kwarg_types: Mapping[str, Any],
    min_outputs: Any,
) -> Any:
    """Call `Adjoint.resolve_func`, unless it has been asked about this builtin and these types."""
    kinds = tuple(map(_identity, arg_types)) if func.is_builtin() and not kwarg_types else (None,)
    if None in kinds:
        return resolve(adj, func, arg_types, kwarg_types, min_outputs)
    key = (func, len(func.overloads), kinds, min_outputs)  # a program can add overloads
    if (overload := _picked.get(key)) is None:
        if len(_picked) > _MOST_KEPT:
            _picked.clear()
        overload = _picked[key] = resolve(adj, func, arg_types, kwarg_types, min_outputs)
    return overload


def _identity(kind: Any) -> Hashable:
    """Return None for a type that can change as a build goes on, as a tile's does."""
    if isinstance(kind, type):
        return kind
    if isinstance(kind, internals.codegen.Reference):
        return (inner := _identity(kind.value_type)) and ("reference", inner)
    if internals.warp_types.is_array(kind) and isinstance(kind.dtype, type):
        return getattr(internals.warp_types, "concrete_array_type", type)(kind), kind.dtype, kind.ndim
    return None
