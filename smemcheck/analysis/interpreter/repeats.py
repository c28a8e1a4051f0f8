"""Cutting short a call that repeats an earlier one, so that helpers which each call the next twice take linear time.

A helper that gets no tile meets its caller's accesses only before its first barrier. From there on it does what it did
the last time, and all that matters is which of its own accesses were pending when it returned.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from msgspec.structs import replace as replace_fields

from smemcheck.analysis.checks.pending import Access
from smemcheck.analysis.checks.races import Emptied
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.values import AbstractValue, Bundle
from smemcheck.analysis.interpreter.run import Run
from smemcheck.model.source import Label

_FEWEST_STEPS = 50  # of a call that is worth remembering


def follow(run: Run, path: Path, arguments: list[AbstractValue], execute_body: Callable[[], object]) -> None:
    """For the call whose frame is the innermost, and whose result nothing needs."""
    frame, interval = run.frame, run.interval
    if interval.stops_when_emptied or not _is_self_contained(run, arguments):
        execute_body()
        return
    circumstances = (frame.top, frame.has_adjoint, frame.loop_sources, run.open_ended_loops)
    key = (frame.function, path, circumstances, *map(_identity, arguments))
    if key not in run.pending_after:
        steps, times_emptied = run.steps, interval.times_emptied
        execute_body()
        if interval.times_emptied > times_emptied and run.steps - steps >= _FEWEST_STEPS:
            run.pending_after[key] = _moved(interval.pending, len(frame.calls), ())
        return
    interval.stops_when_emptied = True
    try:
        execute_body()
    except Emptied:
        interval.restore(_moved(run.pending_after[key], 0, frame.calls))
    finally:
        interval.stops_when_emptied = False


def _is_self_contained(run: Run, arguments: list[AbstractValue]) -> bool:
    is_plain = run.frame.direction == "forward" and run.frame.function.native is None
    may_fill_a_tile = any(buffer.written is not None for buffer in run.empty_tiles)
    return is_plain and not may_fill_a_tile and all(isinstance(each, Number | Bundle) for each in arguments)


def _identity(held: AbstractValue) -> Hashable:
    if isinstance(held, Bundle):
        return (held.name, *map(_identity, (held.number, *held.indices)))
    assert isinstance(held, Number)
    return (
        held.sources,
        held.stride,
        *(lanes.key_of(lanes.bits_of(each)) for each in (held.value_hash, held.low, held.high)),
    )


def _moved(accesses: Iterable[Access], outer_calls: int, new_calls: tuple[Label, ...]) -> list[Access]:
    """Copies, each with `new_calls` in place of the outermost of the calls that lead to it."""
    return [
        replace(
            each,
            site=replace_fields(each.site, calls=each.site.calls[: len(each.site.calls) - outer_calls] + new_calls),
            conditions=dict(each.conditions),
        )
        for each in accesses
    ]
