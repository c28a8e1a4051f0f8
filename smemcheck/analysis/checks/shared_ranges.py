"""This check finds a range that the threads share out as if the block had another number of them."""

import functools
from collections import defaultdict
from typing import Literal, NamedTuple

import numpy

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.sources import BLOCK, DATA, LANE, OPAQUE
from smemcheck.analysis.events import RangeTest
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.kernel import LARGEST_BLOCK
from smemcheck.model.source import Span
from smemcheck.model.threads import Basis, OtherBlock

_NO_STOP = numbers.unknown(0, 0)


class _Pass(NamedTuple):
    """Each thread takes one position, from `start` on."""

    test: RangeTest
    stop: Number
    start: int  # the known part
    range: tuple[int | None, int]  # the hashes of the rest of the start, and of the stop
    run: int  # the positions from one thread's to the next one's


class SharedRangeCheck(Check):
    @functools.cached_property
    def _passes(self) -> defaultdict[Span, list[_Pass]]:
        return defaultdict(list)

    def on_range_test(self, test: RangeTest) -> None:
        position, stop, threads = test.position, test.stop or _NO_STOP, numpy.arange(self.launch.block_dim)
        offsets = lanes.spread(position.offset, threads)
        run = max(int(offsets[1] - offsets[0]), 1) if len(threads) > 1 else 1
        starts = offsets - run * threads
        shared = (starts, position.symbolic_hash, stop.value_hash)
        if position.sources & LANE and not position.sources & OPAQUE and all(map(lanes.is_uniform, shared)):
            rest = None if position.symbolic_hash is None else int(lanes.at(position.symbolic_hash, 0))
            found = _Pass(test, stop, int(starts[0]), (rest, int(lanes.at(stop.value_hash, 0))), run)
            self._passes[test.context.site.span].append(found)
            if test.is_carried and position.is_exact:  # so it is the stride that the launch would tell
                self.record.want(position.sources & ~BLOCK)

    def on_end(self) -> None:
        starts = defaultdict[object, dict[Span, set[int]]](dict)  # for each range, by test
        for span, passes in self._passes.items():
            for each in passes:
                starts[each.range].setdefault(span, set()).add(each.start)
        for span, (first, *later) in self._passes.items():
            test = first.test
            if not test.context.path.may.all() or test.context.timeline or (first.run > 1 and not test.is_carried):
                continue
            own = starts[first.range][span]
            # Another test may take up where this one leaves off, but not one that starts from the same place.
            every = own.union(*(each for each in starts[first.range].values() if first.start not in each))
            is_alike_in_all_blocks = test.position.is_exact and self.launch.block is None
            has_grid_stride = test.position.sources & ~first.stop.sources & BLOCK and not is_alike_in_all_blocks
            if len(own) > 1 and not has_grid_stride:
                self._check_stride(first, sorted(own), sorted(every))
            elif not test.is_carried and all(each.range == first.range for each in later) and len(every) == 1:
                (self._check_pitch if has_grid_stride else self._check_rows)(first)

    def _check_stride(self, first: _Pass, own: list[int], every: list[int]) -> None:
        step, block_dim = own[1] - own[0], self.launch.block_dim
        stride, rest = divmod(step, first.run)
        is_steady = all((each - own[0]) % step == 0 for each in every)  # else another loop fills in between
        has_room = lanes.most(first.stop.high) > own[0] + min(step, block_dim * first.run) or first.range[0] is not None
        if rest or not (is_steady and has_room and _is_another_block(stride, block_dim)):
            return
        if first.test.stop is not None:
            keys = self.sources.launch_keys_in(first.test.position.sources)
            is_passed = any(not key.startswith("dim[") for key in keys)
            self._add(first, "stride", stride, "data" if is_passed else "witness")
        elif first.run == 1 and block_dim < stride <= LARGEST_BLOCK and stride & (stride - 1) == 0:
            self._add(first, "stride", stride, "data")  # these could also be padded rows

    def _check_pitch(self, first: _Pass) -> None:
        """Each block starts a fixed way after the last."""
        position, block_dim = first.test.position, self.launch.block_dim
        blocks = {lanes.wrapped(int(lanes.mix("block", axis)) * position.stride) for axis in range(3)}
        is_by_block = first.range[0] in blocks and not position.sources & DATA and self.launch.is_tiled
        if is_by_block and _is_another_block(position.stride, block_dim) and position.stride > block_dim:
            self._add(first, "stride", position.stride)

    def _check_rows(self, first: _Pass) -> None:
        stop, line = first.stop, first.test.context.site.span.line
        if first.start or first.range[0] is not None or not self._is_lane(first):
            return
        # A stop that moves with a loop or the block is what is left of a longer range.
        if stop.sources & (BLOCK | DATA) or (
            stop.is_exact and stop.sources & ~(self.sources.launch | self.sources.parameters)
        ):
            return
        self.record.want(stop.sources)
        beside = [each[0] for span, each in self._passes.items() if span.line == line and each[0] is not first]
        is_capacity = any(map(self._is_lane, beside))  # and the other test has the count
        if stop.constant is not None and stop.constant > self.launch.block_dim and not is_capacity:
            # A count that is passed in may be meant to be cut off at the block's length.
            is_passed = any(".shape[" not in key for key in self.sources.launch_keys_in(stop.sources))
            self._add(first, "rows", int(stop.constant), "data" if is_passed else "witness")

    def _is_lane(self, found: _Pass) -> bool:
        return found.test.position.sources & ~self.sources.parameters == LANE

    def _add(self, first: _Pass, kind: Literal["stride", "rows"], expected: int, basis: Basis = "witness") -> None:
        context = first.test.context
        fact = OtherBlock(context.site, basis, kind, self.launch.block_dim, expected, run=first.run)
        self.record.add(context.direction, fact, context.site.span.file, context.site.span.line)


def _is_another_block(stride: int, block_dim: int) -> bool:
    """Any other stride is more likely that of a window which slides, or of rows."""
    return stride != block_dim and stride % WARP_SIZE == 0
