"""This module works out the worst-case depth of a stack of frames, over the call graph."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from smemcheck.model.frames import Call, Frame
from smemcheck.support import call_graph
from smemcheck.support.errors import CannotCheck


class Peaks:
    """It is built once for all the kernels of a module, so that shared helpers are measured once."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._frames = {frame.key: frame for frame in frames}
        self.peaks: dict[str, int] = {}
        self.graph = _graph_of(self._frames)
        for key in self._order():
            frame = self._frames[key]
            self.peaks[key] = frame.size + max((self.peaks[call.callee] for call in frame.calls), default=0)
        self._pruned = {key: replace(frame, calls=self._calls_that_count(frame)) for key, frame in self._frames.items()}
        self._pruned_graph = _graph_of(self._pruned)

    def _order(self) -> list[str]:
        try:
            return self.graph.callees_first()
        except call_graph.Recursion as recursion:
            name = self._frames[recursion.function].name
            raise CannotCheck(f"`{name}` calls itself, so its stack has no bound") from None

    def _calls_that_count(self, frame: Frame) -> tuple[Call, ...]:
        return tuple(call for call in frame.calls if self.peaks[call.callee])

    def chain(self, root: str) -> tuple[Call, ...]:
        """Return the calls from `root` to its peak."""
        chain: list[Call] = []
        while calls := self._pruned[root].calls:
            # Among equals, the call that Warp is likelier to have left out explains a shortfall best.
            chain.append(max(calls, key=lambda call: (self.peaks[call.callee], call.kind not in ("helper", "adjoint"))))
            root = chain[-1].callee
        return tuple(chain)

    def frames_under(self, root: str) -> tuple[Frame, ...]:
        """Return `root`, then every frame below it that leads to a buffer."""
        return tuple(self._pruned[key] for key in self._pruned_graph.reachable(root))


def _graph_of(frames: Mapping[str, Frame]) -> call_graph.CallGraph[str]:
    return call_graph.CallGraph({key: [call.callee for call in frame.calls] for key, frame in frames.items()})


def live_peak(frames: tuple[Frame, ...]) -> int:
    """Return the most bytes that are in use at one time: the peak if every buffer were freed after its last use."""
    by_key = {frame.key: frame for frame in frames}
    peaks: dict[str, int] = {}

    def at_step(frame: Frame, step: int) -> int:
        return live_at(frame, step) + max((peaks[call.callee] for call in frame.calls if call.step == step), default=0)

    for key in _graph_of(by_key).callees_first():
        frame = by_key[key]
        births = [each.live.first for each in frame.buffers if each.live]
        peaks[key] = max(at_step(frame, step) for step in {0, *births, *(call.step for call in frame.calls)})
    return peaks[frames[0].key] if frames else 0


def live_at(frame: Frame, step: int) -> int:
    return sum(each.size for each in frame.buffers if each.live is None or each.live.first <= step <= each.live.last)
