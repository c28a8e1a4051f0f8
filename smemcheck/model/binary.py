"""This module holds what a kernel's compiled code says of its parameters, its TMA descriptors and its launch."""

from typing import Literal

from msgspec import Struct

from smemcheck.model.kernel import Kernel
from smemcheck.model.source import Label

TENSOR_MAP_ALIGN = 64  # the least that any CUDA release gives a CUtensorMap

# "bits" is a scalar that the PTX gives no type; "bytes" is a struct passed by value.
ValueKind = Literal["pointer", "integer", "float", "bits", "bytes"]


class Parameter(Struct, frozen=True):
    """This is one parameter of a kernel, at its place in the launch's argument buffer."""

    offset: int
    size: int
    align: int
    kind: ValueKind
    ptx_type: str
    source_type: str = ""  # from the mangled name
    maybe_pointer: bool = False  # a 64-bit integer in PTX that does not mark its pointers
    implicit: bool = False  # appended by Triton, and absent from the kernel's source

    @property
    def packed_as(self) -> str:
        """Return its type as `--arguments` spells it."""
        if self.kind == "bytes":
            return f"bytes{self.size}"
        return "ptr" if self.kind == "pointer" else f"{self.kind[0]}{8 * self.size}"


class PackedArgument(Struct, frozen=True):
    """This is one entry of `--arguments`."""

    name: str
    size: int
    kind: ValueKind


class MisplacedTensorMap(Struct, frozen=True):
    """This is a TMA descriptor in a space that the TMA unit cannot read."""

    space: Literal["local", "shared"]
    cause: Literal["copy", "kernel-parameter", "function-parameter", "unknown"]
    copies: tuple[Label, ...]
    uses: tuple[Label, ...]
    always: bool  # else only on some paths


# The bytes that `cudaFuncSetAttribute` allows the kernel by the time of a launch. "late" is set only after it.
OptIn = int | Literal["none", "late", "unknown"]


class Launch(Struct, frozen=True):
    """This is what the host code says of one launch. None stands for an extent that is not a constant."""

    grid: tuple[int | None, ...] = (None, None, None)
    block: tuple[int | None, ...] = (None, None, None)
    opt_in: OptIn = "unknown"

    @property
    def block_shape(self) -> tuple[int, ...]:
        """Return empty unless all of it is known."""
        return () if None in self.block else tuple(extent or 0 for extent in self.block)


class ArrayOverrun(Struct, frozen=True):
    """This is an access that is certain to be out of bounds for a `__shared__` array."""

    array: str
    size: int | None  # bytes; None for dynamic memory, which it leaves at the start
    distance: int  # bytes past the end; negative for bytes before the start
    labels: tuple[Label, ...]


class Binary(Struct, frozen=True):
    symbol: str
    target: str  # the PTX's `.target`
    parameters: tuple[Parameter, ...] = ()
    packed: tuple[PackedArgument, ...] | None = None
    misplaced_maps: tuple[MisplacedTensorMap, ...] = ()
    furthest_access: tuple[Label, ...] = ()  # the access that sets `needed`, where that passes `requested`
    overruns: tuple[ArrayOverrun, ...] = ()
    launch: Launch = Launch()
    required_block: tuple[int, ...] = ()  # from `.reqntid`
    most_threads: int | None = None  # from `__launch_bounds__`


class CudaKernel(Kernel, frozen=True, kw_only=True):
    binary: Binary

    @property
    def compiled_facts(self) -> tuple[object, ...]:
        return self.binary, self.forward.static
