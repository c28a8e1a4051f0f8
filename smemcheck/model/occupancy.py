"""This module works out how many blocks share an SM, and which resource keeps out one more."""

from typing import Literal, NamedTuple

from smemcheck.model import fit
from smemcheck.model.gpus import REGISTERS_PER_SM, WARP_SIZE, Gpu
from smemcheck.model.kernel import Pass

Resource = Literal["shared memory", "registers", "threads", "blocks"]
MOST_REGISTERS = 255  # of a thread
_PARTITIONS = 4  # each warp's registers lie in one quarter of an SM's
_REGISTER_UNIT = 256  # a warp's are allocated in multiples of it


class Occupancy(NamedTuple):
    gpu: Gpu
    used: int  # shared bytes
    registers: int | None  # a thread's
    allowed: dict[Resource, int]  # the blocks that each resource allows, where that is known

    @property
    def blocks(self) -> int:
        return min(self.allowed.values())

    @property
    def limits(self) -> list[Resource]:
        """Return the resources that bind. The cap on blocks is named only where nothing else does."""
        binding = [name for name, blocks in self.allowed.items() if blocks == self.blocks]
        return [name for name in binding if name != "blocks"] or binding

    @property
    def shed(self) -> int | None:
        """Return the bytes to give up for one more block, or None if that would not make room for one."""
        if any(blocks == self.blocks for name, blocks in self.allowed.items() if name != "shared memory"):
            return None
        return self.used - self.gpu.room_for(self.blocks + 1)


def occupancy(usage: Pass, gpu: Gpu, block_dim: int | None) -> Occupancy:
    used, registers = sum(fit.bytes_on(usage, gpu)), usage.static_on(gpu.name).registers
    allowed: dict[Resource, int] = {"blocks": gpu.max_blocks}
    if gpu.blocks_per_sm(used) < gpu.max_blocks:
        allowed["shared memory"] = gpu.blocks_per_sm(used)
    if block_dim and registers:
        allowed["registers"] = blocks_by_registers(registers, block_dim)
    if block_dim and not gpu.is_cpu:
        allowed["threads"] = gpu.max_threads // WARP_SIZE // _warps(block_dim)
    return Occupancy(gpu, used, registers, allowed)


def blocks_by_registers(registers: int, block_dim: int) -> int:
    of_a_warp = -(-registers * WARP_SIZE // _REGISTER_UNIT) * _REGISTER_UNIT
    return REGISTERS_PER_SM // _PARTITIONS // of_a_warp * _PARTITIONS // _warps(block_dim)


def in_doubt(usage: Pass, gpu: Gpu, block_dim: int | None) -> bool:
    """Tell whether it takes a compile to know the blocks: for the static bytes, or for the registers."""
    if gpu.is_cpu or not fit.fits(usage, gpu):
        return False
    known, static = occupancy(usage, gpu, block_dim), usage.static_on(gpu.name)
    if block_dim and known.registers is None and blocks_by_registers(MOST_REGISTERS, block_dim) <= known.blocks:
        return True
    return not static.exact and (static.high is None or gpu.blocks_per_sm(usage.dynamic + static.high) < known.blocks)


def _warps(block_dim: int) -> int:
    return -(-block_dim // WARP_SIZE)
