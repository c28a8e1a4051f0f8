"""This module adds up what one block does: its wavefronts by instruction, its instructions, and its global traffic."""

from dataclasses import dataclass, field

import numpy as np

from smemcheck.backends.cuda.counting.wavefronts import IDLE, Addresses, Kind, cost_of, group_size
from smemcheck.backends.cuda.counting.widening import Load, joinable
from smemcheck.backends.cuda.trace.run import identity
from smemcheck.backends.cuda.trace.values import InstructionSite
from smemcheck.model.banks import WarpAccess
from smemcheck.model.gpus import WARP_SIZE

SECTOR_BYTES = 32
_LINE_BYTES = 128


@dataclass(slots=True)
class SharedUse:
    """This sums the executions of one instruction that touches shared memory."""

    site: InstructionSite
    wavefronts: int = 0
    ideal: int = 0
    worst: WarpAccess | None = None
    worst_excess: int = 0
    executions: int = 0

    def add(self, addresses: Addresses, width: int, kind: Kind) -> None:
        cost = cost_of(addresses, width, kind)
        self.wavefronts += cost.wavefronts
        self.ideal += cost.ideal
        self.executions += 1
        if cost.worst_excess > self.worst_excess:
            lanes = [*addresses[cost.worst_warp * WARP_SIZE :].tolist(), *[IDLE] * WARP_SIZE][:WARP_SIZE]
            known = tuple(None if each == IDLE else each for each in lanes)
            access = WarpAccess(cost.worst_warp, known, width, group_size(lanes, width, kind), kind != "load")
            self.worst, self.worst_excess = access if len(access.rivals()) > 1 else self.worst, cost.worst_excess


@dataclass
class Tally:
    instructions: int = 0  # each warp's count
    serial_instructions: int = 0  # each counts once, however many warps run it
    global_lines: int = 0  # the cache lines of each warp's requests
    global_waits: int = 0  # runs of global loads, each of which a warp waits for
    sectors: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))  # read, and written
    unplaced_sectors: int = 0  # at addresses that are not known, and those of atomics, which no cache holds
    has_loaded_address: bool = False
    has_loaded_branch: bool = False
    has_loaded_count: bool = False
    _has_read_counter: bool = False
    _uses: dict[object, SharedUse] = field(default_factory=dict)
    _wide_uses: dict[tuple[int, frozenset[object]], SharedUse] = field(default_factory=dict)  # by width and pieces
    _loads: list[Load] = field(default_factory=list)  # the latest run of them

    def add_shared(self, site: InstructionSite, addresses: Addresses, width: int, kind: Kind) -> None:
        self._uses.setdefault(identity(site), SharedUse(site)).add(addresses, width, kind)
        if kind == "load":
            self._loads.append(Load(site, addresses, width))
        else:
            self.end_run_of_loads()

    def end_run_of_loads(self) -> None:
        for (site, addresses, width), pieces in joinable(self._loads, is_layout_constant=not self._has_read_counter):
            key = width, frozenset(identity(each.site) for each in pieces)
            self._wide_uses.setdefault(key, SharedUse(site)).add(addresses, width, "load")
        self._loads.clear()

    def on_counter_read(self) -> None:
        """Later addresses may rest on this word, as on the one that Warp's allocator keeps, which ptxas cannot know."""
        if not self._has_read_counter:
            self.end_run_of_loads()
            self._has_read_counter = True

    def shared_uses(self) -> list[SharedUse]:
        """Loads count as one only if they were aligned each time that they ran, since ptxas has to prove that."""
        self.end_run_of_loads()
        narrow, wide = dict(self._uses), []
        for (_, pieces), use in sorted(self._wide_uses.items(), key=lambda item: -item[0][0]):
            if all(each in narrow and narrow[each].executions == use.executions for each in pieces):
                wide.append(use)
                narrow = {key: each for key, each in narrow.items() if key not in pieces}
        return [*narrow.values(), *wide]

    def add_global(self, addresses: Addresses, *, is_write: bool, is_atomic: bool = False) -> None:
        threads = np.flatnonzero(addresses != IDLE)
        used = addresses[threads]
        self.global_lines += np.unique(used // _LINE_BYTES * WARP_SIZE + threads // WARP_SIZE).size
        if is_atomic:
            self.unplaced_sectors += np.unique(used // SECTOR_BYTES * WARP_SIZE + threads // WARP_SIZE).size
        else:
            self.sectors[is_write].update((used // SECTOR_BYTES).tolist())

    def add_unplaced_global(self, threads: int, width: int) -> None:
        """It is taken to be coalesced."""
        self.global_lines += -(-threads * width // _LINE_BYTES)
        self.unplaced_sectors += -(-threads * width // SECTOR_BYTES)

    @property
    def global_bytes(self) -> int:
        return SECTOR_BYTES * (sum(map(len, self.sectors)) + self.unplaced_sectors)
