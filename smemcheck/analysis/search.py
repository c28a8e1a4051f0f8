"""The runs of one launch: a quick few, and then finer ones wherever an approximation has left a question open.

A first run stands for all blocks, skips the middle of long loops and leaves out large helpers. Where one of those is
all that keeps a fault from being shown or ruled out, the blocks are halved, or the loop or helper is followed in full.
"""

from collections.abc import Container

import numpy

from smemcheck.analysis import limits
from smemcheck.analysis.checks.record import Record
from smemcheck.analysis.domain.grid import LINEAR, BlockAxis, Launch
from smemcheck.analysis.domain.sources import BLOCK
from smemcheck.analysis.interpreter import machine
from smemcheck.analysis.interpreter.run import Run
from smemcheck.analysis.interpreter.slicing import Slicer
from smemcheck.ir.program import Function
from smemcheck.model.kernel import Gap
from smemcheck.model.source import Span

_STEPS_A_RUN = 100  # what it costs to start one


class Search:
    """`obtainable` are the values of the launch that a later search can be given, if this one wants them."""

    def __init__(self, kernel: Function, slicer: Slicer, obtainable: Container[str], *, has_backward: bool) -> None:
        self._kernel, self._slicer, self._obtainable, self._has_backward = kernel, slicer, obtainable, has_backward
        self.found = Record()
        self.wanted: dict[str, None] = {}  # the values of the launch that might settle what is open
        self.steps = 0

    def cover(self, launch: Launch) -> None:
        count = launch.block_count
        general = None if count == 1 else self._run(launch)
        if self._lacks_values(launch):
            return
        subjects = self._open_in(general) if general else {}
        in_full = frozenset(each for each in subjects if not isinstance(each, BlockAxis))
        turns_on_block = general is None or bool(general.record.wanted & BLOCK) or len(in_full) < len(subjects)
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

    def _lacks_values(self, launch: Launch) -> bool:
        return any(key in self._obtainable and key not in launch.values for key in self.wanted)

    def _refine(self, runs: list[Run]) -> None:
        """Between them, these runs stand for every block."""
        last_step = self.steps + limits.MOST_STEPS
        for run in runs:
            questions = {} if self.found.gaps else self._open_in(run)
            if questions and self._lacks_values(run.launch):
                return
            finer = self._finer(run, list(questions)) if self.steps <= last_step else []
            runs += finer
            if finer:
                continue
            self.found.include({}, run.record.accesses)
            self.found.with_adjoint |= run.record.with_adjoint
            if questions and not self.found.gaps:
                self.found.gaps.append(_gap(*next(iter(questions.items()))))

    def _open_in(self, run: Run) -> dict[object, Span]:
        """Each approximation that leaves a question open, with the place of one."""
        questions = run.record.open_questions(self.found).items()
        return {subject: span for span, sources in questions for subject in run.sources.approximations_in(sources)}

    def _finer(self, run: Run, subjects: list[object]) -> list[Run]:
        launch = run.launch
        if axes := [each for each in subjects if isinstance(each, BlockAxis)]:
            widest = max(axes, key=lambda axis: len(launch.range_on(axis)))
            return [self._run(half, run.in_full) for half in launch.halves(widest)]
        in_full = run.in_full.union(subjects)
        return [self._run(launch, in_full)] if in_full != run.in_full else []

    def _run(self, launch: Launch, in_full: frozenset[object] = frozenset()) -> Run:
        run = Run(launch, self._slicer, self._kernel, in_full)
        try:
            with numpy.errstate(all="ignore"):
                machine.run_kernel(run, has_adjoint=self._has_backward)
            run.record.close()
        except limits.PastLimit as error:
            run.record.gaps.append(Gap.of(error))
            for operation in (
                each for function in self._slicer.call_graph.reachable(self._kernel) for each in function.operations
            ):
                if operation.role and any(tile.shared for tile in operation.tiles):
                    run.record.access(operation.span, str(error))
        self.steps += run.steps + _STEPS_A_RUN
        facts = run.record.facts
        if len(launch.ranges.get(LINEAR, ())) > 1:  # its threads seem to differ on indices that they may share
            facts = {key: found for key, found in facts.items() if found[1].basis == "witness"}
        self.found.include(facts, {})
        self.found.gaps += run.record.gaps
        self.wanted |= dict.fromkeys(run.sources.launch_keys_in(run.record.wanted))
        if run.record.wanted & BLOCK:
            self.wanted |= dict.fromkeys(f"dim[{axis}]" for axis in range(len(launch.extents) - launch.is_tiled))
        return run


def _gap(subject: object, span: Span) -> Gap:
    what = "the blocks of its grid" if isinstance(subject, BlockAxis) else "the iterations of a loop"
    if isinstance(subject, Function):
        what = f"the calls of `{subject.name}`"
    message = f"whether this line is sound depends on {what}, and following them all passes the limit of"
    advice = "bound the index or the condition in a way that holds for all of them, as `wp.clamp` and `%` do"
    return Gap(f"{message} {limits.MOST_STEPS:,} steps", span, advice)
