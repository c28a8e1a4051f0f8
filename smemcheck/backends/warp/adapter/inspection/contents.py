"""This module holds all that Warp's front end can read of a kernel, so that an unchanged one need not be built again.

Warp's own hash will not do: it misses some of what a shape can be computed from, and may need a build.
"""

import ast
import ctypes
import enum
import inspect
import linecache
import numbers
import typing
from typing import Any, NamedTuple, TypeVar

from smemcheck.backends.warp.adapter import internals, spans
from smemcheck.backends.warp.adapter.inspection import names
from smemcheck.backends.warp.adapter.inspection.names import PLAIN, UNRESOLVED, namespace_of, resolve
from smemcheck.backends.warp.adapter.inspection.screening import HARMLESS
from smemcheck.support.files import digest
from smemcheck.support.paths import absolute

_TRAITS_OF_TYPES = ("dtype", "ndim", "shape", "storage", "strides", "layout", "_shape_", "_wp_scalar_type_")
_SCALARS = {int, float, bool, *internals.warp_types.scalar_types}
_PARTS_OF_FUNCTIONS = ("custom_grad_func", "custom_replay_func", "defaults", "user_overloads", "user_templates")


class LineRange(NamedTuple):
    """This is where the source of one function lies."""

    file: str
    line: int
    length: int


class Content(NamedTuple):
    digest: str  # it does not change when functions move within their files
    places: tuple[LineRange, ...]


class _Unaccountable(Exception):
    pass


def content_of(kernel: Any) -> Content | None:
    """Return None if it reads anything that cannot be accounted for, such as a Python function or a header."""
    reader = _Reader()
    try:
        reader.options(kernel)
        reader.body(kernel.adj)
    except (_Unaccountable, RecursionError):
        return None
    return Content(digest(repr(reader.parts)), tuple(reader.places))


def values_read_by(kernel: Any) -> frozenset[str] | None:
    """Return a digest for each thing outside its own text that it rests on, or None if one cannot be accounted for.

    Two kernels of one source are the same if these are. So are two of an edited source that reads no further thing.
    """
    reader = _OutsideReader()
    try:
        reader.options(kernel)
        reader.parts.append([each.key for each in internals.live_kernels(kernel.module)])
        reader.end_item()
        reader.body(kernel.adj)
        while reader.pending:
            reader.names_in(reader.pending.pop())
    except (_Unaccountable, RecursionError, SyntaxError):
        return None
    return frozenset(reader.items)


def _is_pure(value: Any) -> bool:
    """Tell whether it is a function or a class that gives the same for the same arguments."""
    if any(value is each for each in (int, float, bool, range, *HARMLESS)):
        return True
    return inspect.isroutine(value) and not inspect.ismethod(value) and names.package_of(value) in ("warp", "math")


class _Reader:
    def __init__(self) -> None:
        self.parts: list[object] = []
        self.places: list[LineRange] = []
        self._numbers: dict[int, int] = {}  # of the functions and structs that have been read, by their id

    def options(self, kernel: Any) -> None:
        options = {**kernel.module.options, **kernel.options}
        if any(value for name, value in options.items() if name.startswith("extra_")):
            raise _Unaccountable
        settings = [(name, value) for name, value in vars(internals.wp.config).items() if not name.endswith("_dir")]
        self.parts.append([(name, value) for name, value in settings if isinstance(value, (*PLAIN, enum.Enum))])
        self.value([options, internals.file_disables_backward(kernel)])

    def body(self, adj: Any) -> None:
        namespace = namespace_of(adj.func)
        if namespace is None or getattr(adj, "transformers", None):
            raise _Unaccountable
        spans.note_read(adj)
        place = LineRange(absolute(adj.filename), internals.first_line(adj), len(adj.source_lines))
        self.places.append(place)
        self.parts += [place.file, adj.source, linecache.getline(place.file, place.line)]
        self.value(adj.arg_types)
        operators = [namespace.get(name) for name in internals.codegen.builtin_operators.values()]
        self.value([each for each in operators if isinstance(each, internals.Function)])
        own_names, mentions = set(adj.func.__code__.co_varnames), names.mentions_in(adj.tree)
        for each in (*mentions.constants, *mentions.functions):
            self.value(each)
        for call in mentions.statics(namespace):
            if (read := names.read_by_static(call, namespace, own_names)) is None:
                raise _Unaccountable
            self.value(read)
        for each in mentions.paths:
            # Until a local is assigned, Warp would still call a helper by its name.
            found = resolve(each, namespace)
            if each[0] not in own_names or isinstance(found, (internals.Function, *PLAIN)):
                self.parts.append(each)
                self.value(found)

    def value(self, value: Any) -> None:
        kind = type(value)
        if kind in PLAIN:
            self.parts.append(value)
        elif value is UNRESOLVED:
            self.parts.append(())
        elif value is Any or value is ... or isinstance(value, TypeVar):
            self.parts.append(repr(value))
        elif typing.get_origin(value) is tuple:
            self.value(["tuple", *typing.get_args(value)])
        elif isinstance(value, internals.Function | internals.codegen.Struct):
            self._once(value)
        elif kind is type and value in _SCALARS:
            self.parts.append(("scalar", value.__module__, value.__name__))
        elif isinstance(value, enum.Enum):
            self.value([kind.__name__, value.name, value.value, int(value) if isinstance(value, int) else None])
        elif names.has_own_behaviour(value):
            raise _Unaccountable
        elif isinstance(value, list | tuple | dict):
            self.parts.append((kind.__name__, len(value), getattr(value, "_fields", ())))
            for each in value.items() if isinstance(value, dict) else value:
                self.value(each)
        elif isinstance(value, numbers.Number):
            self.parts.append((kind.__name__, repr(value)))
        elif _is_pure(value):
            self.parts.append((value.__module__, value.__name__))
        else:
            self._of_warp(value)

    def _of_warp(self, value: Any) -> None:
        """Record one of Warp's types or annotations, a number or a vector."""
        kind = value if isinstance(value, type) else type(value)
        if not any(each.__module__.startswith("warp.") for each in kind.__mro__):
            raise _Unaccountable
        self.parts.append((kind.__qualname__, value is kind, getattr(kind, "_wp_generic_type_str_", "")))
        if isinstance(value, ctypes.Array):
            self.parts.append(bytes(value))
        elif value is not kind and hasattr(kind, "_type_"):
            self.value(value.value)
        elif value is not kind and not hasattr(value, "dtype"):
            raise _Unaccountable
        traits = [getattr(value, name, None) for name in _TRAITS_OF_TYPES]
        self.value([each for each in traits if each is not kind and not isinstance(each, property)])

    def _once(self, value: Any) -> None:
        is_new = id(value) not in self._numbers
        self.parts.append((value.key, self._numbers.setdefault(id(value), len(self._numbers))))
        if not is_new:
            return
        if not isinstance(value, internals.Function):
            self.value({name: field.type for name, field in value.vars.items()})
        elif value.is_builtin():
            makers = [each for overload in value.overloads for each in (overload.value_func, overload.dispatch_func)]
            if not all(getattr(each, "__module__", "").startswith("warp.") for each in makers if each):
                raise _Unaccountable
        else:
            snippets = (value.native_snippet, value.adj_native_snippet, value.replay_snippet)
            if any("include" in each for each in snippets if each):
                raise _Unaccountable
            # What is None until its first build says nothing of the function.
            self.parts += [pair for pair in vars(value).items() if type(pair[1]) in PLAIN and pair[1] is not None]
            self.value([getattr(value, name) for name in _PARTS_OF_FUNCTIONS])
            self.body(value.adj)


class _OutsideReader(_Reader):
    """It reads what each name stands for, but no function's text, and keeps the names apart."""

    def __init__(self) -> None:
        super().__init__()
        self.items: set[str] = set()
        self.pending: list[Any] = []
        self._functions: dict[int, str] = {}  # each with the item that first led to it, which tells namesakes apart

    def end_item(self) -> None:
        self.items.add(digest(repr(self.parts))[:16])
        self.parts, self._numbers = [], {}

    def body(self, adj: Any) -> None:
        self.parts.append((adj.filename, adj.func.__qualname__))
        self.value(adj.arg_types)
        if id(adj) not in self._functions:
            self._functions[id(adj)] = digest(repr(self.parts))
            self.pending.append(adj)

    def names_in(self, adj: Any) -> None:
        self.end_item()
        namespace = namespace_of(adj.func)
        if namespace is None or getattr(adj, "transformers", None):
            raise _Unaccountable
        # The tree that Warp keeps has lost what `wp.static` read.
        own_names, mentions = set(adj.func.__code__.co_varnames), names.mentions_in(ast.parse(adj.source))
        if any(names.read_by_static(each, namespace, own_names) is None for each in mentions.statics(namespace)):
            raise _Unaccountable
        for each in mentions.paths:
            if each[0] not in namespace or namespace[each[0]] is internals.wp:
                continue
            found = resolve(each, namespace)
            if not _is_pure(found) and (each[0] not in own_names or isinstance(found, (internals.Function, *PLAIN))):
                self.parts += [self._functions[id(adj)], each]
                self.value(found)
                self.end_item()
