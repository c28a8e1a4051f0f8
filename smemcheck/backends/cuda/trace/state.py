"""This module holds what is known at one point of one path."""

from dataclasses import dataclass
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.body import Block
from smemcheck.backends.cuda.ptx.flow import Loop
from smemcheck.backends.cuda.trace.lanes import Meeting, Threads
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
    threads: Threads | None = None  # those that take this path, where a whole block is followed
    doubts: frozenset[Doubt] = frozenset()

    def copy(self) -> "State":
        return State(self.registers.copy(), self.memory.copy(), self.threads, self.doubts)

    def absorb(self, other: "State", by_thread: bool | Meeting = False) -> bool:
        """Merge another path into this one, and say whether any value changed."""
        if self.doubts or other.doubts:
            by_thread = False
        if other._is_surer_than(self):
            self.doubts = other.doubts
        elif not self._is_surer_than(other):
            self.doubts |= other.doubts
        if self.threads is not None and other.threads is not None:
            by_thread = Meeting(self.threads, other.threads)
            self.threads = self.threads | other.threads
        changed = self.memory.absorb(other.memory, by_thread)
        ours = self.registers
        for name, value in differences(ours, other.registers):
            new = join(ours[name], value, by_thread) if name in ours else value
            if name not in ours or new != ours[name]:
                ours[name], changed = new, True
        return changed

    def _is_surer_than(self, other: "State") -> bool:
        """Tell whether it brings every thread that the other does, with no more doubts."""
        if not self.doubts <= other.doubts:
            return False
        return self.threads is None or other.threads is None or not (other.threads & ~self.threads).any()
