"""This module defines the `under-allocation` rule."""

from collections.abc import Iterator
from typing import NamedTuple

from smemcheck.model.binary import CudaKernel
from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.execution import PastRequest
from smemcheck.model.frames import Call, Frame
from smemcheck.model.gpus import STATIC_LIMIT
from smemcheck.model.kernel import Direction, Kernel, Pass
from smemcheck.model.remedies import Remedy, Reserve, ReturnCopy
from smemcheck.model.source import Label
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.witnesses import memory_text, on_execution, thread_text

EXPLANATION = """A kernel allocates more dynamic shared memory than its launch requests.

The bytes past the request belong to no one. On CUDA the kernel ends in an illegal memory access, or silently corrupts
data; on the CPU it works, so CPU tests pass.

Make the allocation visible to whoever sizes the launch, or reserve the missing bytes. The finding gives the edits."""

EXAMPLE = Example.edited(
    '''
import warp as wp

SNIPPET = """
    float* scratch = (float*)wp::tile_shared_storage_t::alloc(1024);
    scratch[threadIdx.x] = value;
    wp::tile_shared_storage_t::alloc(-1024);
"""


@wp.func_native(SNIPPET)
def park(value: float): ...


@wp.func
def reserve():
    wp.tile_zeros(shape=1024, dtype=wp.uint8, storage="shared")


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float)):
    park(src[wp.tid()])
''',
    old="    park(src",
    new="    reserve()\n    park(src",
)

_MOST_BUFFERS_SHOWN = 4
_ELEMENT_SIZES = (2, 4, 8, 16)


class Cause(NamedTuple):
    """This is something on the way to the peak that Warp is known to leave out of a request."""

    rank: int  # 0 for what every release leaves out
    size: int
    labels: list[Label]
    kind: str = ""  # its key in `Kernel.upgrades`
    late: Frame | None = None  # the helper whose result is moved to shared memory too late


# By kind of call: rank, and what to say.
_MISSED_CALLS = {
    "grad": (0, "`wp.grad` runs the {name}, and Warp leaves it out of the request"),
    "callback": (2, "`{name}` is passed as a value, and Warp leaves it out of the request"),
    "custom-grad": (3, "the custom gradient `{name}` runs here, and Warp leaves it out of the request"),
    "replay": (3, "the custom replay `{name}` runs here, and Warp leaves it out of the request"),
}


def _check_executions(evidence: Evidence) -> Iterator[Diagnostic]:
    """The static analysis names the cause, so an execution speaks only of a shortfall that it has not found."""
    for kernel, direction, fault in evidence.executed(PastRequest):
        usage = dict(kernel.passes())[direction]
        if (usage.needed or 0) <= (usage.requested or 0):
            needs = f"{kernel.subject(direction)} needs at least {fault.end:,} B of shared memory"
            missing = fault.end - fault.requested
            yield on_execution(
                kernel,
                RULE.name,
                f"{needs}, but {kernel.toolchain} requests {fault.requested:,} B",
                direction=direction,
                events=[
                    (fault.event, f"{thread_text(fault.event)} allocates {memory_text(fault.memory)} past the request")
                ],
                help=f"have the kernel call a helper that reserves {missing:,} B more with an unused tile",
            )


def _check_launch_bytes(evidence: Evidence) -> Iterator[Diagnostic]:
    """Give one finding for each kernel and launch line, at the largest shortfall of any of its block sizes."""
    worst: dict[object, tuple[int, Diagnostic]] = {}
    for kernel in evidence.kernels_of(CudaKernel):
        requested, needed = kernel.forward.requested, kernel.forward.needed
        if requested is None or needed is None:
            continue
        key = kernel.span, kernel.overload, kernel.launch
        if needed - requested > (worst[key][0] if key in worst else 0):
            worst[key] = needed - requested, _short_launch(kernel, requested, needed)
    return (diagnostic for _, diagnostic in worst.values())


def _short_launch(kernel: CudaKernel, requested: int, needed: int) -> Diagnostic:
    at_least = "" if kernel.forward.needed_exact else "at least "
    message = f"{kernel.title} needs {at_least}{needed:,} B of dynamic shared memory, but is given {requested:,} B"
    advice = f"launch it with {at_least}{needed:,} B"
    if requested == 0:
        advice += ", as the third argument of `<<<grid, block, bytes>>>`"
    elif needed % requested == 0 and needed // requested in _ELEMENT_SIZES:
        advice += f". That is {needed // requested} times as much: is this a count, or the size of a narrower type?"
    if needed + kernel.forward.static.low > STATIC_LIMIT:
        advice += " (above 48 KiB, also set cudaFuncAttributeMaxDynamicSharedMemorySize)"
    labels = kernel.binary.furthest_access
    return on_kernel(kernel, "under-allocation", message, direction="forward", labels=labels, help=advice)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    yield from _check_executions(evidence)
    yield from _check_launch_bytes(evidence)
    for kernel, direction, usage in evidence.passes():
        if isinstance(kernel, CudaKernel) or usage.requested is None or usage.needed is None:
            continue
        if usage.needed > usage.requested and (not kernel.probed or direction in kernel.short_at_every_size):
            yield _stack_diagnostic(kernel, direction, usage, usage.needed - usage.requested)


def _stack_diagnostic(kernel: Kernel, direction: Direction, usage: Pass, shortfall: int) -> Diagnostic:
    causes: list[Cause] = []
    for cause in sorted(_suspects(usage, direction), key=lambda cause: cause.rank):
        if sum(each.size for each in causes) < shortfall:
            causes.append(cause)
    frames = usage.peak_frames()
    labels = {label.span: label for cause in reversed(causes) for label in cause.labels}
    for caller, call, callee in zip(frames, usage.chain, frames[1:], strict=False):
        labels.setdefault(call.span, Label(call.span, f"`{caller.name}` calls `{callee.name}`"))
    subject = kernel.subject(direction)
    message = (
        f"{subject} needs {'' if usage.needed_exact else 'at least '}{usage.needed:,} B of shared memory, "
        f"but {kernel.toolchain} requests {usage.requested:,} B ({shortfall:,} B short)"
    )
    if len(frames) > 1:
        message += f"; the peak is in {' > '.join(frame.name for frame in frames)}"
    helper = causes[0].late if causes and all(cause.late for cause in causes) else None
    return on_kernel(
        kernel,
        RULE.name,
        message,
        direction=direction,
        labels=labels.values(),
        help=_advice(kernel, causes, helper),
        remedies=_remedies(kernel, direction, usage, helper),
    )


def _suspects(usage: Pass, direction: Direction) -> Iterator[Cause]:
    frames = usage.peak_frames()
    calls: list[Call | None] = [None, *usage.chain]
    for depth, (call, frame) in enumerate(zip(calls, frames, strict=False)):
        below = sum(each.size for each in frames[depth:])
        if call is not None and call.kind in _MISSED_CALLS:
            rank, text = _MISSED_CALLS[call.kind]
            yield Cause(
                rank, below, [*_held(frames[depth:]), Label(call.span, text.format(name=frame.name))], call.kind
            )
        elif call is not None and call.kind == "helper" and direction == "backward":
            text = f"the backward pass runs `{frame.name}` again here, and Warp leaves that out of the request"
            yield Cause(4, below, [*_held(frames[depth:]), Label(call.span, text)], call.kind)
        for buffer in frame.buffers:
            missing = Label(buffer.span, f"{buffer.size:,} B in `{frame.name}`, missing from the request")
            if buffer.kind == "native":
                yield Cause(0, buffer.size, [missing])
            elif depth and buffer.promotion and buffer.promotion.late:
                moved = Label(buffer.promotion.span, "moves that tile to shared memory after the call was sized")
                yield Cause(1, buffer.size, [missing, moved], "late-promotion", frame)


def _held(frames: list[Frame]) -> list[Label]:
    held = [(frame, buffer) for frame in frames for buffer in frame.buffers if buffer.kind != "gradient"]
    labels = []
    for frame, buffer in sorted(held, key=lambda pair: -pair[1].size)[:_MOST_BUFFERS_SHOWN]:
        has_gradient = buffer.kind == "tile" and any(each.kind == "gradient" for each in frame.buffers)
        gradient = ", and as much again for its gradient" if has_gradient else ""
        labels.append(Label(buffer.span, f"{buffer.size:,} B{gradient}"))
    return labels


def _advice(kernel: Kernel, causes: list[Cause], helper: Frame | None) -> str:
    if helper is not None:
        advice = f"have `{helper.name.removeprefix('adjoint of ')}` return a tile that it puts in shared memory itself"
    else:
        advice = f"call a `@wp.func` that holds an unused shared tile once in `{kernel.name}`, so that Warp counts it"
    if causes and all(cause.kind in kernel.upgrades for cause in causes):
        return f"upgrade to Warp {max(kernel.upgrades[cause.kind] for cause in causes)}, or {advice}"
    return advice


def _remedies(kernel: Kernel, direction: Direction, usage: Pass, helper: Frame | None) -> Iterator[Remedy]:
    if helper is not None:
        yield ReturnCopy(helper.span)
    if not kernel.probed:  # a guessed size must not reach the source
        # Warp requests the kernel's own tiles plus its largest callee, and doubles a callee for the backward pass.
        missing = (usage.needed or 0) - usage.frames[0].size
        yield Reserve(kernel.span, missing // 2 if direction == "backward" else missing)


RULE = Rule("under-allocation", "error", EXPLANATION, EXAMPLE, check)
