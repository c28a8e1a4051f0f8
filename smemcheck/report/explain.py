"""This module renders one kernel's memory map, as text."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from smemcheck.config.settings import Settings
from smemcheck.model import memory_map, occupancy, timing
from smemcheck.model.accesses import AccessSite
from smemcheck.model.banks import BankCount, LineCount
from smemcheck.model.binary import CudaKernel
from smemcheck.model.frames import Buffer, Frame
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.peak import live_peak
from smemcheck.model.source import Span
from smemcheck.report.kernel_text import PROBED, gpu_names, pass_line
from smemcheck.report.prose import clipped, wrapped
from smemcheck.report.tables import table

_WIDEST_ACCESS = 60
_BANK_HEADINGS = ("line", "wavefronts", "ideal", "worst access")
BUFFER_HEADINGS = ("function", "line", "name", "shape", "dtype", "bytes", "why it is in shared memory")
OCCUPANCY_HEADINGS = (
    "GPU",
    "limit",
    "static",
    "used",
    "registers",
    "blocks per SM",
    "limited by",
    "to shed for one more",
)


class Explained(NamedTuple):
    kernel: Kernel
    rewrites: Sequence[memory_map.Rewrite] = ()  # each with what it was measured to save


def buffer_row(frame: Frame, buffer: Buffer) -> tuple[object, ...]:
    shape = "x".join(map(str, buffer.shape)) or "-"
    name = f"{buffer.name or buffer.operation}.grad" if buffer.kind == "gradient" else buffer.name or "-"
    return frame.name, str(buffer.span.line), name, shape, buffer.dtype or "-", buffer.size, memory_map.reason(buffer)


def occupancy_rows(kernel: Kernel, usage: Pass, settings: Settings) -> list[tuple[object, ...]]:
    """GPUs with the same figures share a row."""
    if usage.requested is None:
        return []
    rows: dict[tuple[object, ...], list[str]] = {}
    for gpu in settings.targets_of(kernel):
        if not gpu.is_cpu:
            rows.setdefault(_occupancy(usage, gpu, kernel.block_dim), []).append(gpu.name)
    return [(gpu_names(names), *figures) for figures, names in rows.items()]


def _occupancy(usage: Pass, gpu: Gpu, block_dim: int | None) -> tuple[object, ...]:
    found, static = occupancy.occupancy(usage, gpu, block_dim), usage.static_on(gpu.name)
    sizes: tuple[object, ...] = (static.low, found.used)
    if not static.exact and static.high != static.low:
        bounds = f"at least {static.low:,}" if static.high is None else f"{static.low:,} to {static.high:,}"
        sizes = (bounds, f"at least {found.used:,}")
    if occupancy.in_doubt(usage, gpu, block_dim):
        return gpu.limit, *sizes, found.registers or "-", f"at most {found.blocks}", "-", "-"
    shed = "-" if found.shed is None else found.shed
    return gpu.limit, *sizes, found.registers or "-", found.blocks, ", ".join(found.limits), shed


def doubts(kernel: Kernel) -> list[AccessSite]:
    return list(dict.fromkeys(site for _, site in kernel.access_sites() if site.doubt))


def doubt_lines(kernel: Kernel) -> list[str]:
    lines = []
    for site in doubts(kernel):
        span = site.span
        source = span.text[span.column : span.end_column] or span.text.strip()
        lines.append(f"{span}: `{clipped(source, _WIDEST_ACCESS)}`: {site.doubt}")
    return lines


def facts(usage: Pass, is_forward: bool) -> list[str]:
    lines = [f"Call chain at the peak: {' > '.join(f'{each.name} ({each.size:,} B)' for each in usage.peak_frames())}"]
    if is_forward and usage.needed:
        lines.append(f"Live at once: at most {live_peak(usage.frames):,} B of the {usage.needed:,} B that are reserved")
    return lines


def bank_summary(count: BankCount) -> list[str]:
    line = f"Wavefronts of one block on {count.gpu}: {count.wavefronts:,}, where {count.ideal:,} would do"
    if count.conflicts():
        gain = timing.gain_without_conflicts(count)
        line += f". With no conflicts it would be up to {gain:.1f} times as fast (an estimate)"
    return [line, *([f"Assumed: {'; '.join(count.assumptions)}"] if count.assumptions else [])]


def _bank_rows(count: BankCount) -> list[tuple[object, ...]]:
    lines: dict[Span, list[LineCount]] = {}
    for each in sorted(count.lines, key=lambda each: (each.span.file, each.span.line, -each.excess)):
        lines.setdefault(each.span, []).append(each)
    return [
        (
            f"{os.path.basename(span.file)}:{span.line}",
            sum(each.wavefronts for each in group),
            sum(each.ideal for each in group),
            group[0].description() if group[0].worst else "-",
        )
        for span, group in lines.items()
    ]


def lists(explained: Explained) -> dict[str, list[str]]:
    """Return those that have entries, by title."""
    by_title = {
        "Accesses that were not shown to stay in range": doubt_lines(explained.kernel),
        "Rewrites that shrink the request": [
            f"{each.span}: saves {each.saves:,} B: {each.text}" for each in explained.rewrites
        ],
    }
    return {title: lines for title, lines in by_title.items() if lines}


def heading(kernel: Kernel) -> str:
    parts = [f"{kernel.title} at {kernel.span}"]
    if kernel.probed:
        parts.append(PROBED)
    if kernel.block_dim:
        parts.append(f"block_dim {kernel.block_dim} (from {kernel.block_dim_origin})")
    return ", ".join([*parts, kernel.toolchain])


def explain_text(explained: Explained, settings: Settings) -> str:
    kernel = explained.kernel
    sections = [wrapped(heading(kernel))]
    if isinstance(kernel, CudaKernel):
        from smemcheck.report.parameter_layout import parameter_layout

        sections.append(parameter_layout(kernel).rstrip())
    for direction, usage in kernel.passes():
        if usage.requested is None and usage.needed is None:
            continue
        sections.append(wrapped(f"{direction.capitalize()} pass: {pass_line(kernel, usage, settings)}"))
        if rows := [buffer_row(frame, buffer) for frame in usage.frames for buffer in frame.buffers]:
            sections += [table(BUFFER_HEADINGS, rows), "\n".join(map(wrapped, facts(usage, direction == "forward")))]
        if rows := occupancy_rows(kernel, usage, settings):
            sections.append(table(OCCUPANCY_HEADINGS, rows))
        if usage.banks:
            sections.append("\n".join(map(wrapped, bank_summary(usage.banks))))
            sections += [table(_BANK_HEADINGS, _bank_rows(usage.banks))] if usage.banks.lines else []
    for title, lines in lists(explained).items():
        sections.append("\n".join([f"{title}:", *(wrapped(line, "  ", "    ") for line in lines)]))
    return "".join(f"{section}\n\n" for section in sections)
