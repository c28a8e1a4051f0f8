"""The closing summary. It is kept as JSON values, which travel from xdist's workers on their test reports."""

from typing import Any

from smemcheck.core import fit
from smemcheck.core.findings import titled
from smemcheck.project.judge import Judged

_TIGHTEST_SHOWN = 10
Entry = list[Any]


def entries_of(judged: Judged) -> list[Entry]:
    entries: list[Entry] = []
    for kernel in judged.kernels:
        place, targets = str(kernel.span), fit.targets_of(kernel, judged.settings)
        if kernel.takes_memory:
            entries.append(["unchecked" if kernel.gaps else "checked", place, kernel.name])
        # With no GPU named, a kernel is held only to the largest limit.
        gpus = targets if judged.settings.gpus else [max(targets, key=lambda gpu: gpu.limit)]
        for direction, usage in kernel.passes() if kernel.takes_memory else ():
            if direction == "forward" or kernel.backward_use != "unused":
                gpu = max(gpus, key=lambda each: sum(fit.bytes_on(usage, each)) / each.limit)
                title = f"{titled(kernel)}, {direction}, block_dim {kernel.block_dim}, {place}"
                entries.append(["size", title, sum(fit.bytes_on(usage, gpu)), gpu.limit, gpu.name])
    for finding in judged.report.findings:
        place = f"{finding.file}:{finding.line}"
        if finding.rule == "unreached-kernel":
            entries.append(["unreached", place, finding.kernel])
        elif finding.rule != "unused-ignore":
            entries.append(
                ["finding", f"{finding.severity}[{finding.rule}] {place}: {finding.message.splitlines()[0]}"]
            )
    return entries


def summary_lines(entries: set[tuple[Any, ...]]) -> list[str]:
    def kind(name: str) -> set[tuple[Any, ...]]:
        return {entry[1:] for entry in entries if entry[0] == name}

    sizes = sorted(kind("size"), key=lambda each: (-each[1] / each[2], each[0]))[:_TIGHTEST_SHOWN]
    lines = ["tightest kernels:"] * bool(sizes)
    lines += [f"  {used / limit:4.0%} of {gpu}  {used:>9,} B  {title}" for title, used, limit, gpu in sizes]
    lines += sorted(text for (text,) in kind("finding"))
    seen = kind("checked") | kind("unchecked")
    unreached = kind("unreached") - seen
    lines += [f"warning[unreached-kernel] {place}: `{name}` was not checked" for place, name in sorted(unreached)]
    checked = len(kind("checked") - kind("unchecked"))
    return [*lines, f"checked {checked} of {len(seen | unreached)} kernels that can reach shared memory"]
