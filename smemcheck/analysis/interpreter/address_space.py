"""This module gives shared memory made-up addresses, so that a pointer is a number like any other.

Each buffer has a window of addresses and a source of its own. Arithmetic keeps a number's sources, so they tell which
buffer a pointer came from even where its value is not known.
"""

from typing import NamedTuple

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.lanes import Truths
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.sources import Sources
from smemcheck.analysis.domain.values import Buffer
from smemcheck.analysis.events import Access
from smemcheck.ir.values import ElementLayout

WINDOW = 1 << 20  # more than twice what any block has
_FIRST_ORIGIN = 16 * WINDOW  # above the allocator's stack


class Window(NamedTuple):
    buffer: Buffer
    origin: int  # the address of its first byte
    source: int
    is_sized: bool = True

    @property
    def start(self) -> Number:
        return numbers.exact(self.origin, self.source)

    def holds(self, address: Number) -> Truths:
        low, high = self.origin - WINDOW // 2, self.origin + WINDOW // 2
        is_near = (address.offset >= low) & (address.offset < high)
        return is_near if address.is_exact else is_near | ((address.low >= low) & (address.high < high))


class WrappedArray(NamedTuple):
    """This is a `wp.array(ptr=...)` in shared memory."""

    address: Number
    shape: list[Number]
    element: ElementLayout


class AddressSpace:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self.windows: dict[object, Window] = {}
        self.sources = 0  # those of all the windows
        self.arrays: dict[str, WrappedArray] = {}  # by the name of the `Bundle` that stands for each
        self.copies: list[list[Access]] = [[]]  # the asynchronous ones in flight, by group; the last is still open

    def origin_of(self, key: object) -> int:
        return self.windows[key].origin if key in self.windows else _FIRST_ORIGIN + len(self.windows) * WINDOW

    def place(self, key: object, buffer: Buffer, *, is_sized: bool = True) -> Window:
        window = self.windows[key] = Window(buffer, self.origin_of(key), self._sources.bit(("window", key)), is_sized)
        self.sources |= window.source
        return window

    def reached_by(self, number: Number) -> list[Window]:
        return [each for each in self.windows.values() if each.source & number.sources]

    def locate(self, address: Number, threads: lanes.Vector) -> list[tuple[Window, lanes.Vector]] | None:
        """Return the threads that point into each window, or None if that is not known."""
        windows = self.reached_by(address)
        if len(windows) == 1 and (not address.is_exact or lanes.everywhere(address.offset != 0, threads)):
            return [(windows[0], threads)]
        found = [(each, inside) for each in windows if (inside := threads & each.holds(address)).any()]
        return found if sum(inside.sum() for _, inside in found) == threads.sum() else None
