"""This module takes over Warp's functions.

Their code is swapped, since `from warp import launch` binds the function for good.

The new code runs with Warp's globals, so all else that it needs is one object among its constants.
"""

import ast
import functools
import inspect
import linecache
import threading
import types
from collections.abc import Callable, Hashable
from typing import Any, Protocol

from smemcheck.backends.warp.adapter import internals
from smemcheck.support.patching import Patches

_READ_PARAMETERS = {"kernel", "dim", "inputs", "outputs", "device", "stream", "adjoint", "record_cmd", "block_dim"}

# These are compiled around Warp's own bodies, which stand for `pass`. That spares each launch a wrapper's call, and
# passes on any parameter that a later Warp adds. Every step counts: two calls of `id` are 3% of a launch.
_LAUNCH = """
try:
    _plain = kernel._smemcheck_latest
    _is_plain = (
        _plain.stamp is kernel.module.hashers
        and _plain.device is (device if stream is None else stream.device)
        and (device is not None or _plain.default_device is runtime.default_device)
        and _plain.block_dim == block_dim
        and _plain.adjoint is adjoint
        and runtime.tape is None
        and not record_cmd
        and (block_dim != 1 or _plain.passed == _smemcheck.passed.block_dim)
        and _plain.read(dim, inputs, outputs) in _plain.known
    )
except (AttributeError, LookupError, TypeError, ValueError):
    _is_plain = False
if not _is_plain:
    _call = dict({parameters})
    if not _smemcheck.is_plain(_call):
        return _smemcheck.slowly(_call)
pass
"""
_LAUNCH_TILED = """
_passed = kwargs.get("block_dim")
pass
"""
_HANDING_ON = """
if kwargs["block_dim"] != 1:
    pass
_smemcheck.block_dim = _passed
try:
    pass
finally:
    _smemcheck.block_dim = ...
"""
_COMMAND = """
try:
    _plain = self._smemcheck_plain
    _is_plain = _plain.params is self.params and (_plain.read is None or _plain.read(self.params) in _plain.known)
except (AttributeError, LookupError, TypeError, ValueError):
    _is_plain = False
if not (_is_plain or _smemcheck.allows(self)):
    return
pass
"""
_STATE = "the object that smemcheck puts here"


class Passed(threading.local):
    # What `launch_tiled` was given, while it launches with 1, which it puts in its place on the CPU. Else the ellipsis.
    block_dim: Any = ...


class LaunchWatcher(Hashable, Protocol):
    passed: Passed

    def is_plain(self, call: dict[str, Any]) -> bool:
        """Tell whether a call that is unlike its kernel's latest can go straight to Warp all the same."""

    def slowly(self, call: dict[str, Any]) -> Any:
        """Take the place of any other call."""


class CommandWatcher(Hashable, Protocol):
    def allows(self, command: Any) -> bool:
        """Tell whether a command that is not plain is to be executed."""


def _any_function(*arguments: Any, **keywords: Any) -> Any:
    _smemcheck: Any = "the object that smemcheck puts here"  # `_STATE`, as a constant
    return _smemcheck(*arguments, **keywords)


def replace_function(patches: Patches, name: str, replacement: Callable[..., Any]) -> None:
    _swap(patches, _unwrapped(getattr(internals.context, name)), _with_state(_any_function.__code__, replacement))


def surround(patches: Patches, function: Any, replacement: Callable[..., Any]) -> None:
    """Calls of `function` go to `replacement(original, ...)`."""
    function = _unwrapped(function)
    _swap(patches, function, _with_state(_any_function.__code__, functools.partial(replacement, copy_of(function))))


def watch_launches(patches: Patches, watcher: LaunchWatcher) -> None:
    launch, launch_tiled = _unwrapped(internals.context.launch), _unwrapped(internals.context.launch_tiled)
    parameters = inspect.signature(launch).parameters
    if not parameters.keys() >= _READ_PARAMETERS or "kwargs" not in launch_tiled.__code__.co_varnames:
        raise internals.moved("the launch functions take other parameters")
    template = _LAUNCH.format(parameters=", ".join(f"{name}={name}" for name in parameters))
    _swap(patches, launch, _compiled_into(template, launch.__code__, watcher))
    _swap(patches, launch_tiled, _compiled_into(_LAUNCH_TILED, launch_tiled.__code__, watcher.passed, _HANDING_ON))


def watch_commands(patches: Patches, watcher: CommandWatcher) -> None:
    launch = _unwrapped(internals.context.Launch.launch)
    _swap(patches, launch, _compiled_into(_COMMAND, launch.__code__, watcher))


def _unwrapped(function: Any) -> Any:
    function = inspect.unwrap(function)
    if function.__code__.co_freevars:
        raise internals.moved(f"{function.__name__} is a closure")
    return function


def copy_of(function: Any) -> Any:
    """It keeps the code that `function` has now."""
    function = _unwrapped(function)
    copy = types.FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


@functools.cache
def _compiled_into(template: str, code: types.CodeType, state: object, on_return: str = "pass") -> types.CodeType:
    """The function's own lines keep their numbers, so that Warp's tracebacks read as before."""
    first = code.co_firstlineno
    lines = inspect.getblock(linecache.getlines(code.co_filename)[first - 1 :])  # `getsource` scans every module
    opening = "if True:\n" if lines[0].startswith(" ") else "\n"  # a method is indented
    module = ast.parse("\n" * (first - 2) + opening + "".join(lines))
    definition = next(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
    _Replace(ast.Return, lambda statement: _around([statement], on_return)).visit(definition)
    definition.body = _around(definition.body, f"_smemcheck = {_STATE!r}{template}")
    constants = compile(module, code.co_filename, "exec", dont_inherit=True).co_consts
    compiled = next(each for each in constants if isinstance(each, types.CodeType) and each.co_name == code.co_name)
    return _with_state(compiled, state)


def _around(statements: list[ast.stmt], template: str) -> list[ast.stmt]:
    frame = ast.parse(template)
    for node in ast.walk(frame):
        ast.copy_location(node, statements[0])
    _Replace(ast.Pass, lambda _: statements).visit(frame)
    return frame.body


class _Replace(ast.NodeTransformer):
    def __init__(self, kind: type[ast.stmt], replacement: Callable[[Any], list[ast.stmt]]) -> None:
        self._kind, self._replacement = kind, replacement

    def visit(self, node: ast.AST) -> Any:
        return self._replacement(node) if isinstance(node, self._kind) else self.generic_visit(node)


def _with_state(code: types.CodeType, state: object) -> types.CodeType:
    return code.replace(co_consts=tuple(state if each == _STATE else each for each in code.co_consts))


def _swap(patches: Patches, function: Any, code: types.CodeType) -> None:
    patches.set(function, "__signature__", inspect.signature(function))
    patches.callback(setattr, function, "__code__", function.__code__)
    function.__code__ = code
