"""This module sums up each pass of a kernel: its peak, its layout faults, and bounds on its static memory."""

from typing import NamedTuple

from smemcheck.analysis.sizes.frames import UNKNOWN_WORKSPACE, FrameNode, Frames
from smemcheck.analysis.sizes.pointers import Fault, Faults
from smemcheck.ir.program import Entry
from smemcheck.ir.values import aligned
from smemcheck.model.kernel import Gap, Pass, Static
from smemcheck.model.layouts import DanglingView, Overrun
from smemcheck.model.peak import Peaks


class Sizes(NamedTuple):
    passes: dict[str, Pass]  # by direction
    gaps: dict[str, list[Gap]]
    shares_tiles: bool  # it reaches a helper with tiles, whose storage another kernel of the module can change

    @property
    def shortfall(self) -> int:
        return sum(max(0, (usage.needed or 0) - (usage.requested or 0)) for usage in self.passes.values())


class Measurer:
    def __init__(self, frames: Frames, allocator_bytes: int, with_allocator: set[str]) -> None:
        """`with_allocator` are the entry points that set the allocator up, whether or not they use it."""
        self._nodes, self._allocator_bytes, self._with_allocator = frames.nodes, allocator_bytes, with_allocator
        self._peaks = Peaks([*(node.frame() for node in frames.nodes.values()), *frames.workspaces.values()])
        self._depths = {key: at for at, key in enumerate(reversed(self._peaks.graph.callees_first()))}

    def measure(self, entry: Entry, roots: dict[str, FrameNode], faults: Faults) -> Sizes:
        passes, all_gaps, faults, shares_tiles = {}, {}, dict(faults), False
        for direction, root in roots.items():
            keys = sorted(self._peaks.graph.reachable(root.key))
            reached = [self._nodes[key] for key in keys if key in self._nodes]
            shares_tiles |= any(node.function.has_tiles for node in reached if node.function is not entry.function)
            gaps = all_gaps[direction] = [gap for node in reached for gap in node.gaps]
            own, peak = _take_faults(faults, reached), self._peaks.peaks[root.key]
            requested = None if any(gap.message == UNKNOWN_WORKSPACE for gap in gaps) else entry.requested[direction]
            # All but the allocator's static bytes can be optimised away, so only a compile counts them.
            allocator = self._allocator_bytes if peak or root.symbol in self._with_allocator else 0
            others = _static_bound(sorted(reached, key=lambda node: self._depths[node.key]))
            passes[direction] = Pass(
                requested=requested,
                needed=peak if not gaps or requested is None or peak > requested else None,
                needed_exact=not gaps,
                static=Static(allocator, None if others is None else aligned(allocator + others)),
                frames=self._peaks.frames_under(root.key),
                chain=self._peaks.chain(root.key),
                overruns=tuple(fault for fault in own if isinstance(fault, Overrun)),
                dangling=tuple(fault for fault in own if isinstance(fault, DanglingView)),
            )
        return Sizes(passes, all_gaps, shares_tiles)


def _static_bound(reached: list[FrameNode]) -> int | None:
    """Bound the static bytes of the builtins and snippets of these nodes, callers first. None is no bound."""
    instantiations: dict[str, int] = {}
    largest: dict[object, int] = {}
    for node in reached:
        # A helper is a template, with static variables of its own for each set of tile types that it is given.
        counts = (len(types) * instantiations.get(caller, 0) for caller, types in node.passed_tiles.items())
        instantiations[node.key] = max(1, sum(counts))
        for variables, size in node.static.items():
            if size is None:
                return None
            largest[variables] = max(largest.get(variables, 0), size * instantiations[node.key])
    return sum(largest.values())


def _take_faults(faults: Faults, reached: list[FrameNode]) -> list[Fault]:
    """The backward pass replays the forward one, so a fault that both have goes to the first that takes it."""
    functions = {node.function for node in reached}
    adjoints = {node.function for node in reached if node.variant == "adjoint" and node.function.adjoint is not None}
    taken = []
    for (function, operation), fault in list(faults.items()):
        if function in (adjoints if fault.cause.endswith("-in-adjoint") else functions):
            taken.append(faults.pop((function, operation)))
    return taken
