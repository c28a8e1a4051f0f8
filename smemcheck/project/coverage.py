"""Which of the source's kernels were checked, and the configuration that would reach the rest."""

import functools
import json
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from smemcheck.core.model import Kernel
from smemcheck.project.index import Index
from smemcheck.project.summary import Definition

_real_path = functools.lru_cache(os.path.realpath)


class Defined(NamedTuple):
    """A kernel definition that can reach shared memory."""

    definition: Definition
    advice: str


def definitions_in(files: Iterable[str], index: Index) -> list[Defined]:
    return [
        Defined(definition, _advice(definition, index.module(file)[1]))
        for file in files
        for definition in index.summary(file).kernels
        if index.reaches_shared(file, definition)
    ]


def _advice(definition: Definition, module: str) -> str:
    script = '    [tool.smemcheck]\n    scripts = ["<a script that launches it>"]'
    if definition.factory:
        arguments = ", ".join(f"{name} = [<values>]" for name in definition.parameters)
        lines = ["[[tool.smemcheck.factories]]", f'call = "{module}:{definition.factory}"']
        lines += [f"arguments = {{ {arguments} }}"] * bool(arguments) + ["block-dim = [<values>]"]
        return "name its factory in pyproject.toml:\n" + "\n".join(f"    {line}" for line in lines)
    if definition.nested:
        return f"dry-run a program that makes it:\n{script}"
    return f"if it is generic, declare its types with `wp.overload`; or dry-run a program that launches it:\n{script}"


def place_of(file: str, line: int, name: str) -> tuple[str, int, str]:
    return _real_path(file), line, name


def suggested_configuration(kernels: Sequence[Kernel]) -> str | None:
    """The `factories` entries that repeat the factory calls of a dry run."""
    calls: dict[tuple[str, int], dict[str, dict[str, Any]]] = {}
    for kernel in kernels:
        if kernel.factory and kernel.block_dim and kernel.block_dim_origin == "launch" and kernel.takes_memory:
            calls.setdefault((kernel.factory, kernel.block_dim), {})[repr(kernel.arguments)] = kernel.arguments
    entries = []
    for (factory, block_dim), points in sorted(calls.items()):
        for grid in _grids(list(points.values())):
            arguments = ", ".join(f"{name} = {_toml(values)}" for name, values in grid.items())
            lines = ["[[tool.smemcheck.factories]]", f"call = {_toml(factory)}"]
            entries.append(
                "\n".join([*lines, *[f"arguments = {{ {arguments} }}"] * bool(grid), f"block-dim = [{block_dim}]"])
            )
    return "\n\n".join(entries) or None


def _grids(points: list[dict[str, Any]]) -> list[dict[str, list[Any]]]:
    """One grid if the calls fill it, else one for each call, so that no call is made up."""
    grid = {name: list({repr(point.get(name)): point.get(name) for point in points}.values()) for name in points[0]}
    if math.prod(map(len, grid.values())) == len(points):
        return [grid]
    return [{name: [value] for name, value in point.items()} for point in points]


def _toml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps("None" if value is None else value, ensure_ascii=False)
