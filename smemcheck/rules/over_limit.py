"""over-limit"""

from collections.abc import Iterator

from smemcheck.config.settings import Settings
from smemcheck.model import fit
from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Direction, Kernel, Pass
from smemcheck.model.source import Label, Span
from smemcheck.rule_support.commands import explain_command
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.shrinking import ways_to_shrink, without_backward
from smemcheck.rules.configs import check_configs

EXPLANATION = """A kernel does not fit a target.

A block's dynamic and static shared memory together must not pass the GPU's limit, static memory alone must not pass
48 KiB, and on the CPU tiles must fit a 256 KiB arena. Otherwise the compile or the launch is refused.
Static memory over its cap stops the whole module from compiling, even in a backward pass that is never launched.

Use smaller tiles or fewer of them: `smemcheck explain` shows where the bytes go. If only the backward pass is over
and you take no gradients, set `enable_backward=False`."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def stage(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_load(src, shape=32768, storage="shared"))
""",
    old="32768",
    new="16384",
    command="smemcheck check example.py --gpu rtx4090",
)

_MOST_BUFFERS_SHOWN = 3


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    settings = evidence.settings
    yield from check_configs(evidence)
    for kernel, direction, usage in evidence.passes():
        if kernel.specialization or kernel.probed:  # a guessed size says nothing of the real one
            continue
        for gpu in _to_report(kernel, usage, settings):
            yield _diagnostic(kernel, direction, gpu, settings)
    yield from _blocked(evidence)


def _to_report(kernel: Kernel, usage: Pass, settings: Settings) -> list[Gpu]:
    """Each named target that it does not fit. With none named, the largest, if it fits none."""
    targets = settings.targets_of(kernel)
    over = [gpu for gpu in targets if not fit.fits(usage, gpu)]
    if settings.gpus or not over:
        return over
    return [max(over, key=lambda gpu: gpu.limit)] if over == targets else []


def _blocked(evidence: Evidence) -> Iterator[Diagnostic]:
    """Once for each sibling and block_dim, unless that sibling is reported for itself."""
    settings = evidence.settings
    judged = [kernel for kernel in evidence.kernels if not kernel.probed]
    told = {(kernel.span, kernel.block_dim) for kernel in judged}
    for kernel in judged:
        for blocker in kernel.blockers:
            over = _to_report(kernel, blocker.usage, settings)
            if not over or (blocker.span, kernel.block_dim) in told:
                continue
            told.add((blocker.span, kernel.block_dim))
            static, cap = fit.bytes_on(blocker.usage, over[0])[1], fit.static_cap(blocker.usage, over[0])
            yield on_kernel(
                kernel,
                RULE.name,
                f"the module of {kernel.title} does not compile for block_dim {kernel.block_dim}: {blocker.subject} "
                f"then has {static:,} B of static shared memory, and the cap on that is {cap:,} B",
                direction="forward",
                gpu=over[0].name if settings.gpus else None,
                labels=[Label(blocker.span, "Warp builds this for each block_dim that its module is launched with")],
                help='give one of the two a module of its own, with `module="unique"`, or lower block_dim',
            )


def _diagnostic(kernel: Kernel, direction: Direction, gpu: Gpu, settings: Settings) -> Diagnostic:
    named = bool(settings.gpus)
    usage, subject = dict(kernel.passes())[direction], kernel.subject(direction)
    dynamic, static = fit.bytes_on(usage, gpu)
    at_least = "" if gpu.is_cpu or usage.static_on(gpu.name).exact else "at least "
    excess = dynamic + static - gpu.limit
    cap = fit.static_cap(usage, gpu)
    # In a backward pass the cap comes first, since it stops forward launches too.
    static_only = excess <= 0 or (direction == "backward" and static > cap)
    if gpu.is_cpu:
        message = f"{subject} needs {dynamic:,} B for its tiles, and the CPU's arena holds {gpu.limit:,} B"
    elif static_only:
        excess = static - cap
        message = f"{subject} has {at_least}{static:,} B of static shared memory, and the cap on that is {cap:,} B"
    else:
        target = gpu.name if named else f"{gpu.name}, the largest of any known GPU,"
        message = (
            f"{subject} takes {dynamic:,} B of dynamic and {at_least}{static:,} B of static shared memory, "
            f"and the limit on {target} is {gpu.limit:,} B"
        )
    if not usage.frames:
        advice = f"shed {excess:,} B of shared memory, or drop this target"
    elif direction == "backward" and fit.fits(kernel.forward, gpu):
        advice = f"the forward pass fits: if you take no gradients, set `enable_backward=False`; else shed {excess:,} B"
        if static > cap:
            advice += ". Until then its module does not compile, for forward launches either"
    elif static_only:
        advice = (
            f"shed {excess:,} B: BVH queries take static memory for each thread, so lower block_dim from "
            f"{kernel.block_dim}; sorts, scans and native `__shared__` arrays take it for each element"
        )
        if gpu.arch >= 90:
            advice += '. Or set `wp.config.cuda_arch_suffix = "a"`, which lifts the cap on sm_90 and later'
    else:
        advice = f"shed {excess:,} B"
        if command := explain_command(kernel, gpu.name, settings):
            advice += f"; `{command}` shows where the bytes go"
    forward_excess = sum(fit.bytes_on(kernel.forward, gpu)) - gpu.limit
    remedies = ways_to_shrink(kernel, direction, excess=excess, forward_excess=forward_excess)
    if static > cap:  # no rewrite frees static memory
        remedies = without_backward(kernel) if fit.fits(kernel.forward, gpu) else []
    return on_kernel(
        kernel,
        RULE.name,
        f"{message} ({at_least}{excess:,} B over)",
        direction=direction,
        gpu=gpu.name if named else None,
        labels=[] if static_only else _largest(usage),
        help=advice,
        remedies=remedies,
        needs_launch=static <= cap,  # else its module does not compile
    )


def _largest(usage: Pass) -> list[Label]:
    by_span: dict[Span, list[int]] = {}
    for frame in usage.peak_frames():
        for buffer in frame.buffers:
            by_span.setdefault(buffer.span, []).append(buffer.size)
    labels = []
    for span, sizes in sorted(by_span.items(), key=lambda item: -sum(item[1]))[:_MOST_BUFFERS_SHOWN]:
        text = f"{sum(sizes):,} B"
        if len(sizes) > 1:
            text += f" in {len(sizes)} buffers"
        labels.append(Label(span, text))
    return labels


RULE = Rule("over-limit", "error", EXPLANATION, EXAMPLE, check)
