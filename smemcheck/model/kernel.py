"""This module holds a kernel as the rules see it."""

from typing import Any, Literal

from msgspec import Struct

from smemcheck.model.accesses import AccessSite
from smemcheck.model.banks import BankCount
from smemcheck.model.execution import Execution
from smemcheck.model.frames import Call, Frame
from smemcheck.model.layouts import DanglingView, Overrun
from smemcheck.model.source import Span, line_span
from smemcheck.model.threads import ThreadFacts
from smemcheck.model.variables import Variables
from smemcheck.support.errors import BuildRefused, CannotCheck

Direction = Literal["forward", "backward"]

WARPS_DEFAULT = "Warp's default"  # the origin of a block_dim that nothing named
LARGEST_BLOCK = 1024


class Static(Struct, frozen=True):
    """Static bytes are at least `low` and at most `high` (None where there is no bound), and exact after a compile."""

    low: int = 0
    high: int | None = None
    exact: bool = False
    registers: int | None = None  # a thread's, which a compile gives too


class Pass(Struct, frozen=True):
    requested: int | None
    needed: int | None
    needed_exact: bool = True  # else a lower bound
    static: Static = Static()
    static_by_gpu: dict[str, Static] = {}  # by GPU name, where it is known better than `static`
    lifts_static_cap: bool = False  # the user builds it for a target such as sm_90a
    cpu_needed: int | None = None
    frames: tuple[Frame, ...] = ()  # the kernel's first, then those of its callees that lead to a buffer
    chain: tuple[Call, ...] = ()  # the calls from the kernel to the peak
    overruns: tuple[Overrun, ...] = ()
    dangling: tuple[DanglingView, ...] = ()
    threads: ThreadFacts = ThreadFacts()
    accesses: tuple[AccessSite, ...] = ()
    execution: Execution | None = None
    variables: tuple[Variables, ...] = ()  # of a forward pass, for the fixes
    banks: BankCount | None = None

    @property
    def dynamic(self) -> int:
        return max(self.requested or 0, self.needed or 0)

    def static_on(self, gpu: str) -> Static:
        return self.static_by_gpu.get(gpu, self.static)

    def peak_frames(self) -> list[Frame]:
        """Return the frames that are on the stack at the peak, outermost first."""
        by_key = {frame.key: frame for frame in self.frames}
        return [*self.frames[:1], *(by_key[call.callee] for call in self.chain)]


class Gap(Struct, frozen=True):
    """This is something that could not be checked, and why."""

    message: str
    span: Span | None = None
    help: str = ""
    arguments: dict[str, Any] | None = None  # the factory call that it belongs to
    stopped_launch: bool = False  # under `sanitize`, so that the program's results are wrong
    yields_to_execution: bool = False  # it is about what a block's threads do, which an execution shows
    is_refusal: bool = False  # the toolchain finds a mistake in the kernel, which is the user's to mend

    @classmethod
    def of(cls, error: CannotCheck, span: Span | None = None) -> "Gap":
        if isinstance(error, BuildRefused):
            return cls(str(error), line_span(*error.place) if error.place else span, is_refusal=True)
        return cls(str(error), span, error.help)


class Blocker(Struct, frozen=True):
    """This is another kernel of a module, whose static bytes at one block_dim are over a target's cap."""

    subject: str
    span: Span
    usage: Pass


class Definition(Struct, frozen=True):
    """This is a kernel that the source defines and that cooperates, whether or not anything made it."""

    name: str
    qualified_name: str
    span: Span
    ignores: tuple[str, ...] = ()
    advice: str = ""  # how to have it checked


class Kernel(Struct, frozen=True, tag=True):
    """This holds the facts that every back end gives. `TritonKernel` and `CudaKernel` add their own."""

    name: str
    span: Span  # the `def` line
    backend: str  # for reports only: nothing is decided by it
    forward: Pass
    backward: Pass | None = None
    toolchain: str = ""  # "Warp 1.20.1"
    qualified_name: str = ""
    overload: str = ""
    block_dim: int | None = None
    block_dim_origin: str = ""
    other_block_dims: tuple[int, ...] = ()  # checked too, and found sound and no larger
    arguments: dict[str, Any] = {}  # JSON values
    defaults: dict[str, Any] = {}  # the factory's other arguments, which the call left out
    factory: str = ""  # "module:function", where calling it with `arguments` makes this kernel again
    launch: Span | None = None
    backward_use: Literal["unknown", "launched", "unused"] = "unknown"
    only_gpus: tuple[str, ...] = ()  # the targets that these figures hold for; empty for all
    ignores: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    blockers: tuple[Blocker, ...] = ()  # they keep its module from compiling for this block_dim
    enclosing: str = ""  # the function or class that it is defined in
    cooperates: bool = False  # it is launched tiled, or has a tile operation, a barrier or a warp collective
    probed: bool = False  # its factory's arguments were guessed
    short_at_every_size: tuple[Direction, ...] = ()  # of a probed kernel, the passes that are short for unlike guesses
    test: str = ""  # the dry-run test that first launched it
    depends_on: tuple[str, ...] = ()  # the values of its launch that these facts rest on
    idle_static: int | None = None  # what its toolchain gives a kernel that uses none; None where every kernel counts
    upgrades: dict[str, str] = {}  # by kind of call or buffer, a later release that counts it in the request

    @property
    def compiled_facts(self) -> tuple[object, ...]:
        """A subclass adds the facts that come from compiled code, which tell apart kernels of one source."""
        return ()

    @property
    def title(self) -> str:
        """Return its name in a message, with what tells it from others of that name."""
        title = f"`{self.name}`"
        if self.enclosing:
            title += f" from `{self.enclosing}`"
        details = [f"{name}={value!r}" for name, value in self.arguments.items()]
        if self.overload:
            details.append(self.overload)
        if details:
            title += f" ({', '.join(details)})"
        return title

    def subject(self, direction: Direction) -> str:
        return f"the backward pass of {self.title}" if direction == "backward" else self.title

    @property
    def was_watched(self) -> bool:
        return any(usage.execution is not None for _, usage in self.passes())

    @property
    def is_counted(self) -> bool:
        """Say whether it is one of the cooperating kernels, of which a report says how many were checked."""
        return self.cooperates or self.takes_memory

    @property
    def takes_memory(self) -> bool:
        if self.idle_static is None or self.was_watched:
            return True
        measured = [usage for _, usage in self.passes() if usage.requested is not None]
        return any(
            usage.dynamic > 0 or usage.static.high is None or usage.static.high > self.idle_static for usage in measured
        )

    def access_sites(self) -> list[tuple[Direction, AccessSite]]:
        """Return its accesses. Those of a backward pass count unless it was seen to go unused."""
        passes = [(name, usage) for name, usage in self.passes() if name == "forward" or self.backward_use != "unused"]
        return [(direction, site) for direction, usage in passes for site in usage.accesses]

    def passes(self) -> list[tuple[Direction, Pass]]:
        both: list[tuple[Direction, Pass | None]] = [("forward", self.forward), ("backward", self.backward)]
        return [(direction, usage) for direction, usage in both if usage is not None]
