"""The search makes a quick few runs of a launch, and finer ones wherever an approximation leaves a question open.

A first run stands for all blocks, skips the middle of long loops and leaves out large helpers. Where one of those is
all that keeps a fault from being shown or ruled out, the blocks are halved, or the loop or helper is followed in full.
"""

from collections.abc import Container
from typing import NamedTuple

from smemcheck.analysis import limits
from smemcheck.analysis.checks.registry import Checks
from smemcheck.analysis.domain.grid import LINEAR, BlockAxis, Launch
from smemcheck.analysis.domain.sources import BLOCK, Sources
from smemcheck.analysis.events import Unknown
from smemcheck.analysis.interpreter import machine
from smemcheck.analysis.interpreter.run import Run
from smemcheck.analysis.neighbours import Neighbours
from smemcheck.analysis.record import Record
from smemcheck.analysis.slicing.slicer import Slicer
from smemcheck.analysis.witnesses import Compared
from smemcheck.ir.program import Function
from smemcheck.model.source import Span
from smemcheck.support import dumps

_LONG_RUN = 6_000  # steps
_STEPS_A_RUN = 100  # what it costs to start one


class _FinishedRun(NamedTuple):
    launch: Launch
    in_full: frozenset[object]
    sources: Sources
    record: Record


class Search:
    """`obtainable` are the values of the launch that a later search can be given, if this one wants them."""

    def __init__(self, kernel: Function, slicer: Slicer, obtainable: Container[str], *, has_backward: bool) -> None:
        self._kernel, self._slicer, self._obtainable, self._has_backward = kernel, slicer, obtainable, has_backward
        self.found = Record()
        self.wanted: dict[str, None] = {}  # the values of the launch that might settle what is open
        self.steps = 0
        self._compared: dict[str, bool] = {}  # each with whether it only bounds the grid

    def compared(self) -> Compared:
        with_grid = tuple(key for key, is_of_grid in self._compared.items() if is_of_grid)
        with_thread = tuple(key for key in self._compared if key not in with_grid)
        return Compared(with_thread, with_grid, self.found.may_leave_tile)

    def cover(self, launch: Launch) -> None:
        count = launch.block_count
        general = None if count == 1 else self._run(launch)
        if self._lacks_values(launch):
            return
        if general and general.record.may_overlap:
            self._compare_blocks(launch)
        subjects = self._open_in(general) if general else {}
        in_full = frozenset(each for each in subjects if not isinstance(each, BlockAxis))
        turns_on_block = general is None or bool(general.record.wanted & BLOCK) or len(in_full) < len(subjects)
        if count is None and self.steps > _LONG_RUN:  # the first block seldom shows more, and costs as much again
            turns_on_block = False
        short = [count - 1] if count and launch._replace(block=count - 1).live_threads < launch.block_dim else []
        blocks = launch.sample_blocks() if turns_on_block else short
        are_all = len(blocks) == count
        samples = [self._run(launch._replace(block=block), in_full if are_all else frozenset()) for block in blocks]
        if self._lacks_values(launch):
            return
        if general is None or are_all:
            self._refine(samples)
            return
        if turns_on_block and count and launch.straddles_rows:
            general = self._run(launch._replace(ranges={LINEAR: launch.range_on(LINEAR)}))
        # Where the grid is not known, the first block is the only one that is sure to exist.
        self._refine([general, *(each for each in samples if count is None or each.launch.block in short)])

    def _compare_blocks(self, launch: Launch) -> None:
        neighbours = Neighbours(self._kernel, self._slicer, launch)
        for race in neighbours.races():
            self.found.add("forward", race, race.site.span)
        self.found.unknowns += [] if self.found.unknowns else neighbours.unknowns[:1]
        self.steps += neighbours.steps

    def _lacks_values(self, launch: Launch) -> bool:
        return any(key in self._obtainable and key not in launch.values for key in self.wanted)

    def _refine(self, runs: list[_FinishedRun]) -> None:
        """Between them, these runs stand for every block."""
        last_step = self.steps + limits.MOST_STEPS
        for run in runs:
            questions = {} if self.found.unknowns else self._open_in(run)
            if questions and self._lacks_values(run.launch):
                return
            finer = self._finer(run, list(questions)) if self.steps <= last_step else []
            runs += finer
            if finer:
                continue
            self.found.include({}, run.record.accesses)
            self.found.with_adjoint |= run.record.with_adjoint
            if questions and not self.found.unknowns:
                self.found.unknowns.append(_past_limit(*next(iter(questions.items()))))

    def _open_in(self, run: _FinishedRun) -> dict[object, Span]:
        """Return each approximation that leaves a question open, with the place of one."""
        questions = run.record.open_questions(self.found).items()
        return {subject: span for span, sources in questions for subject in run.sources.approximations_in(sources)}

    def _finer(self, run: _FinishedRun, subjects: list[object]) -> list[_FinishedRun]:
        launch = run.launch
        if axes := [each for each in subjects if isinstance(each, BlockAxis)]:
            widest = max(axes, key=lambda axis: len(launch.range_on(axis)))
            return [self._run(half, run.in_full) for half in launch.halves(widest)]
        in_full = run.in_full.union(subjects)
        return [self._run(launch, in_full)] if in_full != run.in_full else []

    def _run(self, launch: Launch, in_full: frozenset[object] = frozenset()) -> _FinishedRun:
        run = _FinishedRun(launch, in_full, Sources(), Record())
        if dumps.is_wanted("events"):
            block = "any block" if launch.block is None else f"block {launch.block}"
            given = {**launch.values, "assumed lane": 1} if launch.assumes_lane else dict(launch.values)
            dumps.show(f"run of {self._kernel.name}: {block} of {launch.block_dim} threads, given {given}")
        checks = Checks(launch, run.sources, run.record)
        interpreter = Run(self._kernel, self._slicer, launch, run.sources, checks.consume, in_full)
        if machine.run_kernel(interpreter, has_adjoint=self._has_backward):
            checks.end()
        self.steps += interpreter.steps + _STEPS_A_RUN
        facts = run.record.facts
        if len(launch.ranges.get(LINEAR, ())) > 1:  # its threads seem to differ on indices that they may share
            facts = {key: found for key, found in facts.items() if found[1].basis == "witness"}
        self.found.include(facts, {})
        self.found.unknowns += run.record.unknowns
        self.found.breaks_assertion |= run.record.breaks_assertion
        self.found.may_leave_tile |= run.record.may_leave_tile
        self._compared = dict.fromkeys(run.sources.launch_keys_in(run.record.compared[True]), True) | self._compared
        self._compared |= dict.fromkeys(run.sources.launch_keys_in(run.record.compared[False]), False)
        self.wanted |= dict.fromkeys(run.sources.launch_keys_in(run.record.wanted))
        if run.record.wanted & BLOCK:
            self.wanted |= dict.fromkeys(f"dim[{axis}]" for axis in range(len(launch.extents) - launch.is_tiled))
        return run


def _past_limit(subject: object, span: Span) -> Unknown:
    what = "the blocks of its grid" if isinstance(subject, BlockAxis) else "the iterations of a loop"
    if isinstance(subject, Function):
        what = f"the calls of `{subject.name}`"
    message = f"whether this line is sound depends on {what}, and following them all passes the limit of"
    advice = "bound the index or the condition in a way that holds for all of them, as `wp.clamp` and `%` do"
    return Unknown("kernel", span, f"{message} {limits.MOST_STEPS:,} steps", advice)
