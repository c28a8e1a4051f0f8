"""What the Triton back end knows about a launch, beyond the common model."""

from typing import Literal

from msgspec import Struct

from smemcheck.core.source import Span

TENSOR_MEMORY_COLUMNS = 512

AccessKind = Literal["load", "store", "atomic"]


class Escape(Struct, frozen=True):
    """An access that is proven to leave the storage behind one of the launch's arguments."""

    kind: AccessKind
    span: Span
    callers: tuple[Span, ...]  # the calls that lead from the kernel to `span`, innermost first
    argument: str
    tensor: str  # its dtype, shape and strides, in words
    storage: int  # bytes
    distance: int  # bytes past the end of the storage; negative for bytes before its start
    program: tuple[int, ...]
    grid: tuple[int, ...]
    guard: Literal["none", "mask", "descriptor"]
    scalars: dict[str, int]  # the integer arguments that the address and its mask are computed from
    overflow: Span | None = None  # the 32-bit operation that wrapped, where 64 bits would have stayed inside


class TritonFacts(Struct, frozen=True):
    tuning: str = ""  # shared by the configs that one autotuner call chooses between; empty for a plain launch
    tuned: tuple[str, ...] = ()  # the `arguments` that the autotuner sets
    launched: bool = True  # False if the program only compiled it
    tensor_memory: int = 0  # columns
    escapes: tuple[Escape, ...] = ()
