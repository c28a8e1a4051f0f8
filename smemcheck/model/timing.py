"""This module estimates a block's time from the floors under it.

The constants were fitted to an H100. `docs/measurements.md` has how well the estimates hold.
"""

import math

from smemcheck.model.banks import BankCount

_LINE_CYCLES = 3  # global accesses go through the unit that serves shared memory
_ISSUE_CYCLES = 0.25
_DRAM_BYTES_A_CYCLE = 11.5
_INSTRUCTION_LATENCY = 6
_LOAD_LATENCY = 160


def cycles(count: BankCount, *, has_conflicts: bool = True) -> float:
    """Return the cycles of an SM that a block takes, in a grid that fills the GPU. The floors overlap in part."""
    work = count.work
    latency = work.serial_instructions * _INSTRUCTION_LATENCY + work.global_waits * _LOAD_LATENCY
    return math.hypot(
        (count.wavefronts if has_conflicts else count.ideal) + work.global_lines * _LINE_CYCLES,
        work.instructions * _ISSUE_CYCLES,
        work.dram_bytes / _DRAM_BYTES_A_CYCLE,
        latency / work.resident_blocks,
    )


def gain_without_conflicts(count: BankCount) -> float:
    return cycles(count) / cycles(count, has_conflicts=False) if count.wavefronts else 1.0
