"""This module holds what one block costs in shared-memory wavefronts, beside its other costs."""

import itertools
from collections import Counter

from msgspec import Struct

from smemcheck.model.frames import Buffer
from smemcheck.model.source import Span

BANKS = 32
BANK_BYTES = 4
_MINOR_SHARE = 0.1  # of the worst line's extra wavefronts


class WarpAccess(Struct, frozen=True):
    """This is one warp's execution of one instruction."""

    warp: int
    addresses: tuple[int | None, ...]  # of each lane; None for one that takes no part
    width: int  # bytes a lane
    group: int  # how many neighbouring lanes can be served together
    is_write: bool

    def banks_of(self, address: int) -> list[int]:
        return [(address // BANK_BYTES + word) % BANKS for word in range(-(-self.width // BANK_BYTES))]

    def queues(self) -> dict[tuple[int, int], list[int]]:
        """Return, by group of lanes and by bank, an address for each word that is to be served in turn."""
        words: dict[tuple[int, int], dict[int, int]] = {}
        for lane, address in enumerate(self.addresses):
            if address is not None:
                words.setdefault((lane // self.group, self.banks_of(address)[0]), {})[address // BANK_BYTES] = address
        return {key: sorted(addresses.values()) for key, addresses in words.items()}

    def rivals(self) -> list[int]:
        return max(self.queues().values(), key=len)

    def stride(self) -> int:
        """Return the usual distance in bytes between neighbouring lanes, of those that are not next to each other."""
        distinct = list(dict.fromkeys(each for each in self.addresses if each is not None))
        distances = Counter(abs(after - before) for before, after in itertools.pairwise(distinct))
        return max(distances, key=lambda each: (each > max(self.width, BANK_BYTES), distances[each]), default=0)


class LineCount(Struct, frozen=True):
    """This sums the accesses of one source line. Those that conflict are kept apart by their tile."""

    span: Span
    function: Span  # the `def` around it
    wavefronts: int
    ideal: int
    worst: WarpAccess | None = None
    tile: Buffer | None = None  # None for static memory, and where nothing conflicts

    @property
    def excess(self) -> int:
        return self.wavefronts - self.ideal

    def description(self) -> str:
        """Say what conflicts, for a line that has a `worst` access."""
        assert self.worst is not None
        memory = "static shared memory" if self.tile is None else f"`{self.tile.name}`" if self.tile.name else "a tile"
        if self.tile and self.tile.kind == "gradient":
            memory = f"the gradient of {memory}"
        verb = "write" if self.worst.is_write else "read"
        return (
            f"lanes {verb} {memory} with a stride of {self.worst.stride():,} B: a {len(self.worst.rivals())}-way "
            f"conflict, and {self.excess:,} extra wavefronts"
        )


class OtherWork(Struct, frozen=True):
    """This is what a block does besides, which sets the other floors under its time."""

    instructions: int  # issued by all its warps
    serial_instructions: int  # on the longest path through it
    global_lines: int  # cache lines that its warps ask for
    global_waits: int  # runs of loads that a warp waits for
    dram_bytes: int  # those that it touches, up to its share of the arrays: the L2 cache serves the rest
    resident_blocks: int  # on one SM


class BankCount(Struct, frozen=True):
    """This is one block of one pass, compiled for `gpu`."""

    gpu: str
    lines: tuple[LineCount, ...]
    work: OtherWork
    assumptions: tuple[str, ...] = ()

    @property
    def wavefronts(self) -> int:
        return sum(each.wavefronts for each in self.lines)

    @property
    def ideal(self) -> int:
        return sum(each.ideal for each in self.lines)

    def conflicts(self) -> list[LineCount]:
        """Return the lines that have any, the worst first."""
        return sorted((each for each in self.lines if each.worst), key=lambda each: -each.excess)

    def main_conflicts(self) -> list[LineCount]:
        conflicts = self.conflicts()
        return [each for each in conflicts if each.excess >= _MINOR_SHARE * conflicts[0].excess]
