"""One build's passes: the peak, the address faults, and bounds on static memory."""

from dataclasses import dataclass

from smemcheck.backends.warp.addresses import Addresses
from smemcheck.backends.warp.frames import Frames
from smemcheck.backends.warp.ir import Build, Entry, Routine, aligned
from smemcheck.core.model import DanglingView, Gap, Overrun, Pass, Static
from smemcheck.core.peak import CallGraph


@dataclass
class Measured:
    passes: dict[str, Pass]  # by direction
    gaps: dict[str, list[Gap]]
    shares_tiles: bool  # it reaches a helper with tiles, whose storage another kernel of the module can change
    entry: Entry
    frames: Frames
    build: Build

    @property
    def shortfall(self) -> int:
        return sum(max(0, (usage.needed or 0) - (usage.requested or 0)) for usage in self.passes.values())


def measure(build: Build) -> list[Measured]:
    frames = Frames(build)
    roots = [
        {direction: frames.entry(entry.routine, direction, symbol) for direction, symbol in entry.symbols.items()}
        for entry in build.entries
    ]
    graph = CallGraph([*(node.frame() for node in frames.nodes.values()), *frames.workspaces.values()])
    below: dict[str, frozenset[str]] = {}
    for key in graph.callees_first:
        calls = frames.nodes[key].calls if key in frames.nodes else ()
        below[key] = frozenset({key} & frames.nodes.keys()).union(*(below[call.callee] for call in calls))
    addresses = Addresses()
    results = []
    for entry, nodes in zip(build.entries, roots, strict=True):
        measured = Measured({}, {}, False, entry, frames, build)
        faults = dict(addresses.follow(entry.routine).faults)
        for direction, root in nodes.items():
            reached = [frames.nodes[key] for key in sorted(below[root.key])]
            routines: set[Routine] = {node.routine for node in reached}
            measured.shares_tiles |= any(each.has_tiles for each in routines if each is not entry.routine)
            gaps = measured.gaps[direction] = [gap for node in reached for gap in node.gaps]
            # The backward pass replays the forward one, so a fault that both have is reported once.
            adjoints = {
                node.routine for node in reached if node.variant == "adjoint" and node.routine.adjoint is not None
            }
            mine = [
                faults.pop(key)
                for key, fault in list(faults.items())
                if key[0] in (adjoints if fault.cause.endswith("-in-adjoint") else routines)
            ]
            requested, peak = entry.requested[direction], graph.peaks[root.key]
            allocator = peak > 0 or any(each.has_allocator for each in frames.emitted.functions(root.symbol))
            bounds = {key: size for node in reached for key, size in node.static.items()}
            measured.passes[direction] = Pass(
                requested=requested,
                needed=peak if not gaps or peak > requested else None,
                needed_exact=not gaps,
                static=_static(4 * build.block_dim if allocator else 0, list(bounds.values())),
                frames=graph.frames_under(root.key),
                chain=graph.chain(root.key),
                overruns=tuple(fault for fault in mine if isinstance(fault, Overrun)),
                dangling=tuple(fault for fault in mine if isinstance(fault, DanglingView)),
            )
        results.append(measured)
    return results


def _static(allocator: int, bounds: list[int | None]) -> Static:
    """The allocator keeps an offset for each thread. All else can be optimised away, so only a compile counts it."""
    known = [bound for bound in bounds if bound is not None]
    return Static(allocator, aligned(allocator + sum(known)) if len(known) == len(bounds) else None)
