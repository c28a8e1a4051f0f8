"""This module names a model's faults without their figures, so that kernels of other sizes can be compared with it."""

import itertools
from collections.abc import Container
from typing import NamedTuple

from msgspec.structs import astuple, replace

from smemcheck.model.kernel import Direction, Kernel, Pass
from smemcheck.model.layouts import DanglingView, Overrun
from smemcheck.model.threads import Fact, OtherBlock, OutOfBounds, Race, ThreadFacts

OUT_OF_RANGE = "out of range"  # of a tile, whether its layout or an index shows that
OTHER_BLOCK = OtherBlock.__name__
_SHORTFALL = "shortfall"


class Fault(NamedTuple):
    kind: str
    direction: Direction
    line: str = ""  # as `file:number`


def fault_of(fact: Fact | Overrun | DanglingView, direction: Direction) -> Fault:
    if isinstance(fact, Overrun | DanglingView):
        span = fact.span
    elif isinstance(fact, Race):
        span = (fact.second if fact.second.writes else fact.first).site.span
    else:
        span = fact.site.span
    is_of_range = isinstance(fact, Overrun) or (isinstance(fact, OutOfBounds) and fact.kind != "array")
    return Fault(OUT_OF_RANGE if is_of_range else type(fact).__name__, direction, str(span))


def faults_in(model: Kernel) -> set[Fault]:
    found = set()
    for direction, usage in model.passes():
        overruns = [each for each in usage.overruns if each.high > each.allocated or each.low < 0]
        found |= {fault_of(each, direction) for each in (*_thread_facts(usage), *overruns, *usage.dangling)}
        if usage.requested is not None and usage.dynamic > usage.requested:
            found.add(Fault(_SHORTFALL, direction))
    return found


def with_only(model: Kernel, faults: Container[Fault]) -> Kernel:
    """Drop the facts of every other fault, since a guess may have caused it."""
    passes = {
        direction: replace(
            usage,
            threads=ThreadFacts.of([each for each in _thread_facts(usage) if fault_of(each, direction) in faults]),
            overruns=tuple(each for each in usage.overruns if fault_of(each, direction) in faults),
            dangling=tuple(each for each in usage.dangling if fault_of(each, direction) in faults),
        )
        for direction, usage in model.passes()
    }
    short = tuple(direction for direction in passes if Fault(_SHORTFALL, direction) in faults)
    return replace(model, forward=passes["forward"], backward=passes.get("backward"), short_at_every_size=short)


def _thread_facts(usage: Pass) -> list[Fact]:
    return list(itertools.chain(*astuple(usage.threads)))
