"""This module holds one run over a kernel: what it assumes, and what it has seen."""

import enum
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.flow import Loop
from smemcheck.backends.cuda.ptx.program import Program
from smemcheck.backends.cuda.trace.values import InstructionSite, Region, Value
from smemcheck.support.errors import CannotCheck

MAX_STEPS = 20_000_000


class ThreadSet(enum.Enum):
    ANY = enum.auto()  # any thread of any launch
    THREAD = enum.auto()  # the first thread of the first block
    BLOCK = enum.auto()  # each thread of a block whose shape is known


class Access(NamedTuple):
    end: int  # one past the last byte of dynamic shared memory that it touches
    site: InstructionSite
    thread: int | None  # which of the block's does that


class Stray(NamedTuple):
    """This is an access that is certain to be out of bounds for a static array, or to come before dynamic memory."""

    distance: int  # bytes past the end; negative for bytes before the start
    site: InstructionSite
    thread: int | None
    region: Region


@dataclass(slots=True)
class Extent:
    """This is the bytes that one instruction may touch in one shared array."""

    site: InstructionSite
    region: Region | None  # None where not even that is known
    low: int = 0
    high: int = 0
    is_known: bool = True

    def is_inside(self, dynamic_bytes: int | None) -> bool:
        if self.region is None or not self.is_known:
            return False
        size = dynamic_bytes if self.region.is_dynamic else self.region.size
        return size is not None and self.low >= 0 and self.high <= size


class MapUse(NamedTuple):
    """This is a tensor instruction whose descriptor is in local or shared memory."""

    site: InstructionSite
    space: str
    copied_at: InstructionSite | None
    from_kernel_parameter: bool
    always: bool


@dataclass
class Run:
    program: Program
    special: dict[str, Value]  # the special registers
    thread_set: ThreadSet
    measures: bool  # the kernel has shared memory
    spare_steps: int  # for following loops iteration by iteration
    deadline: float | None

    is_patient: bool = False  # it follows a loop that reaches no new byte too
    steps: int = 0
    effects: int = 0  # counts the stores and accesses that make a loop worth following
    regions: dict[tuple[str, int, str], Region] = field(default_factory=dict)

    furthest: Access | None = None
    furthest_in_doubt: Access | None = None
    cut_loops: set[Loop] = field(default_factory=set)  # their ends are known, and were not worth getting to
    lost_in_loops: dict[tuple[object, ...], InstructionSite] = field(
        default_factory=dict
    )  # addresses that those made unknown
    too_deep: InstructionSite | None = None  # a call that was not followed, and may touch shared memory
    left_open: bool = False  # some access had an unknown offset or was in doubt
    extents: dict[tuple[object, ...], Extent] = field(default_factory=dict)
    strays: dict[tuple[object, ...], Stray] = field(default_factory=dict)
    misplaced: dict[tuple[object, ...], MapUse] = field(default_factory=dict)
    untraced: dict[tuple[object, ...], tuple[InstructionSite, str]] = field(default_factory=dict)

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise CannotCheck(f"tracing it takes more than {MAX_STEPS:,} steps")
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise CannotCheck("tracing it timed out")

    def give_up_on(self, site: InstructionSite, reason: str) -> None:
        self.untraced.setdefault(identity(site), (site, reason))


def identity(site: InstructionSite | None) -> tuple[object, ...]:
    return (site.body, site.instruction.number, *identity(site.caller)) if site else ()
