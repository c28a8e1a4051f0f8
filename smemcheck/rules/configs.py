"""The part of `over-limit` that is about kernels which are compiled for each launch, perhaps by an autotuner."""

from collections.abc import Iterator, Sequence

from smemcheck.model.diagnostics import Diagnostic, Severity, on_kernel
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Gap, Kernel
from smemcheck.model.source import Span
from smemcheck.model.specialization import TENSOR_MEMORY_COLUMNS, Caught, Specialization
from smemcheck.rule_support.rule import Evidence

_MOST_LISTED = 2
_LONGEST_CONFIG = 80


def check_configs(evidence: Evidence) -> Iterator[Diagnostic]:
    """An autotuner can do without some of its configs, so those of one launch are judged together."""
    choices: dict[tuple[Gpu, Span, object], dict[str, Kernel]] = {}
    for kernel in evidence.kernels:
        if kernel.specialization is None:
            continue
        config = repr((kernel.arguments, kernel.overload))
        launch = kernel.specialization.tuning or (config, kernel.forward.needed, kernel.specialization.caught)
        for gpu in evidence.settings.targets_of(kernel):
            choices.setdefault((gpu, kernel.span, launch), {}).setdefault(config, kernel)
    # Launches that are specialised differently often come to the same bytes, and so to the same words.
    said = set()
    for (gpu, span, _), configs in choices.items():
        diagnostic = _diagnostic(list(configs.values()), gpu, evidence.gaps)
        if diagnostic is not None and (span, diagnostic.message) not in said:
            said.add((span, diagnostic.message))
            yield diagnostic


def _diagnostic(configs: list[Kernel], gpu: Gpu, gaps: Sequence[Gap]) -> Diagnostic | None:
    over = sorted((each for each in configs if _excess(each, gpu)), key=lambda each: each.forward.dynamic)
    if not over:
        return None
    smallest, limits = over[0], _limits(over, gpu)
    facts, listed = _facts(smallest), _listed(over, gpu)
    severity: Severity = "error"
    advice = f"the launch raises `OutOfResources`: {_remedy(smallest, gpu)}"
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
        severity, advice = "warning", f"to save that compile, {_remedy(smallest, gpu)}"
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


def _facts(kernel: Kernel) -> Specialization:
    return kernel.specialization or Specialization()


def _excess(kernel: Kernel, gpu: Gpu) -> str:
    """What it needs too much of, or nothing."""
    shared, columns = kernel.forward.dynamic, _facts(kernel).tensor_memory
    parts = []
    if shared > gpu.limit:
        parts.append(f"{shared:,} B of shared memory")
    if columns > TENSOR_MEMORY_COLUMNS:
        parts.append(f"{columns:,} columns of tensor memory")
    return " and ".join(parts)


def _limits(over: list[Kernel], gpu: Gpu) -> str:
    parts = []
    if any(each.forward.dynamic > gpu.limit for each in over):
        parts.append(f"{gpu.limit:,} B")
    if any(_facts(each).tensor_memory > TENSOR_MEMORY_COLUMNS for each in over):
        parts.append(f"{TENSOR_MEMORY_COLUMNS} columns")
    return " and ".join(parts)


def _listed(over: list[Kernel], gpu: Gpu) -> str:
    parts = [f"({_config(each)}) needs {_excess(each, gpu)}" for each in over[:_MOST_LISTED]]
    if len(over) > _MOST_LISTED:
        parts.append(f"and {len(over) - _MOST_LISTED} more")
    return "; ".join(parts)


def _config(kernel: Kernel) -> str:
    """A kernel may have dozens of constants. Its block sizes tend to come last, before `num_stages`."""
    tuned = _facts(kernel).tuned
    text = ", ".join(f"{name}={value}" for name, value in kernel.arguments.items() if name in tuned or not tuned)
    if len(text) > _LONGEST_CONFIG:
        return "..., " + text[-_LONGEST_CONFIG:].partition(", ")[2]
    return text


def _remedy(kernel: Kernel, gpu: Gpu) -> str:
    stages = _facts(kernel).fitting_stages
    if kernel.forward.dynamic <= gpu.limit:
        return "use a smaller accumulator block"
    if stages is None:
        return "use fewer `num_stages` or smaller blocks"
    if stages == 0:
        return f"use smaller blocks, as no `num_stages` fits {gpu.name}"
    return f"use `num_stages={stages}`, which fits {gpu.name}, or smaller blocks"
