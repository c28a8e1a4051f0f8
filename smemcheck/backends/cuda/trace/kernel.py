"""Tracing one kernel: first for all its threads at once, then for single threads that are sure to exist."""

import math
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.module import Function
from smemcheck.backends.cuda.ptx.program import Program
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.memory import Memory
from smemcheck.backends.cuda.trace.run import Access, MapUse, Run
from smemcheck.backends.cuda.trace.state import State
from smemcheck.backends.cuda.trace.values import PER_THREAD, Pointer, Region, Site, Value
from smemcheck.backends.cuda.trace.walk import Walk

# Steps that a file's kernels share for work that only raises the lower bound, so that a large file stays fast.
_SPARE_STEPS = 300_000


class Trace(NamedTuple):
    furthest: Access | None
    furthest_in_doubt: Access | None
    misplaced: list[MapUse]
    untraced: list[tuple[Site, str]]


def trace(program: Program, kernel: Function, measures: bool, requested: int | None, deadline: float | None) -> Trace:
    spare = _SPARE_STEPS // (1 if requested is not None else len(program.module.kernels))

    def run_as(thread: tuple[int, ...] | None) -> Run:
        special = _special_registers(kernel.block_shape, thread) | {"%dynamic_smem_size": requested}
        run = Run(program, special, thread is not None, measures, spare // 2, deadline)
        frame = Frame(run, program.flow(kernel), State({}, Memory()), None, None)
        for index, parameter in enumerate(kernel.parameters):
            frame.fixed[parameter.name] = Pointer(Region("param", parameter.name, parameter.align, parameter=index), 0)
        Walk(frame).finish()
        return run

    runs = [every := run_as(None)]
    if measures and every.left_open and (requested is not None or every.steps < spare):
        runs.append(run_as((0, 0, 0)))
        if kernel.block_shape:
            runs.append(run_as(tuple(extent - 1 for extent in _in_three(kernel.block_shape))))
    return Trace(
        _furthest([run.furthest for run in runs]),
        _furthest([run.furthest_in_doubt for run in runs]),
        list(every.misplaced.values()),
        list(every.untraced.values()),
    )


def _furthest(accesses: list[Access | None]) -> Access | None:
    return max(filter(None, accesses), key=lambda access: access.end, default=None)


def _in_three(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1, 1)[:3]


def _special_registers(block_shape: tuple[int, ...], thread: tuple[int, ...] | None) -> dict[str, Value]:
    """For one thread of the first block, or for any thread of any block."""
    first: Value = 0 if thread else PER_THREAD
    special: dict[str, Value] = {"%cluster_ctarank": first, "%laneid": first}
    for index, axis in enumerate("xyz"):
        special |= dict.fromkeys((f"%ctaid.{axis}", f"%clusterid.{axis}", f"%cluster_ctaid.{axis}"), first)
        special[f"%tid.{axis}"] = thread[index] if thread else PER_THREAD
        special[f"%ntid.{axis}"] = _in_three(block_shape)[index] if block_shape else None
    if thread and any(thread):
        special["%laneid"] = (math.prod(block_shape) - 1) % 32
    return special
