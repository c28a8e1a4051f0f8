"""Executing the launches of one pass of one kernel."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.warp.adapter.executing.arguments import Arguments
from smemcheck.backends.warp.adapter.executing.device import LoadedKernel
from smemcheck.backends.warp.adapter.releases import DEFAULT_BLOCK_DIM
from smemcheck.backends.warp.cuda_source import CudaSource
from smemcheck.backends.warp.execution import runtime
from smemcheck.backends.warp.execution.faults import is_within_warp
from smemcheck.backends.warp.execution.programs import Grid, Machine, Program
from smemcheck.backends.warp.execution.translation import cooperates
from smemcheck.model.execution import Execution, Fault
from smemcheck.model.kernel import Direction, Gap
from smemcheck.model.source import Span


class Ran(NamedTuple):
    """What came of one launch."""

    is_watched: bool
    is_complete: bool
    signature: frozenset[object]  # equal for launches with the same faults
    findings: Callable[[], list[Fault | Gap]]  # valid while the launch's arguments are

    def execution(self) -> tuple[Execution | None, list[Gap]]:
        found = self.findings()
        faults = tuple(each for each in found if not isinstance(each, Gap))
        execution = Execution(is_complete=self.is_complete).merged(Execution(faults))
        return execution if self.is_watched else None, [
            replace(each, stopped_launch=True) for each in found if isinstance(each, Gap)
        ]


def _not_run(gap: Gap) -> Ran:
    return Ran(False, False, frozenset([gap.message]), lambda: [gap])


class Pass:
    """A kernel that cooperates is watched. Any other runs at full speed, and is watched only to explain a crash."""

    def __init__(self, machine: Machine, loaded: LoadedKernel, direction: Direction, name: str, home: Span) -> None:
        self._machine, self._loaded, self._direction, self._name, self._home = machine, loaded, direction, name, home
        self._programs: dict[bool, Program] = {}

    @functools.cached_property
    def _always_cooperates(self) -> bool:
        return isinstance(self._loaded.source, CudaSource) and cooperates(self._loaded.source)

    def program_for(self, arguments: Arguments) -> Program | None:
        """Start compiling what a launch needs. None is for a kernel that has no source."""
        block_dim = self._loaded.block_dim
        # `wp.launch(dim=(n, 64), block_dim=64)` is `wp.launch_tiled` spelled out.
        is_tiled = self._loaded.was_launched_tiled or DEFAULT_BLOCK_DIM != block_dim == arguments.innermost_extent
        return self._program(is_watched=self._always_cooperates or is_tiled)

    def _program(self, *, is_watched: bool) -> Program | None:
        source = self._loaded.source
        if is_watched not in self._programs and isinstance(source, CudaSource):
            program = Program(
                self._machine, source, self._direction, is_watched=is_watched, name=self._name, home=self._home
            )
            self._programs[is_watched] = program
        return self._programs.get(is_watched)

    def run(
        self, program: Program | None, arguments: Arguments, *, threads: int, max_blocks: int, requested: int
    ) -> Ran:
        if program is None:
            return _not_run(Gap(str(self._loaded.source)))
        if gap := program.load():
            return _not_run(gap)
        if not arguments.are_complete:
            return _not_run(Gap("its adjoint was launched with too few `adj_inputs` and `adj_outputs`"))
        block_dim = self._loaded.block_dim
        blocks = -(-threads // block_dim)
        if program.is_watched and max_blocks > 0:
            blocks = min(blocks, max_blocks)
        grid = Grid(threads, blocks, block_dim, requested)
        result = program.run(grid, arguments, range(blocks))
        if not program.is_watched and not result.is_complete and result.faults[0].kind != runtime.FaultKind.TOO_SLOW:
            return self._explained(program, result.faults, grid, arguments, result.next_block)
        return self._ran(program, result.faults, arguments, is_complete=result.is_complete)

    def _explained(
        self, plain: Program, faults: list[runtime.Fault], grid: Grid, arguments: Arguments, block: int
    ) -> Ran:
        """Run the block that failed again, watched, for its line. What is found beside the failure is not its cause."""
        watched = self._program(is_watched=True)
        if watched is not None and watched.load() is None:
            again = watched.run(grid, arguments, range(block, block + 1))
            if causes := [each for each in again.faults if each.kind != runtime.FaultKind.RACE]:
                return self._ran(watched, causes[:1], arguments, is_complete=False)
        return self._ran(plain, faults, arguments, is_complete=False)._replace(is_watched=True)

    def _ran(self, program: Program, faults: list[runtime.Fault], arguments: Arguments, *, is_complete: bool) -> Ran:
        signature = frozenset(
            (each.kind, each.event.location, each.other.location, is_within_warp(each)) for each in faults
        )
        return Ran(
            program.is_watched,
            is_complete,
            signature,
            lambda: program.decode(faults, arguments) if faults else [],
        )
