"""This module holds the configuration that repeats what a dry run saw."""

import math
import os
from collections.abc import Sequence
from typing import Any

from smemcheck.model.kernel import Kernel
from smemcheck.support.modules import location_of

Arguments = dict[str, Any]


def suggested_configuration(kernels: Sequence[Kernel], root: str = "") -> str | None:
    """Return the `factories` entries that repeat the factory calls of a dry run, for the pyproject.toml in `root`."""
    calls: dict[tuple[str, int], dict[str, Arguments]] = {}
    for kernel in kernels:
        was_launched = kernel.block_dim_origin == "launch" and not kernel.probed
        if kernel.factory and kernel.block_dim and was_launched and kernel.takes_memory:
            call = f"{location_of(kernel.span.file, root or os.getcwd())}:{kernel.factory.rpartition(':')[2]}"
            calls.setdefault((call, kernel.block_dim), {})[repr(kernel.arguments)] = kernel.arguments
    if not calls:
        return None
    import tomlkit

    entries = []
    for (call, block_dim), points in sorted(calls.items()):
        for grid in _grids(list(points.values())):
            entry: dict[str, Any] = {"call": call}
            if grid:
                entry["arguments"] = tomlkit.inline_table()
                entry["arguments"].update(_spelled(grid))
            entries.append({**entry, "block-dim": [block_dim]})
    return tomlkit.dumps({"tool": {"smemcheck": {"factories": entries}}}).strip()


def _grids(points: list[Arguments]) -> list[dict[str, list[Any]]]:
    """Return one grid if the calls fill it, else one for each call, so that no call is made up."""
    grid = {name: list({repr(point.get(name)): point.get(name) for point in points}.values()) for name in points[0]}
    if math.prod(map(len, grid.values())) == len(points):
        return [grid]
    return [{name: [value] for name, value in point.items()} for point in points]


def _spelled(value: Any) -> Any:
    """TOML has no None."""
    if isinstance(value, dict):
        return {name: _spelled(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_spelled(each) for each in value]
    return "None" if value is None else value
