"""A kernel as the rules see it: frames of buffers, the calls between them, and what was measured."""

from typing import Any, Literal

from msgspec import Struct

from smemcheck.core.cuda_facts import CudaFacts
from smemcheck.core.source import Label, Span
from smemcheck.core.triton_facts import TritonFacts

Direction = Literal["forward", "backward"]
BufferKind = Literal["tile", "gradient", "stack", "workspace", "native"]
OverrunCause = Literal[
    "inherited-strides", "parameter-layout", "dense-operand", "window", "index", "no-gradient", "stack-in-adjoint"
]
DanglingCause = Literal["returned", "rebound", "unbound-in-adjoint", "nulled-in-adjoint"]
CallKind = Literal["helper", "adjoint", "callback", "grad", "custom-grad", "replay", "builtin"]

WARPS_DEFAULT = "Warp's default"  # the origin of a block_dim that nothing named


class Promotion(Struct, frozen=True):
    """The operation that moved a tile from registers to shared memory."""

    operation: str
    span: Span
    late: bool  # it happened outside the function that holds the tile, after calls to that function were sized


class Buffer(Struct, frozen=True):
    name: str
    kind: BufferKind
    size: int  # aligned bytes
    span: Span
    shape: tuple[int, ...] = ()
    dtype: str = ""
    operation: str = ""
    promotion: Promotion | None = None
    live: tuple[int, int] | None = None  # first and last step of its frame that touch it; None for the whole frame
    accumulated: bool = False  # its only use is to be added to another tile
    replaces_input: bool = False  # the tile that it is computed from is not used again
    unrolled: bool = False  # made in a loop that Warp unrolled


class Call(Struct, frozen=True):
    callee: str  # a frame's key
    kind: CallKind
    span: Span
    step: int = 0


class Frame(Struct, frozen=True):
    """One compiled function. It takes all its buffers on entry, and its callees stack theirs on top."""

    key: str
    name: str
    span: Span
    buffers: tuple[Buffer, ...] = ()
    calls: tuple[Call, ...] = ()

    @property
    def size(self) -> int:
        return sum(buffer.size for buffer in self.buffers)


class Overrun(Struct, frozen=True):
    """A tile that addresses bytes `low` to `high` of an allocation of `allocated` bytes."""

    cause: OverrunCause
    operation: str
    span: Span
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    low: int
    high: int
    allocated: int
    trail: tuple[Label, ...]
    source_shape: tuple[int, ...]  # of the view that it was made from


class DanglingView(Struct, frozen=True):
    cause: DanglingCause
    function: str
    span: Span
    shape: tuple[int, ...]
    dtype: str
    trail: tuple[Label, ...]


class Static(Struct, frozen=True):
    """Static bytes: at least `low`, at most `high` (None where there is no bound), exact after a compile."""

    low: int = 0
    high: int | None = None
    exact: bool = False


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

    @property
    def dynamic(self) -> int:
        return max(self.requested or 0, self.needed or 0)

    def takes_memory(self, block_dim: int | None) -> bool:
        """More than the bytes of Warp's allocator, which most releases give to every kernel."""
        allocator = 4 * (block_dim or 0) + 16
        return self.dynamic > 0 or self.static.high is None or self.static.high > allocator

    def static_on(self, gpu: str) -> Static:
        return self.static_by_gpu.get(gpu, self.static)

    def peak_frames(self) -> list[Frame]:
        """The frames that are on the stack at the peak, outermost first."""
        by_key = {frame.key: frame for frame in self.frames}
        return [*self.frames[:1], *(by_key[call.callee] for call in self.chain)]


class Gap(Struct, frozen=True):
    """Something that could not be checked, and why."""

    message: str
    span: Span | None = None
    help: str = ""
    arguments: dict[str, Any] | None = None  # the factory call that it belongs to


class Kernel(Struct, frozen=True):
    name: str
    span: Span  # the `def` line
    backend: Literal["warp", "triton", "cuda"]
    forward: Pass
    backward: Pass | None = None
    toolchain: str = ""  # "Warp 1.20.1"
    qualified_name: str = ""
    overload: str = ""
    block_dim: int | None = None
    block_dim_origin: str = ""
    other_block_dims: tuple[int, ...] = ()  # checked too, and found sound and no larger
    arguments: dict[str, Any] = {}  # JSON values
    factory: str = ""  # "module:function", where calling it with `arguments` makes this kernel again
    launch: Span | None = None
    backward_use: Literal["unknown", "launched", "unused"] = "unknown"
    only_gpus: tuple[str, ...] = ()  # the targets that these figures hold for; empty for all
    ignores: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    triton: TritonFacts | None = None
    cuda: CudaFacts | None = None

    @property
    def takes_memory(self) -> bool:
        measured = [usage for _, usage in self.passes() if usage.requested is not None]
        return self.backend != "warp" or any(usage.takes_memory(self.block_dim) for usage in measured)

    def passes(self) -> list[tuple[Direction, Pass]]:
        both: list[tuple[Direction, Pass | None]] = [("forward", self.forward), ("backward", self.backward)]
        return [(direction, usage) for direction, usage in both if usage is not None]
