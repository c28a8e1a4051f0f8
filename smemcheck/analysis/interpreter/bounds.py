"""Whether an index, a view or a window stays inside its tile or array, on each axis."""

from typing import Literal, NamedTuple

import numpy

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import DATA, OPAQUE, why_unknown
from smemcheck.analysis.interpreter.run import Run
from smemcheck.ir.program import Operation
from smemcheck.model.source import Span
from smemcheck.model.threads import OutOfBounds

OUTSIDE = "it leaves its tile"


class Subject(NamedTuple):
    kind: Literal["index", "view", "window", "array"]
    name: str
    rank: int
    made_at: Span | None = None


class Axis(NamedTuple):
    number: int
    start: Number
    extent: int
    length: Number | None  # None where going past the end does no harm


def check_axes(run: Run, operation: Operation, path: Path, subject: Subject, axes: list[Axis]) -> str:
    """Why it is not proved to stay inside, or nothing."""
    doubts = [_check(run, operation, path, subject, axis) for axis in axes]
    return OUTSIDE if OUTSIDE in doubts else next(filter(None, doubts), "")


def _check(run: Run, operation: Operation, path: Path, subject: Subject, axis: Axis) -> str:
    start, length = axis.start, axis.length
    site = run.site(operation)
    key = ("window", site.span.file, site.span.line, subject.kind == "array")
    is_inside, is_outside = start.low >= 0, start.high < 0
    sources = start.sources
    if length is not None:
        is_inside = is_inside & (start.high + axis.extent <= length.low)
        is_outside = is_outside | (start.low + axis.extent > length.high)
        sources |= length.sources
    if lanes.everywhere(is_inside, path.may):
        run.record.note_window((*key, (site.span, axis.number)), run.frame.direction, None)
        return ""
    if not start.sources & DATA and (start.is_exact or not start.sources & OPAQUE or run.launch.block is None):
        run.record.want(sources)
        run.record.want_all(path.unknowns)
    selecting = path.selecting(sources)
    run.record.leave_open(site.span, sources, selecting)
    witnesses = path.may & is_outside
    if not witnesses.any():
        run.record.note_window((*key, (site.span, axis.number)), run.frame.direction, None)
        return why_unknown(sources | (selecting[0].sources if selecting else 0))
    thread = int(numpy.argmax(witnesses))
    low, high = lanes.at(start.low, thread), lanes.at(start.high, thread)
    window = OutOfBounds(
        site=site,
        basis="witness",
        kind=subject.kind,
        subject=subject.name,
        axis=axis.number,
        rank=subject.rank,
        start=int(high if high < 0 else low),
        extent=axis.extent,
        length=None if length is None or length.constant is None else int(length.constant),
        witness=run.witness(None if start.is_uniform(path.may) else thread),
        made_at=subject.made_at,
    )
    if not selecting:
        run.note(key, window)
        return OUTSIDE
    is_always = lanes.everywhere(is_outside, path.may)
    run.record.note_window((*key, (site.span, axis.number)), run.frame.direction, window if is_always else None)
    return why_unknown(selecting[0].sources)
