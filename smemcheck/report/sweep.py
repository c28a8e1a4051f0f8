"""This module renders a sweep's verdicts, as runs of neighbouring values."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from smemcheck.report.kernel_text import gpu_names
from smemcheck.report.prose import WIDTH, clipped
from smemcheck.report.tables import table


class Point(NamedTuple):
    arguments: dict[str, Any]
    verdicts: dict[str, str]  # by GPU: "fits", "may fit", an error's rule, or "unchecked"
    cause: str = ""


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
    alike: dict[tuple[tuple[str, ...], ...], list[str]] = {}
    for gpu, rows in by_gpu.items():
        alike.setdefault(tuple(rows), []).append(gpu)
    rows_shown = []
    for (first, *rest), gpus in alike.items():
        rows_shown += [(gpu_names(gpus), *first), *(("", *row) for row in rest)]
    text = table(("GPU", "arguments", "verdict"), rows_shown)
    if any(each.verdict == "may fit" for each in ranges):
        text += "\n\nmay fit: the verdict depends on static bytes, which `--compile auto` measures"
    return text
