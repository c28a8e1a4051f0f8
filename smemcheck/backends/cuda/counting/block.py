"""This module runs one block of a launch through the PTX interpreter, iteration by iteration.

Floats and loaded values stay unknown. Both sides of a branch on them run, and a loop that they end runs a fixed
number of times.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smemcheck.backends.cuda.counting import collectives
from smemcheck.backends.cuda.counting.device_memory import DeviceMemory
from smemcheck.backends.cuda.counting.tally import Tally
from smemcheck.backends.cuda.ptx.body import Instruction
from smemcheck.backends.cuda.ptx.flow import Loop
from smemcheck.backends.cuda.ptx.module import Function, Module
from smemcheck.backends.cuda.ptx.opcode import opcode
from smemcheck.backends.cuda.ptx.program import Program
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.interpreter import Interpreter
from smemcheck.backends.cuda.trace.kernel import Given, entry_frame, special_registers
from smemcheck.backends.cuda.trace.lanes import Threads
from smemcheck.backends.cuda.trace.run import Run, ThreadSet
from smemcheck.backends.cuda.trace.state import State
from smemcheck.model.gpus import WARP_SIZE

ASSUMED_ITERATIONS = 8
MOST_STEPS = 500_000
# Roughly how many machine instructions one of PTX becomes, where that is not one.
_EXPANSIONS = {"mov": 0, "cvta": 0, "div": 20, "rem": 20, "sqrt": 8, "rcp": 8}


class Counted(NamedTuple):
    tally: Tally
    dynamic_start: int  # the address of dynamic shared memory
    is_complete: bool  # else it reached `MOST_STEPS`


class _OutOfSteps(Exception):
    pass


class _Block:
    """This is what the interpreters of a kernel and of its callees share."""

    def __init__(self, module: Module) -> None:
        self.tally = Tally()
        memory = DeviceMemory(self.tally)
        self.handlers: dict[str, Callable[[Frame, Instruction], bool]] = {
            **dict.fromkeys(("ld", "ldu"), memory.load),
            **dict.fromkeys(("atom", "red"), memory.atomic),
            **dict.fromkeys(("ldmatrix", "stmatrix"), memory.matrix),
            **dict.fromkeys(("vote", "activemask"), collectives.vote),
            "st": memory.store,
            "cp": memory.copy,
            "cvta": memory.change_space,
            "shfl": collectives.shuffle,
        }
        own = (each for function in module.functions.values() for each in function.variables if each.space == "shared")
        variables = [*module.shared.values(), *own]
        self.addresses: dict[str, int] = {}
        end = 0
        for each in (each for each in variables if not each.is_dynamic):
            self.addresses[each.name] = -(-end // each.align) * each.align
            end = self.addresses[each.name] + each.size
        self.dynamic_start = -(-end // 128) * 128
        self.addresses |= {each.name: self.dynamic_start for each in variables if each.is_dynamic}


class _CountingInterpreter(Interpreter):
    def __init__(self, frame: Frame, block: _Block) -> None:
        super().__init__(frame)
        frame.fixed |= block.addresses
        self._block, self._tally = block, block.tally
        self._iterations: dict[Loop, int] = {}
        self._latest: tuple[Threads | None, int] = (None, 0)  # some threads, and how many warps they are in

    def run_callee(self, callee: Frame) -> State | None:
        return _CountingInterpreter(callee, self._block).finish()

    def execute(self, instruction: Instruction) -> None:
        frame, tally, name = self.frame, self._tally, instruction.op.name
        threads = frame.state.threads
        if threads is not self._latest[0] and threads is not None:
            self._latest = threads, np.unique(np.flatnonzero(threads) // WARP_SIZE).size
        weight = _weight(instruction.op.text)
        tally.instructions += weight * self._latest[1]
        tally.serial_instructions += weight
        if name in ("bar", "barrier"):
            tally.end_run_of_loads()
        concrete = self._block.handlers.get(name)
        if concrete is None or not concrete(frame, instruction):
            super().execute(instruction)

    def on_unknown_branch(self) -> None:
        self._tally.has_loaded_branch = True

    def begin_iteration(self, loop: Loop, state: State) -> None:
        self._tally.end_run_of_loads()
        if self.repeating is not loop:
            self.unbounded.discard(loop)
            self._iterations[loop] = 0
        self.repeating = None

    def end_iteration(self, loop: Loop, state: State) -> None:
        if self.run.steps > MOST_STEPS:
            raise _OutOfSteps
        self._iterations[loop] = self._iterations.get(loop, 0) + 1
        if loop in self.unbounded and self._iterations[loop] >= ASSUMED_ITERATIONS:
            self._tally.has_loaded_count = True  # each iteration has already sent its threads to the exit
        else:
            self.repeat(loop, state)


@functools.cache
def _weight(text: str) -> int:
    op = opcode(text)
    return 0 if op.name == "ld" and "param" in op.modifiers else _EXPANSIONS.get(op.name, 1)


def count_block(module: Module, kernel: Function, given: Given, index: int) -> Counted:
    special = special_registers(given, ThreadSet.BLOCK, (index, 0, 0))
    run = Run(Program(module), special, ThreadSet.BLOCK, measures=False, spare_steps=0, deadline=None)
    block = _Block(module)
    is_complete = True
    try:
        with np.errstate(all="ignore"):
            _CountingInterpreter(entry_frame(run, kernel, given), block).finish()
    except _OutOfSteps:
        is_complete = False
    return Counted(block.tally, block.dynamic_start, is_complete)
