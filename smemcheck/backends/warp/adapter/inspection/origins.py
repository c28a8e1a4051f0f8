"""This module works out where each kernel came from: the factory that made it, and that call's arguments."""

import enum
import inspect
import math
import sys
import weakref
from types import FrameType
from typing import Any, NamedTuple

from smemcheck.backends.warp.adapter import internals, spans
from smemcheck.support.patching import Patches

_NOT_PLAIN = object()


class Origin(NamedTuple):
    arguments: dict[str, Any]
    factory: str = ""  # "module:function", if configuration can repeat the call
    importing: str = ""  # the file whose top level was running


_origins: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()  # by the kernel's Python function


def watch(patches: Patches, made: list[Any] | None = None) -> None:
    """Note the origin of each kernel that is defined from now on, and append the kernel to `made`."""

    def wrapper(initialize: Any) -> Any:
        def noting(kernel: Any, *arguments: Any, **keywords: Any) -> None:
            initialize(kernel, *arguments, **keywords)
            _origins[kernel.func] = _from_stack(kernel.func, sys._getframe(1))
            if made is not None:
                made.append(kernel)

        return noting

    def in_python(call: Any) -> Any:
        def calling(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if not function.is_builtin():
                for each in (function, *function.user_overloads.values(), *function.user_templates.values()):
                    spans.note_read(each.adj)
            return call(function, *arguments, **keywords)

        return calling

    patches.wrap(internals.Kernel, "__init__", wrapper)
    patches.wrap(internals.Function, "__call__", in_python)


def origin_of(kernel: Any) -> Origin:
    """For a kernel that was made unwatched, the plain values that it closes over stand for the arguments."""
    if (origin := _origins.get(kernel.func)) is not None:
        return origin
    closed = {}
    for name, cell in zip(kernel.func.__code__.co_freevars, kernel.func.__closure__ or (), strict=True):
        try:
            closed[name] = _plain(cell.cell_contents)
        except ValueError:  # an empty cell
            continue
    return Origin({name: value for name, value in closed.items() if value is not _NOT_PLAIN})


def _from_stack(function: Any, innermost: FrameType) -> Origin:
    frame: FrameType | None = innermost
    factory = None
    is_nested = "." in function.__code__.co_qualname
    while frame is not None and frame.f_code.co_name != "<module>":
        if is_nested and factory is None and any(constant is function.__code__ for constant in frame.f_code.co_consts):
            factory = frame
        frame = frame.f_back
    importing = frame.f_code.co_filename if frame else ""
    if factory is None or not factory.f_code.co_flags & inspect.CO_OPTIMIZED:  # a class body is no factory
        return Origin({}, "", importing)
    code = factory.f_code
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    values = {name: factory.f_locals[name] for name in names if name in factory.f_locals}
    plain = {name: _plain(value) for name, value in values.items()}
    spec = factory.f_globals.get("__spec__")
    module = spec.name if spec else inspect.getmodulename(code.co_filename)
    repeatable = module and code.co_qualname == code.co_name and _NOT_PLAIN not in plain.values()
    arguments = {name: shown(value) for name, value in values.items() if name not in ("self", "cls")}
    return Origin(arguments, f"{module}:{code.co_name}" if repeatable else "", importing)


def shown(value: object) -> Any:
    """Return a JSON value that names an argument the same way in every run."""
    if (plain := _plain(value)) is not _NOT_PLAIN:
        return plain
    if isinstance(value, tuple | list) and len(value) <= 16:
        return [shown(each) for each in value]
    if isinstance(value, internals.Function | internals.codegen.Struct):
        return str(value.key)
    return value.__name__ if isinstance(value, type) or inspect.isfunction(value) else f"<{type(value).__name__}>"


def _plain(value: object) -> Any:
    """Return the value as configuration would spell it."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return _plain(getattr(value, "item")())  # noqa: B009
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list) and len(value) <= 16:
        items = [_plain(each) for each in value]
        return _NOT_PLAIN if any(each is _NOT_PLAIN for each in items) else items
    if isinstance(value, type) and (value in (int, float, bool) or vars(internals.wp).get(value.__name__) is value):
        return value.__name__
    return _NOT_PLAIN


def as_argument(spelled: Any, namespace: dict[str, Any], annotation: object) -> Any:
    """Reverse `shown`: make a Warp dtype, an enum member or a tuple from its spelling in configuration."""
    if isinstance(spelled, list | tuple):
        return tuple(as_argument(each, namespace, None) for each in spelled)
    if isinstance(annotation, type) and issubclass(annotation, enum.Enum):
        member = annotation.__members__.get(str(spelled).rpartition(".")[2])
        return annotation(spelled) if member is None else member
    if not isinstance(spelled, str) or annotation in (str, "str"):
        return spelled
    if spelled in ("None", "int", "float", "bool"):
        return {"None": None, "int": int, "float": float, "bool": bool}[spelled]
    if isinstance(dtype := vars(internals.wp).get(spelled.removeprefix("wp.")), type) and hasattr(dtype, "_type_"):
        return dtype
    first, *rest = spelled.split(".")
    imported = [vars(each) for each in namespace.values() if inspect.ismodule(each)]
    for scope in (namespace, *(imported if rest else ())):
        found = scope.get(first)
        for name in rest:
            if isinstance(found, enum.EnumType) and not hasattr(found, name):  # as text, it would equal no member
                raise ValueError(f"`{found.__name__}` has no member `{name}`")
            found = getattr(found, name, None)
        if isinstance(found, enum.Enum | internals.Function | internals.codegen.Struct | type):
            return found
    return spelled
