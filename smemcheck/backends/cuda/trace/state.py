"""What is known at one point of one path."""

from dataclasses import dataclass
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.body import Block
from smemcheck.backends.cuda.ptx.flow import Loop
from smemcheck.backends.cuda.trace.memory import Memory, differences
from smemcheck.backends.cuda.trace.values import Value, join


class Doubt(NamedTuple):
    """The path took a branch that a run-time value decides, so a launch may never come here."""

    until: Block | None  # where the branch's two sides meet again
    loop: Loop | None  # the loop, if the branch only asks whether there is any work for it


@dataclass(slots=True)
class State:
    registers: dict[str, Value]  # only those that several instructions write
    memory: Memory
    doubts: frozenset[Doubt] = frozenset()

    def copy(self) -> "State":
        return State(self.registers.copy(), self.memory.copy(), self.doubts)

    def absorb(self, other: "State", by_thread: bool = False) -> bool:
        """Merge another path into this one, and say whether any value changed."""
        by_thread = by_thread and not self.doubts and not other.doubts
        if other.doubts <= self.doubts:
            self.doubts = other.doubts
        elif not self.doubts <= other.doubts:
            self.doubts |= other.doubts
        changed = self.memory.absorb(other.memory, by_thread)
        ours = self.registers
        for name, value in differences(ours, other.registers):
            new = join(ours[name], value, by_thread) if name in ours else value
            if name not in ours or new != ours[name]:
                ours[name], changed = new, True
        return changed
