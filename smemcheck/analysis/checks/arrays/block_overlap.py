"""This check tells whether the blocks of a grid are sure to keep to their own elements of each array that is written.

Where they are not, the search runs neighbouring blocks and compares them, in `analysis/neighbours.py`.
"""

import functools
from collections import defaultdict

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.arrays import ArrayRegion
from smemcheck.analysis.domain.sources import ARGUMENT, BLOCK, DATA, OPAQUE, sources_of
from smemcheck.analysis.events import Access


class BlockOverlapCheck(Check):
    @functools.cached_property
    def _accesses(self) -> defaultdict[str, list[Access]]:
        return defaultdict(list)

    def on_access(self, access: Access) -> None:
        if access.region is not None and self.launch.block is None and not access.context.timeline:
            self._accesses[access.region.name].append(access)

    def on_end(self) -> None:
        launch = self.launch
        if not launch.compares_blocks:
            return
        if len(launch.extents) > 1 and launch.extents[-1] is None:  # it is not known how rows and blocks go together
            return
        axes = [axis for axis in range(len(launch.extents)) if launch.has_several_blocks(axis)]
        for accesses in self._accesses.values():
            kinds = {each.kind for each in accesses}
            constants = {
                each.element.value.constant if each.element and each.element.value else None for each in accesses
            }
            if "write" not in kinds or (kinds == {"write"} and len(constants) == 1 and None not in constants):
                continue
            for axis in axes:
                own = self.sources.launch_key(f"dim[{axis}]")
                # Where loaded data or native code leads from the block to the element, no run could tell more.
                regions = [
                    each.region for each in accesses if each.region and not _is_lost(each.region, own, DATA | OPAQUE)
                ]
                if not regions or _are_apart(regions, axis):
                    continue
                self.record.want(sources_of(regions) & ~BLOCK | own | ARGUMENT)
                keys = self.sources.launch_keys_in(sources_of(regions))
                lacking = sum(
                    self.sources.launch_key(key) for key in keys if key not in launch.values and key[:4] != "dim["
                )
                self.record.may_overlap |= not all(_is_lost(each, own, lacking) for each in regions)


def _is_lost(region: ArrayRegion, axis_bit: int, unknown: int) -> bool:
    parts = [each for each in region.indices if each.sources & axis_bit]
    return bool(parts) and all(each.sources & unknown for each in parts)


def _are_apart(regions: list[ArrayRegion], axis: int) -> bool:
    """Look for an axis of the array on which each block starts further on than the last one has reached."""
    block = int(lanes.mix("block", axis))
    for at in range(min(len(each.indices) for each in regions)):
        pitch, low, high = regions[0].indices[at].stride, [], []
        for region in regions:
            index = region.indices[at]
            if index.symbolic_hash is None or not lanes.everywhere(index.symbolic_hash == lanes.wrapped(block * pitch)):
                break
            low.append(lanes.least(index.offset))
            high.append(lanes.most(index.offset) + region.extent_on(at))
        else:
            if max(high) - min(low) <= pitch:
                return True
    return False
