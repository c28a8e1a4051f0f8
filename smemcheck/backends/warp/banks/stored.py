"""This module holds a block's counts as the cache stores them, with numbers in place of lines."""

from msgspec import Struct

from smemcheck.model.banks import OtherWork, WarpAccess


class InstructionCount(Struct, frozen=True):
    numbered_lines: tuple[int, ...]  # of the statement, and then of the calls that lead to it
    wavefronts: int
    ideal: int
    worst: WarpAccess | None


class BlockCount(Struct, frozen=True):
    instructions: tuple[InstructionCount, ...]
    dynamic_start: int
    work: OtherWork
    assumptions: tuple[str, ...]
