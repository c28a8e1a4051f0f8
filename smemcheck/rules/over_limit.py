"""over-limit"""

import shlex
from collections.abc import Iterator, Sequence

from smemcheck.core import fit
from smemcheck.core.findings import Finding, finding_on, titled
from smemcheck.core.gpus import Gpu
from smemcheck.core.model import Direction, Kernel, Pass
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label, shown_path
from smemcheck.rules import triton_limit
from smemcheck.rules.rule import Rule

EXPLANATION = """A kernel does not fit a target.

A block's dynamic and static shared memory together must not pass the GPU's limit, static memory alone must not pass
48 KiB, and on the CPU tiles must fit a 256 KiB arena. Otherwise the compile or the launch is refused.

Use smaller tiles or fewer of them: `smemcheck explain` shows where the bytes go. If only the backward pass is over
and you take no gradients, set `enable_backward=False`."""

_MOST_BUFFERS_SHOWN = 3


def check(kernels: Sequence[Kernel], settings: Settings) -> Iterator[Finding]:
    yield from triton_limit.check(kernels, settings)
    for kernel in kernels:
        targets = fit.targets_of(kernel, settings)
        for direction, usage in kernel.passes() if kernel.backend != "triton" else ():
            over = [gpu for gpu in targets if not fit.fits(usage, gpu)]
            if settings.gpus:
                yield from (_finding(kernel, direction, usage, gpu, named=True) for gpu in over)
            elif over and over == targets:
                yield _finding(kernel, direction, usage, max(over, key=lambda gpu: gpu.limit), named=False)


def _finding(kernel: Kernel, direction: Direction, usage: Pass, gpu: Gpu, named: bool) -> Finding:
    subject = f"the backward pass of {titled(kernel)}" if direction == "backward" else titled(kernel)
    dynamic, static = fit.bytes_on(usage, gpu)
    at_least = "" if usage.static_on(gpu.name).exact else "at least "
    target = gpu.name if named else f"{gpu.name}, the largest of any known GPU,"
    excess = dynamic + static - gpu.limit
    static_only = excess <= 0
    if gpu.is_cpu:
        message = f"{subject} needs {dynamic:,} B for its tiles, and the CPU's arena holds {gpu.limit:,} B"
    elif static_only:
        excess = static - gpu.static_limit
        message = f"{subject} has {static:,} B of static shared memory, and the cap on that is {gpu.static_limit:,} B"
    else:
        message = (
            f"{subject} takes {dynamic:,} B of dynamic and {at_least}{static:,} B of static shared memory, "
            f"and the limit on {target} is {gpu.limit:,} B"
        )
    if kernel.backend != "warp":
        advice = f"shed {excess:,} B of shared memory, or drop this target"
    elif direction == "backward" and fit.fits(kernel.forward, gpu):
        advice = f"the forward pass fits: if you take no gradients, set `enable_backward=False`; else shed {excess:,} B"
        advice += ". Until then its module does not compile, for forward launches either" * (static > gpu.static_limit)
    elif static_only:
        advice = (
            f"shed {excess:,} B: BVH queries take static memory for each thread, so lower block_dim from "
            f"{kernel.block_dim}; sorts, scans and native `__shared__` arrays take it for each element"
        )
    else:
        command = f"smemcheck explain {shown_path(kernel.span.file)}:{kernel.name}"
        if kernel.factory:
            given = (f"{name}={value}".replace(" ", "") for name, value in kernel.arguments.items())
            command = shlex.join(["smemcheck", "explain", kernel.factory, *given]).replace("[", "(").replace("]", ",)")
        advice = f"shed {excess:,} B; `{command} --block-dim {kernel.block_dim}` shows where the bytes go"
    related = [] if static_only else _largest(usage)
    message += f" ({at_least if not gpu.is_cpu else ''}{excess:,} B over)"
    return finding_on(
        kernel, RULE.name, message, direction=direction, gpu=gpu.name if named else None, related=related, help=advice
    )


def _largest(usage: Pass) -> list[Label]:
    by_span: dict[object, list[int]] = {}
    buffers = [buffer for frame in usage.peak_frames() for buffer in frame.buffers]
    for buffer in buffers:
        by_span.setdefault(buffer.span, []).append(buffer.size)
    spans = sorted(dict.fromkeys(buffer.span for buffer in buffers), key=lambda span: -sum(by_span[span]))
    return [
        Label(span, f"{sum(by_span[span]):,} B" + (f" in {count} buffers" if (count := len(by_span[span])) > 1 else ""))
        for span in spans[:_MOST_BUFFERS_SHOWN]
    ]


RULE = Rule("over-limit", EXPLANATION, check)
