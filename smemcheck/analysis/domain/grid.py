"""This module holds the launch as a run knows it: its values, and what `wp.tid()` gives each thread."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.numbers import HUGE, Number, exact, unknown
from smemcheck.analysis.domain.sources import ARGUMENT, BLOCK, LANE, OPAQUE, Sources

_SAMPLES = 4


class BlockAxis(NamedTuple):
    """Blocks differ along this axis. Where blocks straddle the grid's rows there is one, their number."""

    number: int


LINEAR = BlockAxis(-1)


class Launch(NamedTuple):
    block_dim: int
    values: Mapping[str, int]  # keyed "dim.rank", "dim[0]", "count", "model.size", "src.shape[1]" and so on
    block: int | None = None  # the one to run; None for any whole block
    assumes_lane: bool = False  # with no grid known, the last of several indices is taken for the thread
    ranges: Mapping[BlockAxis, range] = {}  # with no `block`, where the blocks that it stands for lie
    compares_blocks: bool = True  # races between blocks are looked for

    @property
    def is_tiled(self) -> bool:
        return bool(self.values.get("dim.tiled"))

    @property
    def extents(self) -> list[int | None]:
        extents = [self.values.get(f"dim[{axis}]") for axis in range(self.values.get("dim.rank", 0))]
        return [*extents[:-1], self.block_dim] if self.is_tiled and extents else extents

    @property
    def thread_count(self) -> int | None:
        extents = self.extents
        return math.prod(filter(None, extents)) if extents and all(extents) else None

    @property
    def live_threads(self) -> int:
        """Count those of this block. The last block may be short."""
        if self.block is None or self.thread_count is None:
            return self.block_dim
        return min(self.block_dim, self.thread_count - self.block * self.block_dim)

    @property
    def block_count(self) -> int | None:
        return None if self.thread_count is None else -(-self.thread_count // self.block_dim)

    @property
    def straddles_rows(self) -> bool:
        extents = self.extents
        return len(extents) > 1 and (extents[-1] is None or extents[-1] % self.block_dim != 0)

    @property
    def first_block(self) -> int | None:
        """Return the number of the first block that it stands for, unless it stands for any."""
        if not self.ranges or self.block_count is None:
            return self.block
        if self.straddles_rows:
            return self.range_on(LINEAR).start
        number = 0
        for axis in map(BlockAxis, range(len(self.extents))):
            number = number * self._whole_blocks(axis) + self.range_on(axis).start
        return number

    def has_several_blocks(self, axis: int) -> bool:
        """Say whether blocks may differ on this axis of the grid."""
        extent = self.extents[axis]
        return extent is None or extent > (self.block_dim if axis + 1 == len(self.extents) else 1)

    def range_on(self, axis: BlockAxis) -> range:
        return self.ranges.get(axis, range(self._whole_blocks(axis)))

    def _whole_blocks(self, axis: BlockAxis) -> int:
        if axis == LINEAR:
            return (self.thread_count or 0) // self.block_dim
        extent = self.extents[axis.number] or 0
        return extent // self.block_dim if axis.number + 1 == len(self.extents) else extent

    def halves(self, axis: BlockAxis) -> "list[Launch]":
        blocks = self.range_on(axis)
        parts = blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :]
        return [self._replace(ranges={**self.ranges, axis: part}) for part in parts]

    def sample_blocks(self) -> list[int]:
        """The first always exists. The second shows an odd pitch, and the last an overrun."""
        count = self.block_count
        if count is None:
            return [0]
        return list(range(count)) if count <= _SAMPLES else [0, 1, count - 2, count - 1]

    def value(self, key: str, sources: Sources, low: float = -HUGE, high: float = HUGE) -> Number:
        bit = sources.launch_key(key)
        if key in self.values:
            return exact(int(self.values[key]), bit)
        return unknown(lanes.mix(key), bit | ARGUMENT, low=low, high=high)

    def thread_indices(self, count: int, sources: Sources) -> list[Number]:
        """Return what `wp.tid()` gives when it is asked for `count` indices."""
        extents = self.extents
        if not extents and count == 1 and "dim.tiled" in self.values:  # one index needs no rank
            extents = [None, self.block_dim] if self.is_tiled else [None]
        lane = exact(numpy.arange(self.block_dim), LANE)
        if not extents and self.assumes_lane and count > 1:
            return [*(self._block_index(axis, sources) for axis in range(count - 1)), lane]
        if not extents:
            return self._unknown_indices(count, sources)
        if self.block is not None and all(extents[1:]):
            indices = self._indices_in_block(self.block, extents)
        elif LINEAR in self.ranges:
            indices = self._indices_in_range(extents, sources)
        elif not self.straddles_rows:
            indices = [self._block_index(axis, sources) for axis in range(len(extents) - 1)]
            if extents[-1] != self.block_dim:
                lane = numbers.add(numbers.scaled(self._block_index(len(extents) - 1, sources), self.block_dim), lane)
            indices.append(lane)
        else:
            indices = self._unknown_indices(len(extents), sources)
        return [*indices, *[exact(0)] * count][:count]

    def _block_index(self, axis: int, sources: Sources) -> Number:
        if self.block == 0:
            return exact(0, BLOCK)
        key = f"dim[{axis}]"
        known = BLOCK | sources.launch_key(key)
        if key not in self.values or not self.extents:
            return unknown(lanes.mix("block", axis), known | ARGUMENT, low=0)
        return self._index_in_range(BlockAxis(axis), sources).also_from(known)

    def _index_in_range(self, axis: BlockAxis, sources: Sources) -> Number:
        blocks = self.range_on(axis)
        if len(blocks) == 1:
            return exact(blocks.start, BLOCK)
        known = BLOCK | sources.approximation(axis)
        return unknown(lanes.mix("block", axis.number), known, low=blocks.start, high=blocks.stop - 1)

    def _indices_in_range(self, extents: list[int | None], sources: Sources) -> list[Number]:
        block = self._index_in_range(LINEAR, sources)
        if block.constant is not None:
            return self._indices_in_block(int(block.constant), extents)
        rest = numbers.add(numbers.scaled(block, self.block_dim), exact(numpy.arange(self.block_dim), LANE))
        indices = []
        for extent in reversed(extents[1:]):
            indices.append(numbers.remainder(rest, exact(extent or 1)))
            rest = numbers.floor_divide(rest, exact(extent or 1))
        return [rest, *reversed(indices)]

    def _indices_in_block(self, block: int, extents: list[int | None]) -> list[Number]:
        rest = block * self.block_dim + numpy.arange(self.block_dim)
        indices = []
        for extent in reversed(extents[1:]):
            rest, index = numpy.divmod(rest, extent or 1)
            indices.append(index)
        found = []
        for axis, index in enumerate([rest, *reversed(indices)]):
            each = lanes.collapsed(index)
            is_lane = axis + 1 == len(extents) and extents[-1] == self.block_dim
            found.append(exact(each, LANE if is_lane else BLOCK | (LANE if lanes.is_vector(each) else 0)))
        return found

    def _unknown_indices(self, count: int, sources: Sources) -> list[Number]:
        known = LANE | BLOCK | OPAQUE | ARGUMENT
        for axis in range(count):
            known |= sources.launch_key(f"dim[{axis}]")
        return [
            unknown(lanes.mix(("index", axis), numpy.arange(self.block_dim)), known, low=0) for axis in range(count)
        ]
