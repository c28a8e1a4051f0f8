"""This module renders a sweep's verdicts, as runs of neighbouring values."""

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from smemcheck.report.kernel_text import gpu_names
from smemcheck.report.prose import WIDTH, clipped
from smemcheck.report.tables import table

_FITTING = ("fits", "may fit")


class Footprint(Struct):
    """This is what the largest pass of a factory's kernels takes."""

    bytes: int
    blocks_per_sm: int
    is_certain: bool  # else it takes at least those bytes, and has at most those blocks


class Largest(Struct):
    """These are arguments that fit, where no larger ones were seen to."""

    gpu: str
    arguments: dict[str, Any]
    bytes: int
    blocks_per_sm: int
    is_certain: bool


class Point(NamedTuple):
    arguments: dict[str, Any]
    verdicts: dict[str, str]  # by GPU: "fits", "may fit", an error's rule, or "unchecked"
    cause: str = ""
    footprints: Mapping[str, Footprint] = {}  # by GPU


class Range(Struct):
    gpu: str
    fixed: dict[str, Any]
    argument: str | None
    first: Any
    last: Any
    verdict: str
    cause: str


def ranges_of(points: Sequence[Point]) -> list[Range]:
    """Runs go along the argument with the most values. Every value was tried, so there can be any number of them."""
    names = list(points[0].arguments)
    axis = max(names, key=lambda name: len({repr(point.arguments[name]) for point in points}), default=None)
    groups: dict[str, list[Point]] = {}
    for point in points:
        groups.setdefault(repr([value for name, value in point.arguments.items() if name != axis]), []).append(point)
    found = []
    for gpu, group in itertools.product(points[0].verdicts, groups.values()):
        fixed = {name: value for name, value in group[0].arguments.items() if name != axis}
        is_numeric = all(type(point.arguments.get(axis or "")) is int for point in group)
        keyed = [((point.verdicts[gpu], 0 if is_numeric else at), point) for at, point in enumerate(group)]
        for (verdict, _), members in itertools.groupby(keyed, key=lambda pair: pair[0]):
            run = [point for _, point in members]
            first, last = (point.arguments.get(axis or "") for point in (run[0], run[-1]))
            found.append(Range(gpu, fixed, axis, first, last, verdict, run[0].cause if verdict == "unchecked" else ""))
    return found


def largest_of(points: Sequence[Point]) -> list[Largest]:
    """Whole numbers are compared where all other arguments are the same. The most blocks per SM come first."""
    found = []
    for gpu in points[0].verdicts:
        groups: dict[str, list[Point]] = {}
        for point in sorted(points, key=_sizes, reverse=True):
            if point.verdicts[gpu] in _FITTING and gpu in point.footprints:
                kept = groups.setdefault(repr([each for each in point.arguments.values() if type(each) is not int]), [])
                if not any(all(map(operator.ge, _sizes(each), _sizes(point))) for each in kept):
                    kept.append(point)
        fitting = [
            Largest(gpu, each.arguments, *astuple(each.footprints[gpu])) for kept in groups.values() for each in kept
        ]
        found += sorted(fitting, key=lambda each: (-each.blocks_per_sm, -each.bytes))
    return found


def _sizes(point: Point) -> list[int]:
    return [each for each in point.arguments.values() if type(each) is int]


def largest_text(largest: Sequence[Largest]) -> str:
    by_gpu: dict[str, list[tuple[object, ...]]] = {}
    for each in largest:
        arguments = " ".join(f"{name}={value}" for name, value in each.arguments.items()) or "-"
        blocks = each.blocks_per_sm if each.is_certain or each.blocks_per_sm == 1 else f"at most {each.blocks_per_sm}"
        by_gpu.setdefault(each.gpu, []).append((arguments, each.bytes, blocks))
    return table(("GPU", "largest that fit", "bytes", "blocks per SM"), _with_gpus(by_gpu))


def _with_gpus(by_gpu: Mapping[str, Sequence[tuple[object, ...]]]) -> list[tuple[object, ...]]:
    """GPUs with the same rows share them."""
    alike: dict[tuple[tuple[object, ...], ...], list[str]] = {}
    for gpu, rows in by_gpu.items():
        alike.setdefault(tuple(rows), []).append(gpu)
    return [("" if at else gpu_names(gpus), *row) for rows, gpus in alike.items() for at, row in enumerate(rows)]


def sweep_text(ranges: Sequence[Range]) -> str:
    by_gpu: dict[str, list[tuple[str, ...]]] = {}
    for each in ranges:
        values = f"{each.first}" if each.first == each.last else f"{each.first}..{each.last}"
        fixed = " ".join(f"{name}={value}" for name, value in each.fixed.items())
        verdict = each.verdict if each.verdict in ("fits", "may fit", "unchecked") else f"fails: {each.verdict}"
        arguments = f"{fixed} {each.argument}={values}".strip() if each.argument else "-"
        if each.cause:
            verdict += f": {clipped(each.cause, WIDTH)}"
        by_gpu.setdefault(each.gpu, []).append((arguments, verdict))
    text = table(("GPU", "arguments", "verdict"), _with_gpus(by_gpu))
    if any(each.verdict == "may fit" for each in ranges):
        text += "\n\nmay fit: the verdict depends on static bytes, which `--compile auto` measures"
    return text
