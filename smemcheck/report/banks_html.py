"""This module draws a pass's bank conflicts: its lines shaded by them, and the lanes of the worst access."""

from collections import Counter
from html import escape

from smemcheck.model.banks import BANKS, BankCount, WarpAccess
from smemcheck.model.source import Span
from smemcheck.report.source_listing import function_lines

STYLE = """
.source b { display: inline-block; width: 72px; margin-right: 12px; text-align: right; font-weight: normal; }
svg text { font: 10px ui-monospace, monospace; fill: #445; }
"""
_CELL, _MARGIN = 14, 44
_CONFLICT, _FREE = "#c62828", "#2e7d32"


def banks_html(count: BankCount, functions: list[Span]) -> str:
    excess: Counter[tuple[str, int]] = Counter()
    for each in count.conflicts():
        excess[each.span.file, each.span.line] += each.excess
    if not excess:
        return ""
    rows = []
    for function in functions:
        rows.append(f'<div class="frame"><i></i><b>extra</b>{escape(str(function))}</div>')
        for number, text in function_lines(function):
            extra = excess[function.file, number]
            lightness = 95 - 30 * extra // max(excess.values())
            style = f' style="background: hsl(4 85% {lightness}%)"' if extra else ""
            rows.append(f"<div{style}><i>{number}</i><b>{f'{extra:,}' if extra else ''}</b>{escape(text)}</div>")
    worst = count.conflicts()[0]
    assert worst.worst is not None
    caption = f"The worst access, by warp {worst.worst.warp} at {worst.span}: {worst.description()}."
    listing = f'<div class="source">{"".join(rows)}</div>'
    return f'<p>{escape(caption)}</p><div class="pair">{_lanes_and_banks(worst.worst)}{listing}</div>'


def _lanes_and_banks(access: WarpAccess) -> str:
    """Draw a row for each lane and a column for each bank. Lanes between two rules are served together."""
    side = _CELL * BANKS
    parts = [f'<rect width="{side}" height="{side}" fill="#f6f8fa"/>']
    parts += [f'<text x="{side // 2}" y="-22" text-anchor="middle">bank</text><text x="-42" y="-6">lane</text>']
    for number in range(0, BANKS, 4):
        parts.append(f'<text x="{number * _CELL + 2}" y="-6">{number}</text>')
        parts.append(f'<text x="-6" y="{number * _CELL + 11}" text-anchor="end">{number}</text>')
    queues = access.queues()
    for lane, address in enumerate(access.addresses):
        if address is not None:
            banks = access.banks_of(address)
            color = _CONFLICT if len(queues[lane // access.group, banks[0]]) > 1 else _FREE
            parts += [
                f'<rect x="{bank * _CELL}" y="{lane * _CELL}" width="{_CELL - 1}" height="{_CELL - 1}" fill="{color}">'
                f"<title>lane {lane}, byte {address:,}, bank {bank}</title></rect>"
                for bank in banks
            ]
    rules = range(access.group, len(access.addresses), access.group)
    parts += [f'<path d="M0 {lane * _CELL - 0.5}h{side}" stroke="#889"/>' for lane in rules]
    whole = side + _MARGIN
    box = f'width="{whole}" height="{whole}" viewBox="{-_MARGIN} {-_MARGIN} {whole} {whole}"'
    return f'<svg {box} role="img" aria-label="lanes against banks" style="flex: none">{"".join(parts)}</svg>'
