"""Tracing one kernel: first for all its threads at once, then for single threads that are sure to exist."""

import math
from functools import lru_cache
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.body import Block, Instruction
from smemcheck.backends.cuda.ptx.flow import Flow
from smemcheck.backends.cuda.ptx.module import Function
from smemcheck.backends.cuda.ptx.program import Program
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.memory import Memory
from smemcheck.backends.cuda.trace.run import Access, MapUse, Run
from smemcheck.backends.cuda.trace.state import State
from smemcheck.backends.cuda.trace.values import PER_THREAD, Pointer, Region, Site, Value
from smemcheck.backends.cuda.trace.walk import Walk

_LARGE_FILE = 4_000_000
_LEAST_STEPS = 200


class Trace(NamedTuple):
    furthest: Access | None
    furthest_in_doubt: Access | None
    misplaced: list[MapUse]
    untraced: list[tuple[Site, str]]


class Tracer:
    """Traces the kernels of one file, which share the steps for work that only raises a lower bound."""

    def __init__(self, program: Program, deadline: float | None) -> None:
        self._program, self._deadline = program, deadline
        # Kernels whose launch bytes are given have more to share, since a finding depends on them.
        is_large = sum(len(function.text) for function in program.module.functions.values()) > _LARGE_FILE
        self._spare = {False: 0, True: 100_000} if is_large else {False: 150_000, True: 1_000_000}

    def trace(self, kernel: Function, measures: bool, requested: int | None) -> Trace:
        is_given = requested is not None

        def run_as(thread: tuple[int, ...] | None) -> Run:
            special = _special_registers(kernel.block_shape, thread) | {"%dynamic_smem_size": requested}
            allowed = max(_LEAST_STEPS, self._spare[is_given] // 4)
            run = Run(self._program, special, thread is not None, measures, allowed, self._deadline)
            frame = Frame(run, self._program.flow(kernel), State({}, Memory()), None, None)
            for index, each in enumerate(kernel.parameters):
                frame.fixed[each.name] = Pointer(Region("param", each.name, each.align, parameter=index), 0)
            Walk(frame).finish(math.inf if measures else _last_tensor_use(self._program, frame.flow))
            self._spare[is_given] -= run.steps if thread else allowed - run.spare_steps
            return run

        runs = [every := run_as(None)]
        if measures and every.left_open and every.steps < self._spare[is_given]:
            runs.append(run_as((0, 0, 0)))
            if kernel.block_shape:
                runs.append(run_as(tuple(extent - 1 for extent in _in_three(kernel.block_shape))))
        return Trace(
            _furthest([run.furthest for run in runs]),
            _furthest([run.furthest_in_doubt for run in runs]),
            list(every.misplaced.values()),
            list(every.untraced.values()),
        )


def _last_tensor_use(program: Program, flow: Flow) -> int:
    """The position after which the kernel can no longer use a descriptor."""
    for block in reversed(flow.order):
        if isinstance(block, Block) and any(_may_use_map(program, each) for each in block.instructions):
            position, loop = flow.position[block], flow.loop_of[block]
            while loop:
                position, loop = loop.last, loop.outer
            return position
    return -1


def _may_use_map(program: Program, instruction: Instruction) -> bool:
    if instruction.op.name != "call":
        return instruction.op.reads_tensor_map
    name = next((operand for operand in instruction.operands if not operand.startswith("(")), "")
    if name not in program.module.functions:
        return True
    reach = program.reach(program.module.functions[name])
    return reach.reads_tensor_maps or reach.has_indirect_calls or bool(reach.unseen)


def _furthest(accesses: list[Access | None]) -> Access | None:
    return max(filter(None, accesses), key=lambda access: access.end, default=None)


def _in_three(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1, 1)[:3]


@lru_cache(maxsize=64)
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
