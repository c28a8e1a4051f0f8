"""This module counts the wavefronts of each instruction of a Warp kernel's PTX."""

from collections.abc import Iterator

from smemcheck.backends.cuda.counting import block
from smemcheck.backends.cuda.ptx.lines import inline_stacks
from smemcheck.backends.cuda.ptx.module import Module, read_module
from smemcheck.backends.cuda.trace.kernel import Given
from smemcheck.backends.cuda.trace.values import InstructionSite
from smemcheck.backends.warp.adapter.frontend.numbered_source import NUMBERED_FILE
from smemcheck.backends.warp.adapter.interception.packed_launch import PackedLaunch
from smemcheck.backends.warp.banks.stored import BlockCount, InstructionCount
from smemcheck.model.banks import OtherWork
from smemcheck.support import clock


def count_instructions(ptx: str, symbol: str, launch: PackedLaunch, block_dim: int, requested: int) -> BlockCount:
    module = read_module(ptx)
    given = Given(requested, (launch.blocks, 1, 1), (block_dim, 1, 1), launch.parameters)
    with clock.compiling():  # it has a limit of its own
        counted = block.count_block(module, module.functions[symbol], given, launch.inner_block)
    tally = counted.tally
    instructions = tuple(
        InstructionCount(tuple(_numbered_lines(use.site, module)), use.wavefronts, use.ideal, use.worst)
        for use in tally.shared_uses()
    )
    work = OtherWork(
        instructions=tally.instructions,
        serial_instructions=tally.serial_instructions,
        global_lines=tally.global_lines,
        global_waits=tally.global_waits,
        dram_bytes=min(tally.global_bytes, launch.array_bytes // launch.blocks),
        resident_blocks=1,
    )
    assumed = {
        f"a loop with an unknown count makes {block.ASSUMED_ITERATIONS} iterations": tally.has_loaded_count,
        "both sides of a branch on unknown values run": tally.has_loaded_branch,
        "an index that is loaded from memory causes no conflict": tally.has_loaded_address,
        f"what follows its first {block.MOST_STEPS:,} instructions is left out": not counted.is_complete,
    }
    return BlockCount(
        instructions, counted.dynamic_start, work, tuple(text for text, is_so in assumed.items() if is_so)
    )


def _numbered_lines(site: InstructionSite | None, module: Module) -> Iterator[int]:
    while site is not None:
        for position in inline_stacks(site.body)[site.instruction.loc]:
            if module.files.get(position.file, "").endswith(NUMBERED_FILE):
                yield position.line
        site = site.caller
