"""This module guesses a factory's arguments, from one of its calls, its defaults and its annotations."""

import collections.abc
import dataclasses
import enum
import inspect
import re
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from smemcheck.backends.warp.adapter.inspection import guessed_types
from smemcheck.backends.warp.discovery.importing.loading import look_up
from smemcheck.backends.warp.discovery.work import Argument, FactoryCall
from smemcheck.support.annotations import signature_of

_SWITCH = re.compile(r"_*(use|is|has|with|enable|include|skip|do)_")
THREADS = re.compile(r"block_?dim|(^|_)threads($|_per_block)", re.IGNORECASE)
_DTYPE = re.compile(r"dtype|scalar|precision|(^|_)type$")
_DEEPEST_FIELD = 4
_USUAL_SCALAR = "float32"
_SEQUENCES = (tuple, list, collections.abc.Sequence, collections.abc.Iterable)


class Sizing(NamedTuple):
    """This says how to guess whatever has too many values to try them all."""

    size: int
    block_dim: int
    scalar: str = _USUAL_SCALAR
    hinted: bool = False  # a value that the source suggests goes before `size`
    apart: tuple[str, int] | None = None  # one parameter with a size of its own
    given: tuple[tuple[str, int], ...] = ()  # parameters whose values a call has been seen to allow


class Variant(NamedTuple):
    """This says how to pick among the values of bools, enums and literals."""

    call: FactoryCall | None
    offset: int = 0
    alternate: bool = False  # neighbouring parameters get different picks
    flipped: str = ""  # one parameter that gets its next value


class Guess:
    """This is one set of values. It notes what it had to make up, by the dotted names of parameters and fields."""

    def __init__(self, variant: Variant, sizing: Sizing, calls: Sequence[FactoryCall] = ()) -> None:
        self._variant, self._sizing, self._calls = variant, sizing, calls
        self.sizes: dict[str, object] = {}
        self.choices: dict[str, object] = {}
        self.parameters: list[str] = []
        self.suggested: set[str] = set()  # the parameters whose usual value its call shows
        self.most_options = 1
        self.threads: int | None = None  # the value of a parameter that is named like a block_dim

    def arguments_for(self, function: Callable[..., Any]) -> dict[str, Any]:
        signature, call = signature_of(function), self._variant.call
        passed = _by_parameter(call, signature) if call else {}
        self.parameters, given, values = list(signature.parameters), dict(self._sizing.given), {}
        for name, parameter in signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            kind = _annotation(parameter)
            default = UNSET if parameter.default is parameter.empty else parameter.default
            value = _value_of(passed.get(name))
            if name in passed:
                is_certain = passed[name].certain and value is not UNSET
            else:
                value = default
                is_left_out = call.complete if call else not _options(kind, default)
                is_certain = default is not UNSET and is_left_out
            if name in passed and value is not UNSET:
                self.suggested.add(name)
            if name in given:
                value = self.sizes[name] = given[name]
            elif not is_certain:
                elsewhere = (_value_of(_by_parameter(each, signature).get(name)) for each in self._calls)
                hint = next((each for each in (value, default, *elsewhere) if each is not UNSET), UNSET)
                value = self._value(name, kind, hint)
            if THREADS.search(name) and type(value) is int and value > 0:
                self.threads = value
            values[name] = value
        return values

    @property
    def identity(self) -> str:
        """Return what is the same for two guesses that came to the same values."""
        return repr((self._variant.call, self.sizes, self.choices))

    @property
    def dtype(self) -> Any:
        return guessed_types.scalar(self._sizing.scalar)

    def scalar(self, path: str) -> Any:
        self.sizes[path] = self._sizing.scalar
        return self.dtype

    def _value(self, path: str, kind: Any, hint: Any) -> Any:
        name = path.rpartition(".")[2]
        if typing.get_origin(kind) in (typing.Union, types.UnionType):
            kind = next(each for each in typing.get_args(kind) if each is not type(None))
        if kind in (None, Any, object):
            kind = _implied(name, hint)
        if options := _options(kind, hint):
            return self._choice(path, options, hint)
        family = typing.get_origin(kind) or kind
        if family is int or guessed_types.is_integer(kind):
            return self._size(path, hint)
        if family is type:
            return hint if guessed_types.is_dtype(hint) and self._keeps(path, hint) else self.scalar(path)
        if family in _SEQUENCES:
            return self._sequence(path, kind, hint)
        if _is_record(kind) and path.count(".") < _DEEPEST_FIELD:
            return self._record(path, kind)
        if hint is not UNSET:
            return hint
        return {float: 0.5, str: "a"}.get(family)

    def _choice(self, path: str, options: Sequence[Any], hint: Any) -> Any:
        variant = self._variant
        start = options.index(hint) if hint in options else 0
        steps = variant.offset + (len(self.choices) if variant.alternate else 0) + int(path == variant.flipped)
        self.choices[path] = options[(start + steps) % len(options)]
        self.most_options = max(self.most_options, len(options))
        return self.choices[path]

    def _size(self, path: str, hint: Any) -> int:
        sizing = self._sizing
        size = sizing.size
        if THREADS.search(path.rpartition(".")[2]):
            size = sizing.block_dim
        elif sizing.apart and sizing.apart[0] == path:
            size = sizing.apart[1]
        elif sizing.hinted and type(hint) is int and hint > 0:
            size = hint
        self.sizes[path] = size
        return size

    def _keeps(self, path: str, hint: Any) -> bool:
        """A suggested dtype stays, but in the guess that tries another."""
        self.sizes[path] = hint
        return self._sizing.scalar == _USUAL_SCALAR

    def _sequence(self, path: str, kind: Any, hint: Any) -> tuple[Any, ...]:
        hints = list(hint) if isinstance(hint, tuple | list) else []
        kinds = list(typing.get_args(kind)) or [None]
        if Ellipsis in kinds or typing.get_origin(kind) is not tuple:
            kinds = kinds[:1] * (len(hints) or (2 if "shape" in path else 1))
        hints += [UNSET] * (len(kinds) - len(hints))
        return tuple(self._value(f"{path}.{at}", each, hints[at]) for at, each in enumerate(kinds))

    def _record(self, path: str, kind: Any) -> Any:
        values = {}
        for name, field in signature_of(kind).parameters.items():
            is_plain = isinstance(field.default, int | float | str | tuple | type | enum.Enum)
            default = field.default if is_plain and field.default is not field.empty else UNSET
            if default is not UNSET or field.default is field.empty:
                values[name] = self._value(f"{path}.{name}", _annotation(field), default)
        return kind(**values)


def _implied(name: str, hint: Any) -> Any:
    """Return the type of a parameter that has no annotation."""
    if guessed_types.is_dtype(hint):
        return type
    if hint is not UNSET and hint is not None:
        return type(hint)
    if _DTYPE.search(name):
        return type
    if _SWITCH.match(name):
        return bool
    if "func" in name:
        return None
    return tuple if "shape" in name else int


def _options(kind: Any, hint: Any) -> Sequence[Any]:
    """Return all its values, if there are few."""
    kind = kind or type(hint)
    if kind is bool:
        return (False, True)
    if typing.get_origin(kind) is typing.Literal:
        return typing.get_args(kind)
    return list(kind) if isinstance(kind, type) and issubclass(kind, enum.Enum) else ()


def _is_record(kind: Any) -> bool:
    is_named_tuple = isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")
    return is_named_tuple or dataclasses.is_dataclass(kind)


def _annotation(parameter: inspect.Parameter) -> Any:
    return None if parameter.annotation is parameter.empty else parameter.annotation


def _by_parameter(call: FactoryCall, signature: inspect.Signature) -> dict[str, Argument]:
    return dict(zip(signature.parameters, call.positional, strict=False)) | call.keywords


def _value_of(argument: Argument | None) -> Any:
    if argument is None:
        return UNSET
    found = look_up(argument.named) if argument.named else UNSET
    return argument.constant if found is UNSET else found
