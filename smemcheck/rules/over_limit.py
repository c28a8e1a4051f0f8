"""This module defines the `over-limit` rule."""

from collections.abc import Iterator, Sequence

from smemcheck.config.settings import Settings
from smemcheck.model import fit
from smemcheck.model.diagnostics import Diagnostic, Severity, on_kernel
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Direction, Gap, Kernel, Pass
from smemcheck.model.source import Label, Span
from smemcheck.model.specialization import TENSOR_MEMORY_COLUMNS, Caught, TritonKernel
from smemcheck.rule_support.commands import explain_command
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.shrinking import ways_to_shrink, without_backward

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
_MOST_LISTED = 2
_LONGEST_CONFIG = 80


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    settings = evidence.settings
    yield from _check_configs(evidence)
    for kernel, direction, usage in evidence.passes():
        if isinstance(kernel, TritonKernel) or kernel.probed:  # a guessed size says nothing of the real one
            continue
        for gpu in _to_report(kernel, usage, settings):
            yield _diagnostic(kernel, direction, gpu, settings)
    yield from _blocked(evidence)


def _to_report(kernel: Kernel, usage: Pass, settings: Settings) -> list[Gpu]:
    """Return each named target that it does not fit. With none named, the largest, if it fits none."""
    targets = settings.targets_of(kernel)
    over = [gpu for gpu in targets if not fit.fits(usage, gpu)]
    if settings.gpus or not over:
        return over
    return [max(over, key=lambda gpu: gpu.limit)] if over == targets else []


def _blocked(evidence: Evidence) -> Iterator[Diagnostic]:
    """Report it once for each sibling and block_dim, unless that sibling is reported for itself."""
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


def _check_configs(evidence: Evidence) -> Iterator[Diagnostic]:
    """An autotuner can do without some of its configs, so those of one launch are judged together."""
    choices: dict[tuple[Gpu, Span, object], dict[str, TritonKernel]] = {}
    for kernel in evidence.kernels_of(TritonKernel):
        config = repr((kernel.arguments, kernel.overload))
        launch = kernel.specialization.tuning or (config, kernel.forward.needed, kernel.specialization.caught)
        for gpu in evidence.settings.targets_of(kernel):
            choices.setdefault((gpu, kernel.span, launch), {}).setdefault(config, kernel)
    # Launches that are specialised differently often come to the same bytes, and so to the same words.
    said = set()
    for (gpu, span, _), configs in choices.items():
        diagnostic = _config_diagnostic(list(configs.values()), gpu, evidence.gaps)
        if diagnostic is not None and (span, diagnostic.message) not in said:
            said.add((span, diagnostic.message))
            yield diagnostic


def _config_diagnostic(configs: list[TritonKernel], gpu: Gpu, gaps: Sequence[Gap]) -> Diagnostic | None:
    over = sorted((each for each in configs if _excess(each, gpu)), key=lambda each: each.forward.dynamic)
    if not over:
        return None
    smallest, limits = over[0], _limits(over, gpu)
    facts, listed = smallest.specialization, _listed(over, gpu)
    severity: Severity = "error"
    advice = f"the launch raises `OutOfResources`: {_config_advice(smallest, gpu)}"
    if len(configs) == 1:
        message = f"`{smallest.name}` {listed}, but {gpu.name} allows {limits}"
    elif len(over) == len(configs):
        message = f"none of the {len(configs)} configs of `{smallest.name}` fits the {limits} of {gpu.name}: {listed}"
    else:
        severity, verb = "warning", "does" if len(over) == 1 else "do"
        which = f"{len(over)} of the {len(configs)} configs of `{smallest.name}`"
        message = f"{which} {verb} not fit the {limits} of {gpu.name}: {listed}"
        advice = "the autotuner compiles these and silently skips them: drop them on this GPU with `prune_configs_by`"
    if facts.caught and _is_survived(facts.caught, smallest.launch, gaps):
        severity, advice = "warning", f"to save that compile, {_config_advice(smallest, gpu)}"
        message += f" (line {facts.caught.handler.line} catches the error)"
    elif not facts.launched:
        severity = "warning"
        message += " (it was compiled, but not launched)"
    return on_kernel(smallest, "over-limit", message, direction="forward", gpu=gpu.name, help=advice, severity=severity)


def _is_survived(caught: Caught, launch: Span | None, gaps: Sequence[Gap]) -> bool:
    """A handler that names the error may fall back on another library, unless the program then gives up."""
    files = {span.file for span in (caught.handler, launch) if span}
    gave_up = any(gap.span and gap.span.file in files for gap in gaps)
    return caught.retried or (caught.by_name and not gave_up)


def _excess(kernel: TritonKernel, gpu: Gpu) -> str:
    """Return what it needs too much of, or nothing."""
    shared, columns = kernel.forward.dynamic, kernel.specialization.tensor_memory
    parts = []
    if shared > gpu.limit:
        parts.append(f"{shared:,} B of shared memory")
    if columns > TENSOR_MEMORY_COLUMNS:
        parts.append(f"{columns:,} columns of tensor memory")
    return " and ".join(parts)


def _limits(over: list[TritonKernel], gpu: Gpu) -> str:
    parts = []
    if any(each.forward.dynamic > gpu.limit for each in over):
        parts.append(f"{gpu.limit:,} B")
    if any(each.specialization.tensor_memory > TENSOR_MEMORY_COLUMNS for each in over):
        parts.append(f"{TENSOR_MEMORY_COLUMNS} columns")
    return " and ".join(parts)


def _listed(over: list[TritonKernel], gpu: Gpu) -> str:
    parts = [f"({_config(each)}) needs {_excess(each, gpu)}" for each in over[:_MOST_LISTED]]
    if len(over) > _MOST_LISTED:
        parts.append(f"and {len(over) - _MOST_LISTED} more")
    return "; ".join(parts)


def _config(kernel: TritonKernel) -> str:
    """A kernel may have dozens of constants. Its block sizes tend to come last, before `num_stages`."""
    tuned = kernel.specialization.tuned
    text = ", ".join(f"{name}={value}" for name, value in kernel.arguments.items() if name in tuned or not tuned)
    if len(text) > _LONGEST_CONFIG:
        return "..., " + text[-_LONGEST_CONFIG:].partition(", ")[2]
    return text


def _config_advice(kernel: TritonKernel, gpu: Gpu) -> str:
    stages = kernel.specialization.fitting_stages
    if kernel.forward.dynamic <= gpu.limit:
        return "use a smaller accumulator block"
    if stages is None:
        return "use fewer `num_stages` or smaller blocks"
    if stages == 0:
        return f"use smaller blocks, as no `num_stages` fits {gpu.name}"
    return f"use `num_stages={stages}`, which fits {gpu.name}, or smaller blocks"


RULE = Rule("over-limit", "error", EXPLANATION, EXAMPLE, check)
