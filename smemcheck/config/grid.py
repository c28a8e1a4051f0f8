"""This module holds grids of factory arguments."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from smemcheck.support.errors import UsageError

LARGEST_GRID = 10_000


def values_of(spelled: Any) -> Sequence[Any]:
    """Read a list as it is, `1..256` or `16..256:16` as an inclusive range, and anything else as one value."""
    if isinstance(spelled, list | range):
        return spelled
    found = (
        re.fullmatch(r"(-?\d{1,18})\.\.(-?\d{1,18})(?:(?::|\.\.)(\d{1,18}))?", spelled)
        if isinstance(spelled, str)
        else None
    )
    if found is None:
        return [spelled]
    if found[3] and not int(found[3]):
        raise UsageError(f"the range `{spelled}` has a step of 0")
    return range(int(found[1]), int(found[2]) + 1, int(found[3] or 1))


def refuse_if_large(size: int) -> None:
    if size > LARGEST_GRID:
        raise UsageError(
            f"the grid has {size:,} points, and the limit is {LARGEST_GRID:,}; narrow a range or give it a step"
        )


def points_of(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    axes = {name: values_of(spelled) for name, spelled in arguments.items()}
    for name, values in axes.items():
        if not values:
            raise UsageError(f"the argument `{name}` has no values")
    refuse_if_large(math.prod(map(len, axes.values())))
    return tuple(dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values()))
