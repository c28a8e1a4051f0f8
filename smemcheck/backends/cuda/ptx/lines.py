"""This module leads from an instruction to the source lines that it was inlined through."""

import re
from functools import lru_cache
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.body import Body
from smemcheck.backends.cuda.ptx.module import Function

_POSITION = r"(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})"
_LOC = re.compile(rf"{_POSITION}(?:.*?inlined_at\s+{_POSITION})?")
_DEEPEST = 200
_FIRST_LOC = re.compile(rf"\.loc\s+{_POSITION}")


class Position(NamedTuple):
    file: int
    line: int
    column: int  # 0 in a function's prologue


@lru_cache(maxsize=256)
def defined_at(function: Function) -> Position | None:
    positions = (Position(*map(int, match.groups())) for match in _FIRST_LOC.finditer(function.text))
    return next((position for position in positions if position.line), None)


@lru_cache(maxsize=16)
def inline_stacks(body: Body) -> list[tuple[Position, ...]]:
    """Return, by `Instruction.loc`, the positions from the innermost inlined function out to the body's own."""
    stacks: list[tuple[Position, ...]] = [()]
    latest: dict[Position, tuple[Position, ...]] = {}
    for text in body.locs:
        here, inlined_at = _positions(text)
        if here is None or not here.line:  # line 0 marks code that belongs to no line
            stacks.append(stacks[-1])
            continue
        outer = latest.get(inlined_at, (inlined_at,)) if inlined_at else ()
        latest[here] = (here, *outer[-_DEEPEST:])
        stacks.append(latest[here])
    return stacks


@lru_cache(maxsize=8192)
def _positions(loc: str) -> tuple[Position | None, Position | None]:
    numbers = [int(number) for number in match.groups() if number] if (match := _LOC.match(loc)) else []
    return Position(*numbers[:3]) if numbers else None, Position(*numbers[3:]) if numbers[3:] else None
