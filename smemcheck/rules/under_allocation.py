"""under-allocation"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from smemcheck.core.findings import Finding, finding_on, titled
from smemcheck.core.model import Buffer, Call, Direction, Frame, Kernel, Pass
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label
from smemcheck.rules import cuda_allocation
from smemcheck.rules.rewrites import dense_copy, reserving_helper
from smemcheck.rules.rule import Rule

EXPLANATION = """A kernel allocates more dynamic shared memory than its launch requests.

The bytes past the request belong to no one. On CUDA the kernel ends in an illegal memory access, or silently corrupts
data; on the CPU it works, so CPU tests pass.

Make the allocation visible to whoever sizes the launch, or reserve the missing bytes. The finding gives the code."""

_MOST_BUFFERS_SHOWN = 4


class Cause(NamedTuple):
    """Something on the way to the peak that Warp is known to leave out of a request."""

    rank: int  # 0 for what every release leaves out
    size: int
    labels: list[Label]
    fixed_in: str = ""
    late: tuple[Frame, Buffer] | None = None


# By kind of call: rank, what to say, and the first release that counts it.
_MISSED_CALLS = {
    "grad": (0, "`wp.grad` runs the {name}, and Warp leaves it out of the request", ""),
    "callback": (2, "`{name}` is passed as a value, and Warp leaves it out of the request", "1.20"),
    "custom-grad": (3, "the custom gradient `{name}` runs here, and Warp leaves it out of the request", "1.16"),
    "replay": (3, "the custom replay `{name}` runs here, and Warp leaves it out of the request", "1.16"),
}


def check(kernels: Sequence[Kernel], settings: Settings) -> Iterator[Finding]:
    yield from cuda_allocation.check(kernels, settings)
    for kernel in kernels:
        for direction, usage in kernel.passes() if kernel.backend == "warp" else ():
            if usage.requested is not None and usage.needed is not None and usage.needed > usage.requested:
                yield _finding(kernel, direction, usage, usage.needed - usage.requested)


def _finding(kernel: Kernel, direction: Direction, usage: Pass, shortfall: int) -> Finding:
    causes: list[Cause] = []
    for cause in sorted(_suspects(usage, direction), key=lambda cause: cause.rank):
        if sum(each.size for each in causes) < shortfall:
            causes.append(cause)
    frames = usage.peak_frames()
    labels = {label.span: label for cause in reversed(causes) for label in cause.labels}
    for caller, call, callee in zip(frames, usage.chain, frames[1:], strict=False):
        labels.setdefault(call.span, Label(call.span, f"`{caller.name}` calls `{callee.name}`"))
    subject = f"the backward pass of {titled(kernel)}" if direction == "backward" else titled(kernel)
    message = (
        f"{subject} needs {'' if usage.needed_exact else 'at least '}{usage.needed:,} B of shared memory, "
        f"but {kernel.toolchain} requests {usage.requested:,} B ({shortfall:,} B short)"
    )
    if len(frames) > 1:
        message += f"; the peak is in {' > '.join(frame.name for frame in frames)}"
    advice = _advice(kernel, direction, usage, causes)
    return finding_on(kernel, RULE.name, message, direction=direction, related=[*labels.values()], help=advice)


def _suspects(usage: Pass, direction: Direction) -> Iterator[Cause]:
    frames = usage.peak_frames()
    calls: list[Call | None] = [None, *usage.chain]
    for depth, (call, frame) in enumerate(zip(calls, frames, strict=False)):
        below = sum(each.size for each in frames[depth:])
        if call is not None and call.kind in _MISSED_CALLS:
            rank, text, fixed_in = _MISSED_CALLS[call.kind]
            yield Cause(rank, below, [*_held(frames[depth:]), Label(call.span, text.format(name=frame.name))], fixed_in)
        elif call is not None and call.kind == "helper" and direction == "backward":
            text = f"the backward pass runs `{frame.name}` again here, and Warp leaves that out of the request"
            yield Cause(4, below, [*_held(frames[depth:]), Label(call.span, text)], "1.20")
        for buffer in frame.buffers:
            missing = Label(buffer.span, f"{buffer.size:,} B in `{frame.name}`, missing from the request")
            if buffer.kind == "native":
                yield Cause(0, buffer.size, [missing])
            elif depth and buffer.promotion and buffer.promotion.late:
                moved = Label(buffer.promotion.span, "moves that tile to shared memory after the call was sized")
                yield Cause(1, buffer.size, [missing, moved], "1.20", (frame, buffer))


def _held(frames: list[Frame]) -> list[Label]:
    held = [(frame, buffer) for frame in frames for buffer in frame.buffers if buffer.kind != "gradient"]
    labels = []
    for frame, buffer in sorted(held, key=lambda pair: -pair[1].size)[:_MOST_BUFFERS_SHOWN]:
        has_gradient = buffer.kind == "tile" and any(each.kind == "gradient" for each in frame.buffers)
        gradient = ", and as much again for its gradient" if has_gradient else ""
        labels.append(Label(buffer.span, f"{buffer.size:,} B{gradient}"))
    return labels


def _advice(kernel: Kernel, direction: Direction, usage: Pass, causes: list[Cause]) -> str:
    release = [int(part) for part in kernel.toolchain.split()[-1].split(".")[:2]]
    fixed_in = max((cause.fixed_in for cause in causes), default="") if all(each.fixed_in for each in causes) else ""
    is_newer = fixed_in and [int(part) for part in fixed_in.split(".")] > release
    upgrade = f"upgrade to Warp {fixed_in}, or " if is_newer else ""
    if causes and all(cause.late for cause in causes) and causes[0].late:
        frame, buffer = causes[0].late
        name = frame.name.removeprefix("adjoint of ")
        code = dense_copy("result", buffer.shape, buffer.dtype, "<the tile>")
        return f"{upgrade}have `{name}` return a tile that it puts in shared memory itself:\n{code}\n    return result"
    # Warp requests the kernel's own tiles plus its largest callee, and doubles a callee for the backward pass.
    missing = (usage.needed or 0) - usage.frames[0].size
    code = reserving_helper(missing // 2 if direction == "backward" else missing)
    return f"{upgrade}call `reserve()` once in `{kernel.name}`, so that Warp counts a frame of that size:\n{code}"


RULE = Rule("under-allocation", EXPLANATION, check)
