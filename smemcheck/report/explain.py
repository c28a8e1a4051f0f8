"""One kernel's memory map, as text."""

from smemcheck.core import fit, memory_map
from smemcheck.core.findings import titled
from smemcheck.core.model import Buffer, Frame, Kernel, Pass
from smemcheck.core.peak import live_peak
from smemcheck.core.settings import Settings
from smemcheck.report.tables import table
from smemcheck.report.text import pass_line

BUFFER_HEADINGS = ("function", "line", "name", "shape", "dtype", "bytes", "why it is in shared memory")
OCCUPANCY_HEADINGS = ("GPU", "limit", "used", "blocks per SM", "to shed for one more")


def buffer_row(frame: Frame, buffer: Buffer) -> tuple[object, ...]:
    shape = "x".join(map(str, buffer.shape)) or "-"
    name = f"{buffer.name or buffer.operation}.grad" if buffer.kind == "gradient" else buffer.name or "-"
    return frame.name, str(buffer.span.line), name, shape, buffer.dtype or "-", buffer.size, memory_map.reason(buffer)


def occupancy_rows(kernel: Kernel, usage: Pass, settings: Settings) -> list[tuple[object, ...]]:
    """GPUs with the same figures share a row."""
    rows: dict[tuple[object, ...], list[str]] = {}
    for gpu in fit.targets_of(kernel, settings):
        if not gpu.is_cpu:
            found = memory_map.occupancy(usage, gpu)
            shed = "-" if found.shed is None else found.shed
            rows.setdefault((gpu.limit, found.used, found.blocks, shed), []).append(gpu.name)
    return [(" ".join(names), *figures) for figures, names in rows.items()]


def facts(usage: Pass, is_forward: bool) -> list[str]:
    lines = [f"Call chain at the peak: {' > '.join(f'{each.name} ({each.size:,} B)' for each in usage.peak_frames())}"]
    if is_forward and usage.needed:
        lines.append(f"Live at once: at most {live_peak(usage.frames):,} B of the {usage.needed:,} B that are reserved")
    return lines


def rewrite_lines(kernel: Kernel) -> list[str]:
    return [f"{each.span}: saves up to {each.saves:,} B: {each.text}" for each in memory_map.rewrites(kernel)]


def heading(kernel: Kernel) -> str:
    block_dim = f", block_dim {kernel.block_dim} (from {kernel.block_dim_origin})" if kernel.block_dim else ""
    return f"{titled(kernel)} at {kernel.span}{block_dim}, {kernel.toolchain}"


def explain_text(kernel: Kernel, settings: Settings) -> str:
    sections = [heading(kernel)]
    if kernel.backend == "cuda":
        from smemcheck.report.cuda_layout import parameter_layout

        sections.append(parameter_layout(kernel).rstrip())
    for direction, usage in kernel.passes():
        if usage.requested is None and usage.needed is None:
            continue
        sections.append(f"{direction.capitalize()} pass: {pass_line(kernel, usage, settings)}")
        if rows := [buffer_row(frame, buffer) for frame in usage.frames for buffer in frame.buffers]:
            sections += [table(BUFFER_HEADINGS, rows), "\n".join(facts(usage, direction == "forward"))]
        if rows := occupancy_rows(kernel, usage, settings):
            sections.append(table(OCCUPANCY_HEADINGS, rows))
    if lines := rewrite_lines(kernel):
        sections.append("\n  ".join(["Rewrites that shrink the request:", *lines]))
    return "".join(f"{section}\n\n" for section in sections)
