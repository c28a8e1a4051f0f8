"""This module traces one kernel: a whole block where its shape is known, else any thread, and then the first."""

import math
from typing import NamedTuple

import numpy as np

from smemcheck.backends.cuda.ptx.body import Block, Instruction
from smemcheck.backends.cuda.ptx.flow import Flow
from smemcheck.backends.cuda.ptx.module import Function
from smemcheck.backends.cuda.ptx.program import Program
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.interpreter import Interpreter
from smemcheck.backends.cuda.trace.lanes import number_from
from smemcheck.backends.cuda.trace.memory import Memory
from smemcheck.backends.cuda.trace.run import Access, Extent, MapUse, Run, Stray, ThreadSet, identity
from smemcheck.backends.cuda.trace.state import State
from smemcheck.backends.cuda.trace.values import PER_THREAD, InstructionSite, Pointer, Region, Value
from smemcheck.model.gpus import WARP_SIZE

_LARGE_FILE = 4_000_000
_LEAST_STEPS = 200
_FIRST_BLOCK = (0, 0, 0)
_SEARCH_STEPS = 300_000  # of one launch, for the iterations and again for the blocks that an address depends on
_TOO_DEEP = "this call may touch shared memory, and is recursive or nested deeper than calls are followed"

Extents = tuple[int | None, ...]


class Given(NamedTuple):
    """This is what is known of a launch."""

    requested: int | None = None
    grid: Extents = (None, None, None)
    block: tuple[int, ...] = ()
    arguments: dict[int, dict[int, int]] = {}  # noqa: RUF012  # by parameter and offset, each byte


class Measured(NamedTuple):
    furthest: Access | None = None
    furthest_in_doubt: Access | None = None
    strays: tuple[Stray, ...] = ()
    extents: tuple[Extent, ...] = ()  # they hold for every thread of every block
    cut_short: tuple[tuple[InstructionSite, str], ...] = ()  # each with the limit that kept it from being followed


class Maps(NamedTuple):
    misplaced: tuple[MapUse, ...] = ()
    untraced: tuple[tuple[InstructionSite, str], ...] = ()


class Tracer:
    """It traces the kernels of one file, which share the steps for work that only raises a lower bound."""

    def __init__(self, program: Program, deadline: float | None) -> None:
        self._program, self._deadline = program, deadline
        # Kernels whose launch bytes are given have more to share, since a finding depends on them.
        is_large = sum(len(function.text) for function in program.module.functions.values()) > _LARGE_FILE
        self._spare = {False: 0, True: 100_000} if is_large else {False: 150_000, True: 1_000_000}
        self._latest: tuple[Function, Given, Run] | None = None

    def measure(self, kernel: Function, given: Given) -> Measured:
        is_given = given.requested is not None
        if given.block and (is_given or self._spare[is_given] > 0):
            any_block = tuple(0 if extent == 1 else None for extent in given.grid)
            last_block = tuple(extent - 1 if extent else 0 for extent in given.grid)
            every = self._run(kernel, given, ThreadSet.BLOCK, any_block)
            others = [
                (ThreadSet.BLOCK, each) for each in dict.fromkeys((_FIRST_BLOCK, last_block)) if each != any_block
            ]
        else:
            every, others = self._run(kernel, given, ThreadSet.ANY), []
            self._latest = kernel, given, every
        runs = [every]
        for thread_set, block_index in [*others, (ThreadSet.THREAD, _FIRST_BLOCK)]:
            if every.left_open and every.steps < self._spare[is_given]:
                runs.append(self._run(kernel, given, thread_set, block_index))
        cut_short = [(every.too_deep, _TOO_DEEP)] if every.too_deep else []
        if every.thread_set is ThreadSet.BLOCK and not _shows_a_fault(runs, given):
            cut_short += self._search_iterations(kernel, given, runs) or self._search_blocks(kernel, given, runs)
        return Measured(
            _furthest([run.furthest for run in runs]),
            _furthest([run.furthest_in_doubt for run in runs]),
            tuple(stray for run in runs for stray in run.strays.values()),
            tuple(runs[0].extents.values()),
            () if _shows_a_fault(runs, given) else tuple(cut_short),
        )

    def _search_iterations(self, kernel: Function, given: Given, runs: list[Run]) -> list[tuple[InstructionSite, str]]:
        """Replace the run for any block, if it lost an address by skipping a loop's iterations."""
        if runs[0].lost_in_loops:
            any_block = tuple(0 if extent == 1 else None for extent in given.grid)
            runs[0] = self._run(kernel, given, ThreadSet.BLOCK, any_block, is_patient=True)
        return [(site, _past_limit("the iterations of a loop")) for site in runs[0].lost_in_loops.values()][:1]

    def _search_blocks(self, kernel: Function, given: Given, runs: list[Run]) -> list[tuple[InstructionSite, str]]:
        """Add a run for each block, if some access is in doubt for any block and in no doubt for a given one."""
        grid = [extent for extent in given.grid if extent]
        doubtful, steps = _in_doubt(runs[0], given), 0
        if not doubtful or len(grid) < len(given.grid) or math.prod(grid) == 1:
            return []
        for number in range(math.prod(grid)):
            if steps > _SEARCH_STEPS:
                return [(site, _past_limit("the blocks of its grid")) for site in doubtful.values()][:1]
            index = tuple(map(int, np.unravel_index(number, grid)))
            run = self._run(kernel, given, ThreadSet.BLOCK, index, is_patient=runs[0].is_patient)
            runs.append(run)
            steps += run.steps
            still = _in_doubt(run, given)
            doubtful = {key: site for key, site in doubtful.items() if key not in still}
            if not doubtful or _shows_a_fault([run], given):
                break
        return []

    def trace_maps(self, kernel: Function) -> Maps:
        """Trace the descriptors for any launch. A run that has just measured the kernel has done the work already."""
        if self._latest and self._latest[0] is kernel and not self._latest[1].arguments:
            run = self._latest[2]
        else:
            run = self._run(kernel, Given(), ThreadSet.ANY, measures=False)
        return Maps(tuple(run.misplaced.values()), tuple(run.untraced.values()))

    def _run(
        self,
        kernel: Function,
        given: Given,
        thread_set: ThreadSet,
        block_index: Extents = (),
        *,
        measures: bool = True,
        is_patient: bool = False,
    ) -> Run:
        is_given = given.requested is not None
        allowed = _SEARCH_STEPS if is_patient else max(_LEAST_STEPS, self._spare[is_given] // 4)
        special = special_registers(given, thread_set, block_index)
        run = Run(self._program, special, thread_set, measures, allowed, self._deadline, is_patient)
        frame = entry_frame(run, kernel, given)
        with np.errstate(all="ignore"):
            Interpreter(frame).finish(math.inf if measures else _last_tensor_use(self._program, frame.flow))
        self._spare[is_given] -= allowed - run.spare_steps if thread_set is ThreadSet.ANY else run.steps
        return run


def entry_frame(run: Run, kernel: Function, given: Given) -> Frame:
    threads = np.ones(math.prod(given.block), np.bool_) if run.thread_set is ThreadSet.BLOCK else None
    frame = Frame(run, run.program.flow(kernel), State({}, Memory(), threads), None, None)
    for index, each in enumerate(kernel.parameters):
        region = Region("param", each.name, each.align, parameter=index, given=given.arguments.get(index, {}))
        frame.fixed[each.name] = Pointer(region, 0)
    return frame


def _in_doubt(run: Run, given: Given) -> dict[object, InstructionSite]:
    extents = run.extents.values()
    return {identity(each.site): each.site for each in extents if not each.is_inside(given.requested)}


def _shows_a_fault(runs: list[Run], given: Given) -> bool:
    furthest = _furthest([run.furthest for run in runs])
    is_short = furthest is not None and given.requested is not None and furthest.end > given.requested
    return is_short or any(run.strays for run in runs)


def _past_limit(what: str) -> str:
    return f"this address depends on {what}, and following them all passes the limit of {_SEARCH_STEPS:,} steps"


def _last_tensor_use(program: Program, flow: Flow) -> int:
    """Return the position after which the kernel can no longer use a descriptor."""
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


def special_registers(given: Given, thread_set: ThreadSet, block_index: Extents) -> dict[str, Value]:
    thread: list[Value] = [PER_THREAD if thread_set is ThreadSet.ANY else 0] * 3
    lane = in_cluster = thread[0]
    if thread_set is ThreadSet.BLOCK:
        threads = np.arange(math.prod(given.block))
        thread = [number_from(index) for index in np.unravel_index(threads, given.block, order="F")]
        lane, in_cluster = number_from(threads % WARP_SIZE), 0 if block_index == _FIRST_BLOCK else None
    special = {"%dynamic_smem_size": given.requested, "%laneid": lane, "%cluster_ctarank": in_cluster}
    for index, axis in enumerate("xyz"):
        special |= {
            f"%tid.{axis}": thread[index],
            f"%ntid.{axis}": given.block[index] if given.block else None,
            f"%ctaid.{axis}": block_index[index] if block_index else PER_THREAD,
            f"%nctaid.{axis}": given.grid[index],
            f"%clusterid.{axis}": in_cluster,
            f"%cluster_ctaid.{axis}": in_cluster,
        }
    return special
