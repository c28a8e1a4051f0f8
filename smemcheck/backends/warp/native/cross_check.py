"""The cross-check compares each frame with the function that Warp emitted for it. A difference becomes a gap."""

from smemcheck.analysis.sizes.frames import FrameNode, Frames
from smemcheck.backends.warp.native.emitted import Emitted, EmittedFunction
from smemcheck.ir.values import STACK_COUNTER, aligned
from smemcheck.model.kernel import Gap


def cross_check(frames: Frames, emitted: Emitted) -> None:
    for node in frames.nodes.values():
        # The overloads of a generic helper share a name, and one of them must be the node's.
        differences = [_difference(frames, node, each) for each in emitted.functions(node.symbol)]
        if not node.gaps and all(differences):
            last = differences[-1] if differences else f"has no function `{node.symbol}`"
            node.gaps.append(Gap(f"the CUDA that Warp emits {last}", node.function.span))


def _difference(frames: Frames, node: FrameNode, emitted: EmittedFunction) -> str:
    if emitted.problems:
        return f"is not understood in `{node.symbol}`: {emitted.problems[0]}"
    if emitted.oddities and node.function.native is None:
        return f"uses `{emitted.oddities[0]}` in `{node.symbol}`, which the model cannot explain"
    counter, sizes = aligned(STACK_COUNTER), [node.workspace] if node.workspace else []
    for buffer in node.buffers:
        sizes += [buffer.size - counter, counter] if buffer.kind == "stack" else [buffer.size]
    if emitted.sizes != sorted(sizes):
        return f"allocates {emitted.sizes} bytes in `{node.symbol}`, where the model has {sorted(sizes)}"
    calls = {frames.nodes[call.callee].symbol for call in node.calls if call.callee in frames.nodes}
    if emitted.calls != calls:
        return f"and the model disagree on whether `{node.symbol}` calls `{min(emitted.calls ^ calls)}`"
    return ""
