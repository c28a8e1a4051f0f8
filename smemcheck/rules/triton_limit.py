"""The `over-limit` rule for Triton, where an autotuner can do without some of its configs."""

from collections.abc import Iterator, Sequence

from smemcheck.core.findings import Finding, Severity, finding_on
from smemcheck.core.fit import targets_of
from smemcheck.core.gpus import Gpu
from smemcheck.core.model import Kernel
from smemcheck.core.settings import Settings
from smemcheck.core.triton_facts import TENSOR_MEMORY_COLUMNS, TritonFacts


def check(kernels: Sequence[Kernel], settings: Settings) -> Iterator[Finding]:
    choices: dict[tuple[object, ...], tuple[Gpu, dict[str, Kernel]]] = {}
    for kernel in kernels:
        if kernel.backend == "triton":
            config = repr((kernel.arguments, kernel.overload))
            for gpu in targets_of(kernel, settings):
                key = kernel.span, gpu.name, _facts(kernel).tuning or (config, kernel.forward.needed)
                choices.setdefault(key, (gpu, {}))[1].setdefault(config, kernel)
    findings = (_finding(list(configs.values()), gpu) for gpu, configs in choices.values())
    # Launches that Triton specialises differently often come to the same bytes, and so to the same words.
    yield from {(each.file, each.line, each.message): each for each in reversed(list(filter(None, findings)))}.values()


def _facts(kernel: Kernel) -> TritonFacts:
    return kernel.triton or TritonFacts()


def _excess(kernel: Kernel, gpu: Gpu) -> str:
    """What it needs too much of, or nothing."""
    shared, columns = kernel.forward.dynamic, _facts(kernel).tensor_memory
    parts = [f"{shared:,} B of shared memory"] if shared > gpu.limit else []
    parts += [f"{columns:,} columns of tensor memory"] if columns > TENSOR_MEMORY_COLUMNS else []
    return " and ".join(parts)


def _limits(over: list[Kernel], gpu: Gpu) -> str:
    parts = [f"{gpu.limit:,} B"] if any(each.forward.dynamic > gpu.limit for each in over) else []
    if any(_facts(each).tensor_memory > TENSOR_MEMORY_COLUMNS for each in over):
        parts.append(f"{TENSOR_MEMORY_COLUMNS} columns")
    return " and ".join(parts)


def _config(kernel: Kernel) -> str:
    tuned = _facts(kernel).tuned
    return ", ".join(f"{name}={value}" for name, value in kernel.arguments.items() if name in tuned or not tuned)


def _remedy(kernel: Kernel, gpu: Gpu) -> str:
    if kernel.forward.dynamic <= gpu.limit:
        return "a smaller accumulator block"
    return "fewer `num_stages` or smaller blocks" if kernel.arguments.get("num_stages") != 1 else "smaller blocks"


def _finding(configs: list[Kernel], gpu: Gpu) -> Finding | None:
    over = [each for each in configs if _excess(each, gpu)]
    if not over:
        return None
    first, limits = over[0], _limits(over, gpu)
    listed = "; ".join(f"({_config(each)}) needs {_excess(each, gpu)}" for each in over)
    fails = len(over) == len(configs) and _facts(first).launched
    if len(configs) == 1:
        message = f"`{first.name}` {listed}, but {gpu.name} allows {limits}"
        message += "" if fails else " (it was compiled, but not launched)"
        remedy = f"the launch raises `OutOfResources`: use {_remedy(first, gpu)} on {gpu.name}"
    elif fails:
        message = f"none of the {len(configs)} configs of `{first.name}` fits the {limits} of {gpu.name}: {listed}"
        remedy = f"the launch raises `OutOfResources`: add a config with {_remedy(first, gpu)}"
    else:
        verb = "does" if len(over) == 1 else "do"
        which = f"{len(over)} of the {len(configs)} configs of `{first.name}`"
        message = f"{which} {verb} not fit the {limits} of {gpu.name}: {listed}"
        remedy = "the autotuner compiles these and silently skips them: drop them on this GPU with `prune_configs_by`"
    severity: Severity = "error" if fails else "warning"
    return finding_on(first, "over-limit", message, direction="forward", gpu=gpu.name, help=remedy, severity=severity)
