"""Taking over Warp's functions. Their code is swapped, since `from warp import launch` binds the function for good.

The stand-in code runs with Warp's globals, so it gets all else that it needs from one keyword-only default.
"""

import functools
import inspect
import threading
import types
from collections.abc import Callable
from typing import Any

from smemcheck.backends.warp import internals
from smemcheck.core.patching import Patches

Key = tuple[object, ...]
runtime: Any = None  # in the stand-in code, this name is Warp's own


class Passed(threading.local):
    block_dim: int | None = None  # what `launch_tiled` was given, before it replaced that for the CPU


def _any_function(*arguments: Any, _smemcheck: Any, **keywords: Any) -> Any:
    return _smemcheck(*arguments, **keywords)


def _launch_tiled(*arguments: Any, _smemcheck: Any, **keywords: Any) -> Any:
    original, passed = _smemcheck
    passed.block_dim = keywords.get("block_dim")
    try:
        return original(arguments, keywords)
    finally:
        passed.block_dim = None


# This runs on every launch, so it has Warp's own parameters, and a repeated launch costs it one look-up.
# fmt: off
def _launch(  # type: ignore[no-untyped-def]
    kernel, dim, inputs, outputs, adj_inputs, adj_outputs, device, stream, adjoint, record_tape, record_cmd,
    max_blocks, block_dim, *, _smemcheck,
):
    original, passed, plain, slowly = _smemcheck
    try:
        where = id(stream.device) if stream else device if type(device) is str else id(device or runtime.default_device)
        key: Key = (id(kernel), passed.block_dim or block_dim, where, adjoint)
        if kernel.is_generic:  # what picks the overload, found more cheaply than Warp does it
            for each in (*inputs, *outputs):
                key += (type(each), getattr(each, "dtype", None), getattr(each, "ndim", None))
        is_plain = plain[key][0] is kernel.module.hashers and runtime.tape is None and not record_cmd
    except KeyError:
        is_plain = False
    except (AttributeError, TypeError):  # Warp is not started yet, or the call is wrong
        is_plain, key = False, ()
    if is_plain:
        return original(
            kernel, dim, inputs, outputs, adj_inputs, adj_outputs, device, stream, adjoint, record_tape, record_cmd,
            max_blocks, block_dim,
        )
    return slowly(original, key, (
        kernel, dim, inputs, outputs, adj_inputs, adj_outputs, device, stream, adjoint, record_tape, record_cmd,
        max_blocks, block_dim,
    ))
# fmt: on


LAUNCH_PARAMETERS = _launch.__code__.co_varnames[: _launch.__code__.co_argcount]


def replace_function(patches: Patches, name: str, replacement: Callable[..., Any]) -> None:
    _swap(patches, name, _any_function, lambda original: replacement)


def watch_launches(patches: Patches, passed: Passed, plain: dict[Key, Any], slowly: Callable[..., Any]) -> None:
    """A launch goes to `slowly(original, key, arguments)`, unless `plain[key]` starts with its module's stamp."""
    signature = inspect.signature(internals.context.launch)
    if tuple(signature.parameters)[: len(LAUNCH_PARAMETERS)] != LAUNCH_PARAMETERS:
        raise internals.moved(f"launch takes {', '.join(signature.parameters)}")

    def with_new_parameters(original: Any, *arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        known = [bound.arguments.pop(name) for name in LAUNCH_PARAMETERS]
        state = (functools.partial(original, **bound.arguments), passed, plain, slowly)
        return types.FunctionType(_launch.__code__, original.__globals__)(*known, _smemcheck=state)

    if len(signature.parameters) == len(LAUNCH_PARAMETERS):
        _swap(patches, "launch", _launch, lambda original: (original, passed, plain, slowly))
    else:  # a later Warp has added some, which go past us untouched
        _swap(patches, "launch", _any_function, lambda original: functools.partial(with_new_parameters, original))
    _swap(patches, "launch_tiled", _launch_tiled, lambda original: (_taking_packed(original), passed))


def _taking_packed(function: Any) -> Any:
    """`f(*arguments, **keywords)` as `f(arguments, keywords)`, which spares each launch a copy of its keywords."""
    code, packing = function.__code__, inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    if code.co_argcount or code.co_kwonlyargcount or code.co_flags & packing != packing:
        return lambda arguments, keywords: function(*arguments, **keywords)
    return types.FunctionType(code.replace(co_argcount=2, co_flags=code.co_flags & ~packing), function.__globals__)


def _swap(patches: Patches, name: str, stand_in: Any, state: Callable[[Any], object]) -> None:
    function = inspect.unwrap(getattr(internals.context, name))
    if function.__code__.co_freevars:
        raise internals.moved(f"{name} is a closure")
    original = types.FunctionType(function.__code__, function.__globals__, name, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    patches.set(function, "__signature__", inspect.signature(function))
    patches.callback(setattr, function, "__kwdefaults__", function.__kwdefaults__)
    patches.callback(setattr, function, "__code__", function.__code__)
    # The default goes in first and comes out last, so that a call from another thread always finds it.
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_smemcheck": state(original)}
    function.__code__ = stand_in.__code__
