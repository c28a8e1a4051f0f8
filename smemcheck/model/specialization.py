"""This module holds a kernel as it was compiled for one launch's arguments, perhaps as an autotuner's choice."""

from typing import Literal

from msgspec import Struct

from smemcheck.model.kernel import Kernel
from smemcheck.model.source import Span

TENSOR_MEMORY_COLUMNS = 512
DESCRIPTOR_ALIGN = 16

AccessKind = Literal["load", "store", "atomic"]
DescriptorPart = Literal["base", "stride", "start"]


class Escape(Struct, frozen=True):
    """This is an access that is proved to be out of bounds for the storage behind one of the launch's arguments."""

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


class MisalignedDescriptor(Struct, frozen=True):
    """This is an access through a tensor descriptor, with a figure that TMA needs to be a multiple of 16 B."""

    span: Span
    argument: str
    part: DescriptorPart
    size: int  # bytes
    element: int  # bytes


class Caught(Struct, frozen=True):
    """This is what became of a launch's `OutOfResources` in a program that catches it."""

    handler: Span
    by_name: bool  # else by a base class, such as `Exception`
    retried: bool = False  # a launch that fits took its place


class Specialization(Struct, frozen=True):
    tuning: str = ""  # shared by the configs that one autotuner call chooses between; empty for a plain launch
    tuned: tuple[str, ...] = ()  # the `arguments` that the autotuner sets
    launched: bool = True  # False if the program only compiled it
    tensor_memory: int = 0  # columns
    escapes: tuple[Escape, ...] = ()
    misaligned: tuple[MisalignedDescriptor, ...] = ()
    refused_grid: tuple[int, ...] = ()  # a grid with an axis over its limit
    host_tensors: tuple[str, ...] = ()  # the arguments that were in host memory, and not pinned
    lacks_allocator: bool = False  # it needs scratch memory, and the program had set no allocator
    fitting_stages: int | None = None  # where it does not fit: the largest `num_stages` that does, or 0 for none
    caught: Caught | None = None


class TritonKernel(Kernel, frozen=True, kw_only=True):
    specialization: Specialization = Specialization()

    @property
    def compiled_facts(self) -> tuple[object, ...]:
        return (self.specialization,)
