"""This module renders kernels' figures, as text."""

from collections.abc import Sequence

from smemcheck.config.settings import Settings
from smemcheck.model import fit
from smemcheck.model.gpus import KNOWN, Gpu
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.report.prose import WIDTH, clipped, printable, wrapped

PROBED = "probed with guessed arguments"


def kernel_text(kernel: Kernel, settings: Settings) -> str:
    head = kernel_heading(kernel)
    statics = [static for _, usage in kernel.passes() for static in (usage.static, *usage.static_by_gpu.values())]
    if not kernel.takes_memory and not kernel.gaps and not any(each.low for each in statics):
        return wrapped(f"{head}: takes no shared memory", indent="    ")
    lines = [wrapped(head, indent="    ")]
    for name, usage in kernel.passes():
        lines.append(wrapped(pass_line(kernel, usage, settings), f"  {name:<8}  ", " " * 12))
    return "\n".join(lines)


def kernel_heading(kernel: Kernel) -> str:
    head = f"{kernel.span}: {kernel.title}"
    if kernel.probed:
        head += f", {PROBED}"
    if kernel.block_dim:
        head += f", block_dim {kernel.block_dim}"
        if kernel.block_dim_origin:
            head += f" (from {kernel.block_dim_origin})"
    if kernel.other_block_dims:
        head += f", also checked at {', '.join(map(str, kernel.other_block_dims))}"
    if kernel.launch:
        head += f", launched at {kernel.launch}"
    if kernel.test:
        head += f" by {kernel.test}"
    return head


def pass_line(kernel: Kernel, usage: Pass, settings: Settings) -> str:
    targets = settings.targets_of(kernel)
    statics = [usage.static_on(gpu.name) for gpu in targets if not gpu.is_cpu] or [usage.static]
    static = max(statics, key=lambda each: (each.low, each.exact))
    needed = _size(usage.needed)
    if usage.needed is not None and not usage.needed_exact:
        needed = f"at least {needed} (a lower bound, no proof of safety)"
    static_size = _size(static.low) if static.exact else f"at least {_size(static.low)}"
    figures = f"requests {_size(usage.requested)}, needs {needed}, static {static_size}"
    if kernel.probed:
        return f"{figures}; real arguments decide the fit"
    return f"{figures}; {_verdicts(usage, targets)}"


def _size(size: int | None) -> str:
    return "an unknown size" if size is None else f"{size:,} B"


def gpu_names(names: Sequence[str]) -> str:
    return "every known GPU" if set(names) == {gpu.name for gpu in KNOWN} else " ".join(names)


def _verdicts(usage: Pass, targets: Sequence[Gpu]) -> str:
    names: dict[str, list[str]] = {}
    for gpu in targets:
        names.setdefault(_verdict(usage, gpu), []).append(gpu.name)
    text = "; ".join(f"{verdict} {gpu_names(gpus)}" for verdict, gpus in names.items())
    return text.replace("does not fit every", "fits no").replace("no verdict for every known", "no verdict for any")


def _verdict(usage: Pass, gpu: Gpu) -> str:
    if not fit.fits(usage, gpu):
        return "does not fit"
    if (usage.cpu_needed if gpu.is_cpu else usage.requested) is None:
        return "no verdict for"
    return "may fit, depending on its exact static bytes," if fit.in_doubt(usage, gpu) else "fits"


def tightest_text(kernels: Sequence[Kernel], settings: Settings, most: int) -> str:
    """Return the definitions that come nearest to a limit, each at its largest."""
    shares = []
    for kernel in kernels:
        passes = [usage for name, usage in kernel.passes() if name == "forward" or kernel.backward_use != "unused"]
        for gpu in settings.targets_of(kernel) if settings.gpus else [max(settings.targets, key=_limit)]:
            used = max(sum(fit.bytes_on(usage, gpu)) for usage in passes)
            shares.append((used / gpu.limit, used, gpu, kernel))
    lines: dict[object, str] = {}
    for share, used, gpu, kernel in sorted(shares, key=lambda each: -each[0]):
        line = f"  {share:4.0%} of {gpu.name}  {used:>9,} B  {kernel.span}: {kernel.title}"
        lines.setdefault(kernel.span, clipped(printable(line), WIDTH))
    return "\n".join(list(lines.values())[:most])


def _limit(gpu: Gpu) -> int:
    return gpu.limit
