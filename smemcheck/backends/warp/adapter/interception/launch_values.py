"""This module gives a launch's grid, scalars and array layouts, by the names that the analysis asks for.

`dim.rank`, `dim[0]` and `dim.tiled` are of the thread grid, `n` is an integer or bool parameter, `m.nv` a struct's
field, and `a.shape[0]`, `a.strides[0]` (bytes), `a.address` (modulo 16) and `a.requires_grad` are of an array. A
missing key is unknown.
"""

import functools
import operator
import re
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

from smemcheck.analysis.domain import aliases
from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.internals import warp_types
from smemcheck.backends.warp.adapter.releases import DEFAULT_BLOCK_DIM

Reader = Callable[..., Any]
# What reading an argument raises when it is None, of the wrong type, or another library's array.
UNREADABLE = (AttributeError, LookupError, TypeError, ValueError)
_AXIS_KEYS = {f"dim[{axis}]": axis for axis in range(4)}
_AXIS_OF_ARRAY = re.compile(r"\{0\}\.(?P<field>shape|strides)\[(?P<index>\d)\]")
_SCALAR = "getattr({0}, 'value', {0})"


class Grid(NamedTuple):
    """These are the threads of a launch as CUDA would get them. None is unknown."""

    dim: tuple[int, ...] | None = None
    tiled: bool | None = None
    is_replaced: bool = False  # on the CPU its last extent is 1, as its block_dim is

    @classmethod
    def of(cls, dim: tuple[int, ...] | None, block_dim: int, *, is_replaced: bool = False) -> "Grid":
        """A launch is tiled if its last extent is its block_dim. On the CPU, Warp may have replaced that with 1."""
        if not dim:
            return cls()
        if is_replaced:
            dim = (*dim[:-1], block_dim)
        return cls(dim, len(dim) > 1 and dim[-1] == block_dim, is_replaced)

    def layout(self) -> dict[str, int]:
        """Return the values that say nothing of its size."""
        return {key: value for key, value in self.values().items() if key not in _AXIS_KEYS}

    def values(self) -> dict[str, int]:
        found = {} if self.tiled is None else {"dim.tiled": int(self.tiled)}
        if self.is_replaced:
            found["dim.follows_block"] = 1
        if self.dim is not None:
            found["dim.rank"] = len(self.dim)
            found.update(zip(_AXIS_KEYS, self.dim, strict=False))
        return found


def effective_block_dim(block_dim: Any) -> int:
    return int(block_dim) if block_dim and block_dim > 0 else DEFAULT_BLOCK_DIM


def extents_of(dim: Any) -> tuple[int, ...] | None:
    """Return None for what is no launch's `dim`."""
    try:
        return tuple(map(operator.index, dim if isinstance(dim, Iterable) else [dim]))
    except TypeError:
        return None


class _Source(NamedTuple):
    position: int  # of the argument
    pattern: str  # an expression of it, which reads Warp's objects and their packed C forms alike
    c_type: Any = None  # of a scalar, whose value wraps as it is packed


class LaunchValues(Mapping[str, int]):
    """It reads an argument only when that is asked for. `dict(values)` is a copy that keeps no array alive."""

    def __init__(self, kernel: Any, grid: Grid, arguments: Sequence[Any]) -> None:
        self._kernel, self._grid, self._arguments = kernel, grid, arguments

    def __getitem__(self, key: str) -> int:
        if _is_of_grid(key):
            return self._grid.values()[key]
        if key == aliases.ALIASES:
            return aliases.encoded({at: each for at, each in enumerate(map(_identity, self._arguments)) if each})
        source = _sources_of(self._kernel)[key]
        try:
            value = int(_reader("argument", source.pattern.format("argument"))(self._arguments[source.position]))
        except UNREADABLE:
            raise KeyError(key) from None
        return int(source.c_type(value).value) if source.c_type else value

    def __iter__(self) -> Iterator[str]:
        return (key for key in (*self._grid.values(), *_sources_of(self._kernel), aliases.ALIASES) if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _identity(argument: Any) -> object:
    """Return what two arguments share only if they are one array, or None for what is no array with elements."""
    if not isinstance(argument, warp_types.array | warp_types.array_t):
        return None
    address = argument.ptr if isinstance(argument, warp_types.array) else argument.data
    return (address, argument.ndim, tuple(argument.shape), tuple(argument.strides)) if address else None


def given_gradients(kernel: Any, adjoints: Sequence[Any]) -> dict[str, int]:
    """An adjoint launch may be handed the gradient of an array that has none of its own."""
    given = {at for at, each in enumerate(adjoints) if each is not None}
    sources = _sources_of(kernel).items()
    return {key: 1 for key, source in sources if key.endswith(".requires_grad") and source.position in given}


def call_reader(kernel: Any, keys: Sequence[str], call: Mapping[str, Any]) -> Reader:
    """Return a function of `wp.launch`'s (dim, inputs, outputs), whose result changes with each key's value.

    It runs on every launch, so it is compiled to read nothing else, and only from calls of the same form as `call`.
    It always tells a tiled launch from a plain one.
    """
    terms = _grid_terms(keys, call["dim"], effective_block_dim(call["block_dim"]))
    for source in _sources_for(kernel, keys):
        name, index = "inputs", source.position
        if index >= len(call["inputs"]):
            name, index = "outputs", index - len(call["inputs"])
            terms.append("len(inputs)")
        is_bare = source.c_type is not None and type(call[name][index]) in (int, bool)
        terms.append(("{0}" if is_bare else source.pattern).format(f"{name}[{index}]"))
    if aliases.ALIASES in keys:
        names = [
            f"{name}[{at}]" for name in ("inputs", "outputs") for at, each in enumerate(call[name]) if _identity(each)
        ]
        terms += ["len(inputs)", f"len({{{', '.join(f'id({name})' for name in names)}}})"]
    return _reader("dim, inputs, outputs", ", ".join(dict.fromkeys(terms)))


def params_reader(kernel: Any, keys: Sequence[str], params: Sequence[Any]) -> Reader | None:
    """Do as `call_reader` does, but for a recorded command's `params`, of which the first is the grid.

    ctypes makes a new object for each read of an array's `shape`, so those of the present parameters are kept.
    """
    terms = []
    kept: dict[str, Any] = {}
    for number, source in enumerate(_sources_for(kernel, keys)):
        param, name = params[1 + source.position], f"params[{1 + source.position}]"
        term = source.pattern.format(name)
        if axis := _AXIS_OF_ARRAY.fullmatch(source.pattern):
            kept |= {f"array{number}": param, f"axes{number}": getattr(param, axis["field"])}
            term = f"axes{number}[{axis['index']}] if {name} is array{number} else {term}"
        elif source.pattern == _SCALAR:
            term = f"{name}.value"
        terms.append(term)
    if not terms:
        return None
    reader = _reader("params", ", ".join(terms))
    # Its own copy of the code, which Python tunes to one set of globals.
    return types.FunctionType(reader.__code__.replace(), {**reader.__globals__, **kept})


def _is_of_grid(key: str) -> bool:
    return key in _AXIS_KEYS or key in ("dim.rank", "dim.tiled", "dim.follows_block")


def _grid_terms(keys: Sequence[str], dim: Any, block_dim: int) -> list[str]:
    if not any(map(_is_of_grid, keys)):
        return [f"len(dim) > 1 and dim[-1] == {block_dim}" if isinstance(dim, Sized) else "dim.__class__"]
    if not isinstance(dim, Sized):
        return ["dim"]
    axes = [axis for key, axis in _AXIS_KEYS.items() if key in keys and axis < len(dim) - 1]
    # The last extent also decides `dim.tiled`.
    return ["len(dim)", *(f"dim[{axis}]" for axis in axes), "dim[-1]"]


def _sources_for(kernel: Any, keys: Sequence[str]) -> list[_Source]:
    return [_sources_of(kernel)[key] for key in keys if key in _sources_of(kernel)]


@functools.lru_cache(4096)
def _reader(parameters: str, expression: str) -> Reader:
    reader: Reader = eval(f"lambda {parameters}: ({expression})", {"array_t": warp_types.array_t})
    return reader


_sources: weakref.WeakKeyDictionary[Any, dict[str, _Source]] = weakref.WeakKeyDictionary()


def _sources_of(kernel: Any) -> dict[str, _Source]:
    if kernel not in _sources:
        found: dict[str, _Source] = {}
        for position, parameter in enumerate(kernel.adj.args):
            found |= _sources_in(parameter.label, parameter.type, position, "{0}")
        _sources[kernel] = found
    return _sources[kernel]


def _sources_in(name: str, kind: Any, position: int, pattern: str) -> dict[str, _Source]:
    found: dict[str, _Source] = {}
    if isinstance(kind, internals.codegen.Struct):
        for field, variable in kind.vars.items():
            found |= _sources_in(f"{name}.{field}", variable.type, position, f"{pattern}.{field}")
    elif warp_types.is_array(kind):
        for axis in range(kind.ndim):
            found[f"{name}.shape[{axis}]"] = _Source(position, f"{pattern}.shape[{axis}]")
        if _is_strided(kind):
            for axis in range(kind.ndim):
                found[f"{name}.strides[{axis}]"] = _Source(position, f"{pattern}.strides[{axis}]")
            pointer = f"{pattern}.data if {pattern}.__class__ is array_t else {pattern}.ptr or 0"
            found[f"{name}.address"] = _Source(position, f"({pointer}) & 15")
            gradient = f"{pattern}.grad if {pattern}.__class__ is array_t else {pattern}.requires_grad"
            found[f"{name}.requires_grad"] = _Source(position, f"bool({gradient})")
    elif isinstance(kind, type):
        scalar: Any = {int: warp_types.int32, bool: warp_types.bool}.get(kind, kind)
        if scalar in (*warp_types.int_types, warp_types.bool):
            found[name] = _Source(position, _SCALAR.format(pattern), scalar._type_)
    return found


def _is_strided(kind: Any) -> bool:
    """Tell whether it has strides, which an indexed or a Fabric array has not."""
    concrete = getattr(warp_types, "concrete_array_type", type)(kind)
    return issubclass(concrete, warp_types.array)
