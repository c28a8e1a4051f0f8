"""This module holds the extents that CUDA allows a launch, on every GPU."""

from collections.abc import Sequence
from typing import NamedTuple

GRID_LIMITS = (2**31 - 1, 65_535, 65_535)
BLOCK_LIMITS = (1024, 1024, 64)


class BadAxis(NamedTuple):
    name: str
    size: int
    limit: int


def bad_axis(extents: Sequence[int | None], limits: Sequence[int]) -> BadAxis | None:
    """Return the first axis that is empty or over its limit. None stands for an extent that is not known."""
    for name, size, limit in zip("xyz", extents, limits, strict=False):
        if size is not None and not 0 < size <= limit:
            return BadAxis(name, size, limit)
    return None
