"""Taking over Warp's functions. Their code is swapped, since `from warp import launch` binds the function for good.

The new code runs with Warp's globals, so it gets all else that it needs from one keyword-only default.
"""

import ast
import functools
import inspect
import threading
import types
from collections.abc import Callable
from typing import Any

from smemcheck.backends.warp import internals
from smemcheck.core.patching import Patches

Key = tuple[object, ...]
_READ_PARAMETERS = {"kernel", "inputs", "outputs", "device", "stream", "adjoint", "record_cmd", "block_dim"}

# These are compiled around Warp's own bodies, which stand for `pass`. That spares each launch a wrapper's call, and
# passes on any parameter that a later Warp adds. In `_LAUNCH`, `_smemcheck` is (plain, passed, slowly).
_LAUNCH = """
try:
    _device = stream.device if stream else device or runtime.default_device
    _where = _device if _device.__class__ is str else id(_device)
    _key = (id(kernel), _smemcheck[1].block_dim or 1 if block_dim == 1 else block_dim, _where, adjoint)
    if kernel.is_generic:  # what picks the overload, found more cheaply than Warp does it
        for _each in (*inputs, *outputs):
            _key += (type(_each), getattr(_each, "dtype", None), getattr(_each, "ndim", None))
    _is_plain = _smemcheck[0][_key][0] is kernel.module.hashers and runtime.tape is None and not record_cmd
except KeyError:
    _is_plain = False
except (AttributeError, TypeError):  # Warp is not started yet, or the call is wrong
    _is_plain, _key = False, ()
if not _is_plain:
    return _smemcheck[2](_key, dict({parameters}))
pass
"""
_LAUNCH_TILED = """
_smemcheck.block_dim = kwargs.get("block_dim")
try:
    pass
finally:
    _smemcheck.block_dim = None
"""


class Passed(threading.local):
    block_dim: int | None = None  # what `launch_tiled` was given, before it replaced that for the CPU


def _any_function(*arguments: Any, _smemcheck: Any, **keywords: Any) -> Any:
    return _smemcheck(*arguments, **keywords)


def replace_function(patches: Patches, name: str, replacement: Callable[..., Any]) -> None:
    _swap(patches, _function(name), _any_function.__code__, replacement)


def watch_launches(patches: Patches, passed: Passed, plain: dict[Key, Any], slowly: Callable[..., Any]) -> None:
    """A launch goes to `slowly(original, key, arguments)`, unless `plain[key]` starts with its module's stamp."""
    launch, launch_tiled = _function("launch"), _function("launch_tiled")
    parameters = inspect.signature(launch).parameters
    if not parameters.keys() >= _READ_PARAMETERS or "kwargs" not in launch_tiled.__code__.co_varnames:
        raise internals.moved("the launch functions take other parameters")
    original = types.FunctionType(launch.__code__, launch.__globals__)
    template = _LAUNCH.format(parameters=", ".join(f"{name}={name}" for name in parameters))
    _swap(
        patches, launch, _compiled_into(template, launch.__code__), (plain, passed, functools.partial(slowly, original))
    )
    _swap(patches, launch_tiled, _compiled_into(_LAUNCH_TILED, launch_tiled.__code__), passed)


def _function(name: str) -> Any:
    function = inspect.unwrap(getattr(internals.context, name))
    if function.__code__.co_freevars:
        raise internals.moved(f"{name} is a closure")
    return function


@functools.cache
def _compiled_into(template: str, code: types.CodeType) -> types.CodeType:
    """The function's own lines keep their numbers, so that Warp's tracebacks read as before."""
    lines, first = inspect.getsourcelines(code)
    module = ast.parse("\n" * (first - 1) + "".join(lines))
    definition = module.body[0]
    assert isinstance(definition, ast.FunctionDef)
    frame = ast.parse(template)
    for node in ast.walk(frame):
        ast.copy_location(node, definition.body[0])
    holder: Any = next(node for node in ast.walk(frame) if isinstance(getattr(node, "body", [None])[-1], ast.Pass))
    holder.body[-1:] = definition.body
    definition.body = frame.body
    definition.args.kwonlyargs.append(ast.copy_location(ast.arg("_smemcheck"), definition))
    definition.args.kw_defaults.append(None)
    constants = compile(module, code.co_filename, "exec", dont_inherit=True).co_consts
    return next(each for each in constants if isinstance(each, types.CodeType) and each.co_name == code.co_name)


def _swap(patches: Patches, function: Any, code: types.CodeType, state: object) -> None:
    patches.set(function, "__signature__", inspect.signature(function))
    patches.callback(setattr, function, "__kwdefaults__", function.__kwdefaults__)
    patches.callback(setattr, function, "__code__", function.__code__)
    # The default goes in first and comes out last, so that a call from another thread always finds it.
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_smemcheck": state}
    function.__code__ = code
