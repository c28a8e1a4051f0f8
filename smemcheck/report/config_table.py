"""This module holds the table of a specialised kernel's configs by GPU."""

import re
import textwrap
from collections.abc import Sequence

from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Kernel
from smemcheck.model.source import Span
from smemcheck.model.specialization import TENSOR_MEMORY_COLUMNS, TritonKernel

_WIDTH = 120
_MOST_COLUMNS = 6  # beyond that, constants that all rows share are said once
_MOST_ROWS = 12


def config_table(kernels: Sequence[Kernel], settings: Settings) -> str:
    """Return one table for each kernel and specialisation of its arguments. Empty if there are no such kernels."""
    groups: dict[tuple[Span, str], list[TritonKernel]] = {}
    for kernel in kernels:
        if isinstance(kernel, TritonKernel):
            # A descriptor's type holds its block shape, which belongs to the config.
            groups.setdefault((kernel.span, re.sub(r"\[[\d, ]*\]", "", kernel.overload)), []).append(kernel)
    spans = [span for span, _ in groups]
    return "\n\n".join(
        _table(rows, signature if spans.count(span) > 1 else "", settings) for (span, signature), rows in groups.items()
    )


def _table(kernels: list[TritonKernel], signature: str, settings: Settings) -> str:
    first = kernels[0]
    names = list(dict.fromkeys(name for kernel in kernels for name in kernel.arguments))
    remarks = [f"for {signature}"] if signature else []
    if len(names) > _MOST_COLUMNS:
        shared = [name for name in names if name != "num_stages" and len({_value(each, name) for each in kernels}) == 1]
        names = [name for name in names if name not in shared]
        if shared:
            remarks.append("with " + ", ".join(f"{name}={_value(first, name)}" for name in shared))
    gpus = [gpu for gpu in settings.targets if any(gpu in settings.targets_of(kernel) for kernel in kernels)]
    configs: dict[tuple[str, ...], list[TritonKernel]] = {}
    for kernel in kernels:
        configs.setdefault(tuple(_value(kernel, name) for name in names), []).append(kernel)
    largest = sorted(configs, key=lambda config: -max(each.forward.dynamic for each in configs[config]))[:_MOST_ROWS]
    if len(configs) > _MOST_ROWS:
        remarks.append(f"the {_MOST_ROWS} largest of {len(configs)} configs; `--format json` lists all")
    rows = [[*names, *(f"{gpu.name}     " for gpu in gpus)]]
    for config in filter(largest.__contains__, configs):
        cells = {gpu: _cell(kernel, gpu) for kernel in configs[config] for gpu in settings.targets_of(kernel)}
        rows.append([*config, *(cells.get(gpu, "-     ") for gpu in gpus)])
    rows.append([*[""] * (len(names) - 1), "limit", *(f"{gpu.limit:,} B     " for gpu in gpus)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"{first.name} ({first.span}, {first.toolchain})"]
    lines += [textwrap.fill(remark, _WIDTH, initial_indent="  ", subsequent_indent="    ") for remark in remarks]
    lines += ["  " + "  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]
    return "\n".join(lines)


def _value(kernel: Kernel, name: str) -> str:
    return str(kernel.arguments.get(name, "-"))


def _cell(kernel: TritonKernel, gpu: Gpu) -> str:
    """Five characters at its end are kept for the verdict, so that the figures line up."""
    if kernel.forward.needed is None:
        return "unknown     "
    columns = kernel.specialization.tensor_memory
    over = kernel.forward.needed > gpu.limit or columns > TENSOR_MEMORY_COLUMNS
    tensor_memory = f"{columns} columns, " if columns else ""
    return f"{tensor_memory}{kernel.forward.needed:,} B {'over' if over else '    '}"
