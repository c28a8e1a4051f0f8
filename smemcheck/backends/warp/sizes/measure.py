"""One build's passes: the peak, the address faults, and bounds on static memory."""

from dataclasses import dataclass

from smemcheck.analysis.interpreter.slicing import Slicer
from smemcheck.analysis.sizes.addresses import Addresses, Fault
from smemcheck.backends.warp.adapter.releases import allocator_bytes
from smemcheck.backends.warp.sizes.frames import UNKNOWN_WORKSPACE, Frames, Node, static_bound
from smemcheck.ir.program import Build, Entry, Function, Operation, aligned
from smemcheck.model.kernel import Gap, Pass, Static
from smemcheck.model.layouts import DanglingView, Overrun
from smemcheck.model.peak import CallGraph


@dataclass
class Measured:
    passes: dict[str, Pass]  # by direction
    gaps: dict[str, list[Gap]]
    shares_tiles: bool  # it reaches a helper with tiles, whose storage another kernel of the module can change
    entry: Entry
    frames: Frames
    build: Build
    slicer: Slicer  # one for the build, so that a helper is sliced once

    @property
    def shortfall(self) -> int:
        return sum(max(0, (usage.needed or 0) - (usage.requested or 0)) for usage in self.passes.values())


def measure(build: Build) -> list[Measured]:
    module = _Module(build)
    return [module.measure(entry, roots) for entry, roots in zip(build.entries, module.roots, strict=True)]


class _Module:
    def __init__(self, build: Build) -> None:
        self._build, self._frames, self._addresses, self._slicer = build, Frames(build), Addresses(), Slicer()
        frames = self._frames
        self.roots = [
            {direction: frames.entry(entry.function, direction, symbol) for direction, symbol in entry.symbols.items()}
            for entry in build.entries
        ]
        self._graph = CallGraph([*(node.frame() for node in frames.nodes.values()), *frames.workspaces.values()])
        self._below: dict[str, frozenset[str]] = {}  # each function's frame, with those of all that it calls
        for key in self._graph.callees_first:
            self._below[key] = frozenset()
            if key in frames.nodes:
                self._below[key] = frozenset([key]).union(
                    *(self._below[call.callee] for call in frames.nodes[key].calls)
                )

    def measure(self, entry: Entry, roots: dict[str, Node]) -> Measured:
        measured = Measured({}, {}, False, entry, self._frames, self._build, self._slicer)
        faults = dict(self._addresses.follow(entry.function).faults)
        for direction, root in roots.items():
            reached = [self._frames.nodes[key] for key in sorted(self._below[root.key])]
            measured.shares_tiles |= any(
                node.function.has_tiles for node in reached if node.function is not entry.function
            )
            gaps = measured.gaps[direction] = [gap for node in reached for gap in node.gaps]
            own = _take_faults(faults, reached)
            peak = self._graph.peaks[root.key]
            requested = None if any(gap.message == UNKNOWN_WORKSPACE for gap in gaps) else entry.requested[direction]
            measured.passes[direction] = Pass(
                requested=requested,
                needed=peak if not gaps or requested is None or peak > requested else None,
                needed_exact=not gaps,
                static=self._static(root, reached),
                frames=self._graph.frames_under(root.key),
                chain=self._graph.chain(root.key),
                overruns=tuple(fault for fault in own if isinstance(fault, Overrun)),
                dangling=tuple(fault for fault in own if isinstance(fault, DanglingView)),
            )
        return measured

    def _static(self, root: Node, reached: list[Node]) -> Static:
        """All but the allocator's bytes can be optimised away, so only a compile counts them."""
        functions = self._frames.emitted.functions(root.symbol)
        has_allocator = self._graph.peaks[root.key] > 0 or any(each.has_allocator for each in functions)
        allocator = allocator_bytes(self._build.block_dim) if has_allocator else 0
        others = static_bound(reached)
        return Static(allocator, None if others is None else aligned(allocator + others))


def _take_faults(faults: dict[tuple[Function, Operation], Fault], reached: list[Node]) -> list[Fault]:
    """The backward pass replays the forward one, so a fault that both have goes to the first that takes it."""
    functions = {node.function for node in reached}
    adjoints = {node.function for node in reached if node.variant == "adjoint" and node.function.adjoint is not None}
    taken = []
    for (function, operation), fault in list(faults.items()):
        if function in (adjoints if fault.cause.endswith("-in-adjoint") else functions):
            taken.append(faults.pop((function, operation)))
    return taken
