"""This module holds the figures that the editor shows in the text: each tile's bytes, and each kernel's total."""

from collections import Counter
from typing import NamedTuple

from smemcheck.config.settings import Settings
from smemcheck.lsp.checking import Snapshot
from smemcheck.model import fit, memory_map
from smemcheck.model.frames import Buffer
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.source import Span


class Note(NamedTuple):
    span: Span
    label: str
    detail: str = ""


def tile_notes(snapshot: Snapshot) -> list[Note]:
    """Where a place has several sizes, as in a factory, the largest stands for them."""
    sizes: dict[Span, set[tuple[int, int]]] = {}
    examples: dict[Span, Buffer] = {}
    passes = [usage for kernel in snapshot.judged.measured if not kernel.probed for _, usage in kernel.passes()]
    for frame in (frame for usage in passes for frame in usage.frames):
        buffers = [each for each in frame.buffers if each.kind != "gradient" and each.span.file == snapshot.file]
        for span, count in Counter(each.span for each in buffers).items():
            here = [each for each in buffers if each.span == span]
            sizes.setdefault(span, set()).add((sum(each.size for each in here), count))
            examples[span] = here[0]
    notes = []
    for span, seen in sizes.items():
        size, count = max(seen)
        label = f"up to {size:,} B" if len(seen) > 1 else f"{size:,} B"
        if count > 1:
            label += f" in {count} tiles"
        notes.append(Note(span, label, memory_map.reason(examples[span])))
    return notes


def kernel_notes(snapshot: Snapshot) -> list[Note]:
    instances: dict[Span, list[Kernel]] = {}
    for kernel in snapshot.judged.measured:
        if kernel.span.file == snapshot.file and kernel.forward.requested is not None and kernel.takes_memory:
            instances.setdefault(kernel.span, []).append(kernel)
    return [Note(span, _total(kernels, snapshot.judged.settings)) for span, kernels in instances.items()]


def _total(instances: list[Kernel], settings: Settings) -> str:
    kernel = max(instances, key=lambda each: each.forward.dynamic)
    label = f"{kernel.forward.dynamic:,} B dynamic"
    if kernel.backward is not None:
        label += f", {kernel.backward.dynamic:,} B backward"
    if kernel.arguments:
        arguments = ", ".join(f"{name}={value}" for name, value in kernel.arguments.items())
        label += f" with guessed {arguments}" if kernel.probed else f" with {arguments}"
    passes, targets = [usage for _, usage in kernel.passes()], settings.targets_of(kernel)
    if settings.gpus:
        return f"{label}: {'; '.join(_against(passes, gpu) for gpu in targets)}"
    over = [gpu for gpu in targets if not all(fit.fits(usage, gpu) for usage in passes)]
    if over == targets:
        return f"{label}: fits no known GPU"
    if over:
        return f"{label}: too much for {', '.join(gpu.name for gpu in over)}"
    is_certain = not any(fit.in_doubt(usage, gpu) for usage in passes for gpu in targets)
    return f"{label}: {'fits' if is_certain else 'may fit'} every known GPU"


def _against(passes: list[Pass], gpu: Gpu) -> str:
    """Describe the larger pass, with its static memory."""
    used = max(sum(fit.bytes_on(usage, gpu)) for usage in passes)
    if used > gpu.limit:
        return f"{used:,} of {gpu.limit:,} B on {gpu.name}, {used - gpu.limit:,} B over"
    if not all(fit.fits(usage, gpu) for usage in passes):
        return f"too much static memory for {gpu.name}"
    return f"{used:,} of {gpu.limit:,} B on {gpu.name}"
