"""This module holds factory arguments as they are typed: `n=1..256`, `dtype=float32,float64`, `shape=(8,8),(16,16)`."""

import ast
import re
from collections.abc import Sequence
from typing import Any

from smemcheck.config import grid
from smemcheck.support.errors import UsageError


def points_from(assignments: Sequence[str]) -> tuple[dict[str, Any], ...]:
    axes: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        if not name.isidentifier() or not text:
            raise UsageError(f"`{assignment}` is not NAME=VALUES, as in n=1..256 or dtype=float32,float64")
        if name in axes:
            raise UsageError(f"`{name}` is given twice")
        parts = [grid.values_of(_value(part)) for part in _split(text)]
        grid.refuse_if_large(sum(map(len, parts)))
        axes[name] = list({repr(value): value for part in parts for value in part}.values())
    return grid.points_of(axes)


def _split(text: str) -> list[str]:
    """Split the text at the commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for piece in re.findall(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|.""", text):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts if part.strip()]


def _value(text: str) -> Any:
    try:
        value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        if ".." in text and isinstance(grid.values_of(text), list):
            message = f"`{text}` is not a range; write FIRST..LAST or FIRST..LAST:STEP, in whole numbers"
            raise UsageError(message) from None
        return text
    if isinstance(value, int) and abs(value) >= 1 << 63:
        raise UsageError(f"`{text}` is too large")
    return value if isinstance(value, int | float | str | tuple) else text
