"""This module works out how many passes through the banks of shared memory an instruction takes.

The rules are those that ncu shows on an H100; `tests/banks` holds the measurements.
"""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smemcheck.model.banks import BANK_BYTES, BANKS
from smemcheck.model.gpus import WARP_SIZE

IDLE = -1  # the address of a thread that takes no part
Addresses = NDArray[np.int64]  # one for each thread of a block
# An atomic increment is served like a store. A float has no atomic in shared memory, and takes a compare-and-swap loop.
Kind = Literal["load", "store", "atomic", "float atomic"]
_WAVEFRONT_BYTES = BANKS * BANK_BYTES
_SWAP_WAVEFRONTS = 2


class Cost(NamedTuple):
    wavefronts: int
    ideal: int
    worst_warp: int
    worst_excess: int  # that warp's wavefronts beyond its ideal


def cost_of(addresses: Addresses, width: int, kind: Kind) -> Cost:
    active = addresses != IDLE
    # Moving all addresses by whole words only renames the banks, so a loop's iterations share one answer.
    shift = addresses[active].min() // BANK_BYTES * BANK_BYTES
    return _block_cost(np.where(active, addresses - shift, IDLE).tobytes(), width, kind)


@functools.lru_cache(4096)
def _block_cost(packed: bytes, width: int, kind: Kind) -> Cost:
    addresses = np.frombuffer(packed, np.int64)
    warps = np.pad(addresses, (0, -addresses.size % WARP_SIZE), constant_values=IDLE).reshape(-1, WARP_SIZE)
    costs = [warp_cost(each, width, kind) for each in warps.tolist()]
    excess = [wavefronts - ideal for wavefronts, ideal in costs]
    wavefronts, ideal = map(sum, zip(*costs, strict=True))
    return Cost(wavefronts, ideal, excess.index(max(excess)), max(excess))


def warp_cost(lanes: Sequence[int], width: int, kind: Kind) -> tuple[int, int]:
    """Return the wavefronts, and the ideal number."""
    if kind == "float atomic":
        return _swap_loop_cost(list(lanes), width)
    groups = list(_groups(lanes, group_size(lanes, width, kind)))
    wavefronts = sum(_ways(lanes, group, kind) for group in groups)
    return wavefronts, min(len(groups), -(-sum(map(len, groups)) * max(width, BANK_BYTES) // _WAVEFRONT_BYTES))


def _ways(lanes: Sequence[int], group: list[int], kind: Kind) -> int:
    words = [lanes[lane] // BANK_BYTES for lane in group]
    return max(Counter(word % BANKS for word in (words if kind == "atomic" else set(words))).values())


def group_size(lanes: Sequence[int], width: int, kind: Kind) -> int:
    """Return how many neighbouring lanes a wavefront can serve.

    Twice as many load together where they come in pairs with one address, and that causes no conflict.
    """
    size = _WAVEFRONT_BYTES // max(width, BANK_BYTES)

    def are_paired(distance: int) -> bool:
        return all(IDLE in (each, other := lanes[lane ^ distance]) or each == other for lane, each in enumerate(lanes))

    may_merge = size < WARP_SIZE and kind == "load" and (are_paired(1) or are_paired(2))
    return 2 * size if may_merge and all(_ways(lanes, each, kind) == 1 for each in _groups(lanes, 2 * size)) else size


def _groups(lanes: Sequence[int], size: int) -> Iterator[list[int]]:
    groups = (
        [lane for lane in range(first, first + size) if lanes[lane] != IDLE] for first in range(0, WARP_SIZE, size)
    )
    return filter(None, groups)


def _swap_loop_cost(lanes: list[int], width: int) -> tuple[int, int]:
    """Each round, the lanes that are left load their values, and one for each bank gets its swap through."""
    wavefronts = ideal = 0
    while groups := list(_groups(lanes, group_size(lanes, width, "store"))):
        loading, at_best = warp_cost(lanes, width, "load")
        wavefronts += loading + _SWAP_WAVEFRONTS * len(groups)
        ideal += at_best + _SWAP_WAVEFRONTS * len(groups)
        for group in groups:
            for lane in {lanes[lane] // BANK_BYTES % BANKS: lane for lane in reversed(group)}.values():
                lanes[lane] = IDLE
    return wavefronts, ideal
