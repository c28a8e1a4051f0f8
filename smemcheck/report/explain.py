"""This module renders one kernel's memory map, as text."""

from smemcheck.config.settings import Settings
from smemcheck.model import memory_map
from smemcheck.model.accesses import AccessSite
from smemcheck.model.binary import CudaKernel
from smemcheck.model.frames import Buffer, Frame
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.peak import live_peak
from smemcheck.report.kernel_text import PROBED, gpu_names, pass_line
from smemcheck.report.prose import clipped, wrapped
from smemcheck.report.tables import table

_WIDEST_ACCESS = 60
BUFFER_HEADINGS = ("function", "line", "name", "shape", "dtype", "bytes", "why it is in shared memory")
OCCUPANCY_HEADINGS = ("GPU", "limit", "static", "used", "blocks per SM", "to shed for one more")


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
            rows.setdefault(_occupancy(usage, gpu), []).append(gpu.name)
    return [(gpu_names(names), *figures) for figures, names in rows.items()]


def _occupancy(usage: Pass, gpu: Gpu) -> tuple[object, ...]:
    found, static = memory_map.occupancy(usage, gpu), usage.static_on(gpu.name)
    if static.exact or (static.high is not None and gpu.blocks_per_sm(usage.dynamic + static.high) == found.blocks):
        return gpu.limit, static.low, found.used, found.blocks, "-" if found.shed is None else found.shed
    bounds = f"at least {static.low:,}" if static.high is None else f"{static.low:,} to {static.high:,}"
    return gpu.limit, bounds, f"at least {found.used:,}", f"at most {found.blocks}", "-"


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


def rewrite_lines(kernel: Kernel) -> list[str]:
    return [f"{each.span}: saves up to {each.saves:,} B: {each.text}" for each in memory_map.rewrites(kernel)]


def lists(kernel: Kernel) -> dict[str, list[str]]:
    """Return those that have entries, by title."""
    by_title = {
        "Accesses that were not shown to stay in range": doubt_lines(kernel),
        "Rewrites that shrink the request": rewrite_lines(kernel),
    }
    return {title: lines for title, lines in by_title.items() if lines}


def heading(kernel: Kernel) -> str:
    parts = [f"{kernel.title} at {kernel.span}"]
    if kernel.probed:
        parts.append(PROBED)
    if kernel.block_dim:
        parts.append(f"block_dim {kernel.block_dim} (from {kernel.block_dim_origin})")
    return ", ".join([*parts, kernel.toolchain])


def explain_text(kernel: Kernel, settings: Settings) -> str:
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
    for title, lines in lists(kernel).items():
        sections.append("\n".join([f"{title}:", *(wrapped(line, "  ", "    ") for line in lines)]))
    return "".join(f"{section}\n\n" for section in sections)
