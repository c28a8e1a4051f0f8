"""This module holds one activation of a function: its registers and the names it can see."""

import re
from functools import lru_cache

from smemcheck.backends.cuda.ptx.body import Instruction
from smemcheck.backends.cuda.ptx.declarations import Variable, integer
from smemcheck.backends.cuda.ptx.flow import Flow, Loop
from smemcheck.backends.cuda.trace.arithmetic import moved, negated
from smemcheck.backends.cuda.trace.lanes import Lanes, Threads, split
from smemcheck.backends.cuda.trace.run import Run
from smemcheck.backends.cuda.trace.state import State
from smemcheck.backends.cuda.trace.values import PER_THREAD, InstructionSite, Pointer, Region, Value, chosen

# nvcc takes the address of each local variable from the frame's base in this one way.
_VARIABLE_START = re.compile(r"add\.u64\s+%\w+,\s*%SPL?,\s*(\d{1,9});")


class Frame:
    def __init__(self, run: Run, flow: Flow, state: State, caller: "Frame | None", call: Instruction | None) -> None:
        self.run, self.flow, self.body, self.state = run, flow, flow.body, state
        self.caller = caller
        self.called_at = caller.site(call) if caller and call else None
        self.depth: int = caller.depth + 1 if caller else 0
        self.called_surely: bool = caller is None or caller.is_sure
        self.guessed: bool = caller is not None and caller.guessed  # one of several that a pointer may call
        # A register that one instruction writes means the same on every path, and need not be copied at a branch.
        self.fixed: dict[str, Value] = {"WARP_SZ": 32}
        # That fails for a whole block, whose threads leave a loop on different iterations.
        self.reassigned = self.body.reassigned if state.threads is None else self.body.written | self.body.reassigned
        self.position = 0
        self.guard: Value = 1  # that of the current instruction
        self.widened: set[Loop] = set()  # loops that are being run for all their iterations at once

    def site(self, instruction: Instruction) -> InstructionSite:
        return InstructionSite(self.body, instruction, self.called_at)

    @property
    def is_sure(self) -> bool:
        """Tell whether some thread of any launch that has work to do runs the current instruction."""
        if not self.called_surely or not (self.guard in (1, PER_THREAD) or isinstance(self.guard, Lanes)):
            return False
        return all(loop in self.widened and loop and loop.holds(self.position) for _, loop in self.state.doubts)

    @property
    def threads(self) -> Threads | None:
        """Return those that run the current instruction."""
        return self.threads_where(self.guard)

    def threads_where(self, test: Value) -> Threads | None:
        if isinstance(test, Lanes) and self.state.threads is not None:
            return self.state.threads & split(test).theirs
        return self.state.threads

    def test(self, guard: str) -> Value:
        """Return an instruction's guard, as a plain 0 or 1 if the threads on this path agree."""
        value = self.read(guard) if guard else 1
        if isinstance(value, Lanes) and (results := value.numbers[self.state.threads]).min() == results.max():
            return int(results[0])
        return value

    def read(self, operand: str) -> Value:
        if operand in self.fixed:
            return self.fixed[operand]
        if operand in self.reassigned:
            return self.state.registers.get(operand)
        if operand.startswith("%") and operand not in self.body.call_parameters:
            return self.run.special.get(operand)
        if operand.startswith("!"):
            return negated(self.read(operand[1:]))
        value: Value = _literal(operand)
        if value is None:
            name, offset = split_address(operand)
            if name != operand:
                return moved(self.read(name), offset)
            value = Pointer(self._region(name), 0) if self._is_symbol(name) else None
        self.fixed[operand] = value
        return value

    def write(self, register: str, value: Value) -> None:
        if register not in self.reassigned:
            self.fixed[register] = value
        elif self.guard == 1 or register not in self.state.registers:
            self.state.registers[register] = value
        else:
            self.state.registers[register] = chosen(self.guard, value, self.state.registers[register])

    def address(self, operand: str) -> Value:
        """Return where `[base+offset]` or `[base,{coordinates}]` points."""
        name, offset = split_address(operand)
        base = self.read(name)
        return base if offset == 0 else moved(base, offset)

    def owned_regions(self) -> list[tuple[Region, int]]:
        """Return its local variables and their sizes."""
        return [(self._region(each.name), each.size) for each in self.body.function.variables if each.space == "local"]

    def _variable(self, name: str) -> Variable | None:
        own = (variable for variable in self.body.function.variables if variable.name == name)
        return next(own, None) or self.run.program.module.variables.get(name)

    def _is_symbol(self, name: str) -> bool:
        module = self.run.program.module
        if self._variable(name) or name in module.functions or name in module.external:
            return True
        return name in self.body.call_parameters

    def _region(self, name: str) -> Region:
        function, variable = self.body.function, self._variable(name)
        if variable is not None and variable.is_dynamic:  # all `extern __shared__` arrays start at one address
            region = self.run.regions.setdefault(("", 0, ""), Region("shared", name, is_dynamic=True))
            region.align = max(region.align, variable.align)
            return region
        space = variable.space if variable else "local" if name in self.body.call_parameters else "code"
        is_own = space == "local" or variable in function.variables
        key = (function.name if is_own else "", self.depth if space == "local" else 0, name)
        if key not in self.run.regions:
            region = self.run.regions[key] = Region(space, name, variable.align if variable else 1)
            if variable and space == "shared":
                region.size = variable.size
            if variable and name.startswith("__local_depot"):
                region.size, region.starts = variable.size, _variable_starts(function.text)
        return self.run.regions[key]


_literal = lru_cache(maxsize=4096)(integer)


@lru_cache(maxsize=256)
def _variable_starts(text: str) -> tuple[int, ...]:
    return tuple(sorted({0, *map(int, _VARIABLE_START.findall(text))}))


@lru_cache(maxsize=65536)
def split_address(operand: str) -> tuple[str, int | None]:
    address = operand.strip("[]").partition(",")[0]
    name, plus, offset = address.partition("+")
    if not plus and "-" in address:
        name, _, offset = address.partition("-")
        return name, _literal("-" + offset)
    return name, _literal(offset) if plus else 0
