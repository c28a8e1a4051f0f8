"""This module changes the places in any of the model's facts, so that stored ones can follow their lines."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from smemcheck.model.source import Span

_LEAVES = frozenset([int, bool, float, bytes, type(None)])


class Lost(Exception):
    """Nobody can say where a place is now."""


def relocated(value: Any, move: Callable[[Span], Span], reword: Callable[[str], str] = str) -> Any:
    """Return it with each span moved. `reword` is given each other text, since a message may name a line."""
    kind = type(value)
    if kind in _LEAVES:
        return value
    if kind is Span:
        return move(value)
    if kind is str:
        return reword(value)
    if isinstance(value, Struct):
        fields = zip(value.__struct_fields__, astuple(value), strict=True)
        return replace(value, **{name: relocated(each, move, reword) for name, each in fields if each})
    if isinstance(value, dict):
        return {key: relocated(each, move, reword) for key, each in value.items()}
    if isinstance(value, list | tuple | frozenset):
        return getattr(value, "_make", kind)([relocated(each, move, reword) for each in value])
    return value
