"""This module finds the neighbouring loads that ptxas may join into a wider one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from smemcheck.backends.cuda.counting.wavefronts import IDLE, Addresses
from smemcheck.backends.cuda.trace.frame import split_address
from smemcheck.backends.cuda.trace.values import InstructionSite

_WIDTHS = (16, 8, 4)
_MOST_ELEMENTS = 4


class Load(NamedTuple):
    site: InstructionSite
    addresses: Addresses
    width: int


def joinable(loads: list[Load], *, is_layout_constant: bool) -> Iterator[tuple[Load, list[Load]]]:
    """Yield each wide load with its pieces. `loads` have no store, barrier or loop between them.

    ptxas must know the alignment. A load that is 16 B wide already shows that it does. Else it is taken to for loads
    through one register, unless addresses may rest on a counter in memory.
    """
    is_shown = any(each.width == _WIDTHS[0] for each in loads)
    if len(loads) > 1 and (is_shown or is_layout_constant):
        for width in _WIDTHS:
            narrower = [each for each in loads if each.width < width <= _MOST_ELEMENTS * each.site.instruction.op.size]
            yield from _joined(narrower, width, by_register=not is_shown)


def _joined(loads: list[Load], width: int, *, by_register: bool) -> Iterator[tuple[Load, list[Load]]]:
    pieces: dict[object, dict[int, Load]] = {}  # by the aligned bytes that each thread reads from, and the offset there
    for load in loads:
        starts = np.where(load.addresses == IDLE, IDLE, load.addresses & -width)
        offsets = (load.addresses - starts)[load.addresses != IDLE]
        if offsets.min() == offsets.max():
            register = split_address(load.site.instruction.operands[1])[0] if by_register else ""
            found = pieces.setdefault((register, starts.tobytes()), {})
            found[offsets[0]] = load
            if sum(each.width for each in found.values()) == width:
                yield Load(load.site, starts, width), list(found.values())
                found.clear()
