"""One run over a kernel: what it assumes, and what it has seen."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.program import Program
from smemcheck.backends.cuda.trace.values import Region, Site, Value
from smemcheck.core.errors import CannotCheck

MAX_STEPS = 20_000_000


class Access(NamedTuple):
    end: int  # one past the last byte of dynamic shared memory that it touches
    site: Site


class MapUse(NamedTuple):
    """A tensor instruction whose descriptor is in local or shared memory."""

    site: Site
    space: str
    copied_at: Site | None
    from_kernel_parameter: bool
    always: bool


@dataclass
class Run:
    program: Program
    special: dict[str, Value]  # the special registers
    one_thread: bool  # it follows one chosen thread, and not all at once
    measures: bool  # the kernel has dynamic shared memory
    spare_steps: int  # for following loops trip by trip
    deadline: float | None

    steps: int = 0
    effects: int = 0  # counts the stores and accesses that make a loop worth following
    regions: dict[tuple[str, int, str], Region] = field(default_factory=dict)

    furthest: Access | None = None
    furthest_in_doubt: Access | None = None
    left_open: bool = False  # some access had an unknown offset or was in doubt
    misplaced: dict[tuple[object, ...], MapUse] = field(default_factory=dict)
    untraced: dict[tuple[object, ...], tuple[Site, str]] = field(default_factory=dict)

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise CannotCheck(f"tracing it takes more than {MAX_STEPS:,} steps")
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise CannotCheck("tracing it timed out")

    def give_up_on(self, site: Site, reason: str) -> None:
        self.untraced.setdefault(identity(site), (site, reason))


def identity(site: Site | None) -> tuple[object, ...]:
    return (site.body, site.instruction.number, *identity(site.caller)) if site else ()
