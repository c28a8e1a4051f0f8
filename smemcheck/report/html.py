"""This module renders one self-contained page with no script: each pass's memory map, drawn beside the source."""

from collections.abc import Iterable, Sequence
from html import escape

from smemcheck.config.settings import Settings
from smemcheck.model.binary import CudaKernel
from smemcheck.model.frames import Buffer, Frame
from smemcheck.model.kernel import Pass
from smemcheck.model.report import Finding
from smemcheck.model.source import Span
from smemcheck.report import banks_html, explain
from smemcheck.report.findings_text import findings_text
from smemcheck.report.kernel_text import pass_line
from smemcheck.report.source_listing import function_lines

_MAP_HEIGHT = 420
_SMALLEST_BLOCK = 20
_HUES = (210, 35, 150, 280, 0, 180, 320, 80)
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 24px auto; max-width: 1240px; padding: 0 20px; color: #1c2128; }
h1 { font-size: 20px; } h2 { font-size: 17px; margin: 28px 0 4px; } p { margin: 6px 0; }
pre, .source, .map { font: 13px/20px ui-monospace, monospace; }
pre { background: #fff3f2; border-left: 4px solid #c62828; padding: 10px 14px; white-space: pre-wrap; }
.pair { display: flex; gap: 24px; align-items: flex-start; margin: 14px 0; }
.map { flex: 0 0 340px; position: relative; }
.block { box-sizing: border-box; border: 1px solid #fff; padding: 0 8px; display: flex;
  justify-content: space-between; gap: 8px; overflow: hidden; white-space: nowrap; }
.block span:first-child { overflow: hidden; text-overflow: ellipsis; }
.frame { font-weight: bold; } .past { border-left: 6px solid #c62828; }
.request { border-top: 2px dashed #c62828; color: #c62828; font-weight: bold; }
.source { flex: 1; min-width: 0; overflow-x: auto; background: #f6f8fa; padding: 8px 0; white-space: pre; }
.source div { padding-right: 8px; min-width: max-content; }
.source i { display: inline-block; width: 44px; margin-right: 12px; text-align: right;
  color: #667; font-style: normal; }
table { border-collapse: collapse; margin: 12px 0; font-size: 14px; }
th, td { text-align: left; padding: 3px 16px 3px 0; border-bottom: 1px solid #dde; }
td.number { text-align: right; font-variant-numeric: tabular-nums; }
"""


def html_page(kernels: Sequence[explain.Explained], findings: Sequence[Finding], settings: Settings) -> str:
    title = escape(", ".join(dict.fromkeys(each.kernel.name for each in kernels)))
    problems = f"<pre>{escape(findings_text(findings).rstrip())}</pre>" if findings else ""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Shared memory of {title}</title><style>{_STYLE}{banks_html.STYLE}</style></head>\n"
        f"<body>{''.join(_kernel(kernel, settings) for kernel in kernels)}{problems}</body></html>\n"
    )


def _kernel(explained: explain.Explained, settings: Settings) -> str:
    kernel = explained.kernel
    parts = [f"<h1>{escape(explain.heading(kernel).replace('`', ''))}</h1>"]
    if isinstance(kernel, CudaKernel):
        from smemcheck.report.parameter_layout import parameter_layout

        parts.append(f'<div class="source">{escape(parameter_layout(kernel))}</div>')
    for direction, usage in kernel.passes():
        parts.append(f"<h2>{direction.capitalize()} pass</h2><p>{escape(pass_line(kernel, usage, settings))}</p>")
        buffers = [(frame, buffer) for frame in usage.frames for buffer in frame.buffers]
        if buffers:
            lines = dict.fromkeys((buffer.span.file, buffer.span.line) for _, buffer in buffers)
            colors = {line: f"hsl({_HUES[at % len(_HUES)]} 70% 85%)" for at, line in enumerate(lines)}
            parts += [f"<p>{escape(line)}</p>" for line in explain.facts(usage, direction == "forward")]
            parts.append(f'<div class="pair">{_map(usage, colors)}{_source(_functions(usage), colors)}</div>')
            parts.append(_table(explain.BUFFER_HEADINGS, (explain.buffer_row(*pair) for pair in buffers)))
        parts.append(_table(explain.OCCUPANCY_HEADINGS, explain.occupancy_rows(kernel, usage, settings)))
        if usage.banks:
            parts += [f"<p>{escape(line)}</p>" for line in explain.bank_summary(usage.banks)]
            parts.append(banks_html.banks_html(usage.banks, _functions(usage)))
    for title, entries in explain.lists(explained).items():
        items = "".join(f"<li>{escape(entry)}</li>" for entry in entries)
        parts.append(f"<h2>{title}</h2><ul>{items}</ul>")
    return "\n".join(parts)


def _map(usage: Pass, colors: dict[tuple[str, int], str]) -> str:
    """Draw the stack at its peak, from address 0 down."""
    frames = usage.peak_frames()
    total, requested = sum(frame.size for frame in frames), usage.requested or 0
    end_of_request = f'<div class="request">the request ends at {requested:,} B</div>'
    parts, offset = [], 0
    for frame in frames:
        if frame.buffers:
            parts.append(f'<div class="frame">{escape(frame.name)}</div>')
        for buffer in frame.buffers:
            is_past = offset + buffer.size > requested
            if is_past and end_of_request not in parts:
                parts.append(end_of_request)
            classes = "block past" if is_past else "block"
            height = max(_SMALLEST_BLOCK, _MAP_HEIGHT * buffer.size // total)
            color = colors[buffer.span.file, buffer.span.line]
            parts.append(
                f'<div class="{classes}" style="height: {height}px; background: {color}" '
                f'title="bytes {offset:,} to {offset + buffer.size:,}">'
                f"<span>{escape(_caption(frame, buffer))}</span><span>{buffer.size:,} B</span></div>"
            )
            offset += buffer.size
    return f'<div class="map">{"".join(parts)}</div>'


def _caption(frame: Frame, buffer: Buffer) -> str:
    _, _, name, shape, *_ = explain.buffer_row(frame, buffer)
    caption = buffer.operation if name == "-" else str(name)
    return caption if shape == "-" else f"{caption} [{shape}]"


def _functions(usage: Pass) -> list[Span]:
    """Return the `def` of each function that has buffers or conflicts."""
    conflicts = [each.function for each in usage.banks.conflicts()] if usage.banks else []
    spans = [*(frame.span for frame in usage.frames), *conflicts]
    return [span for span in dict.fromkeys(spans) if span.text.lstrip().startswith("def ")]


def _source(functions: Sequence[Span], colors: dict[tuple[str, int], str]) -> str:
    parts = []
    for span in functions:
        parts.append(f'<div class="frame"><i></i>{escape(str(span))}</div>')
        for number, text in function_lines(span):
            color = colors.get((span.file, number))
            style = f' style="background: {color}"' if color else ""
            parts.append(f"<div{style}><i>{number}</i>{escape(text)}</div>")
    return f'<div class="source">{"".join(parts)}</div>'


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return f'<td class="number">{value:,}</td>' if isinstance(value, int) else f"<td>{escape(str(value))}</td>"

    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    return f"<table><tr>{''.join(f'<th>{each}</th>' for each in headings)}</tr>{body}</table>"
