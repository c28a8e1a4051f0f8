"""The table of Triton configs by GPU."""

import re
from collections.abc import Sequence

from smemcheck.core.fit import targets_of
from smemcheck.core.gpus import Gpu
from smemcheck.core.model import Kernel
from smemcheck.core.settings import Settings
from smemcheck.core.source import Span
from smemcheck.core.triton_facts import TENSOR_MEMORY_COLUMNS


def config_table(kernels: Sequence[Kernel], settings: Settings) -> str:
    """One table for each kernel and specialisation of its arguments. Empty if there are no Triton kernels."""
    groups: dict[tuple[Span, str], list[Kernel]] = {}
    for kernel in kernels:
        if kernel.backend == "triton":
            # A descriptor's type holds its block shape, which belongs to the config.
            groups.setdefault((kernel.span, re.sub(r"\[[\d, ]*\]", "", kernel.overload)), []).append(kernel)
    spans = [span for span, _ in groups]
    return "\n\n".join(
        _table(rows, signature if spans.count(span) > 1 else "", settings) for (span, signature), rows in groups.items()
    )


def _table(kernels: list[Kernel], signature: str, settings: Settings) -> str:
    first = kernels[0]
    names = list(dict.fromkeys(name for kernel in kernels for name in kernel.arguments))
    gpus = [gpu for gpu in settings.targets if any(gpu in targets_of(kernel, settings) for kernel in kernels)]
    cells: dict[tuple[str, ...], dict[str, str]] = {}
    for kernel in kernels:
        config = tuple(str(kernel.arguments.get(name, "-")) for name in names)
        cells.setdefault(config, {}).update({gpu.name: _cell(kernel, gpu) for gpu in targets_of(kernel, settings)})
    rows = [
        [*names, *(f"{gpu.name}     " for gpu in gpus)],
        *([*config, *(found.get(gpu.name, "-     ") for gpu in gpus)] for config, found in cells.items()),
        [*[""] * (len(names) - 1), "limit", *(f"{gpu.limit:,} B     " for gpu in gpus)],
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]
    return "\n".join(
        [f"{first.name} ({first.span}, {first.toolchain})", *([f"  for {signature}"] if signature else []), *lines]
    )


def _cell(kernel: Kernel, gpu: Gpu) -> str:
    """Five characters at its end are kept for the verdict, so that the figures line up."""
    if kernel.forward.needed is None:
        return "unknown     "
    columns = kernel.triton.tensor_memory if kernel.triton else 0
    over = kernel.forward.needed > gpu.limit or columns > TENSOR_MEMORY_COLUMNS
    tensor_memory = f"{columns} columns, " if columns else ""
    return f"{tensor_memory}{kernel.forward.needed:,} B {'over' if over else '    '}"
