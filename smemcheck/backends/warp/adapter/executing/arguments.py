"""The arguments of a launch, as Warp has packed them for the CUDA driver."""

import ctypes
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.internals import warp_types

_ALIGNMENT = 16


class ArrayArgument(NamedTuple):
    name: str
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # bytes
    element_size: int


class _Bounds(ctypes.Structure):
    """The end of Warp's `launch_bounds_t`, which follows its extents."""

    _fields_ = (("size", ctypes.c_size_t), ("folded", ctypes.c_size_t))


class Parameters:
    """The names and types of one entry point's parameters. The first is the launch's bounds."""

    def __init__(self, kernel: Any, direction: str) -> None:
        self.rank = int(kernel.adj.kernel_dim)
        self.named = [(each.label, each.type) for each in kernel.adj.args]
        if direction == "backward":
            self.named += [(f"{name}.grad", _adjoint_type(kind)) for name, kind in self.named]
        self.bounds_offset = -(-self.rank // 2) * 8

    @functools.cached_property
    def spans(self) -> list[tuple[int, int]]:
        """The offset and the size of each in a copy of them all."""
        sizes = [self.bounds_offset + ctypes.sizeof(_Bounds), *(_packed_size(kind) for _, kind in self.named)]
        offsets = itertools.accumulate((-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes), initial=0)
        return list(zip(offsets, sizes, strict=False))


class Arguments:
    def __init__(self, parameters: Parameters, pointers: Any) -> None:
        self._parameters, self.pointers = parameters, pointers
        self._copy: Any = None

    def keep(self) -> None:
        """Copy them, since the launch is to run after Warp's call has returned."""
        spans = self._parameters.spans
        self._copy = ctypes.create_string_buffer(sum(spans[-1]) + _ALIGNMENT)
        start = -(-ctypes.addressof(self._copy) // _ALIGNMENT) * _ALIGNMENT
        # An adjoint launch that is given too few adjoints would crash a driver too.
        copies = [
            ctypes.memmove(start + at, given, size) for (at, size), given in zip(spans, self.pointers, strict=False)
        ]
        self.pointers = (ctypes.c_void_p * len(copies))(*copies)

    @property
    def are_complete(self) -> bool:
        return len(self.pointers) > len(self._parameters.named)

    @property
    def innermost_extent(self) -> int | None:
        """The grid's last extent, if it has several. Warp folds those that the kernel does not ask for into one."""
        rank, start = self._parameters.rank, self.pointers[0]
        folded = _Bounds.from_address(start + self._parameters.bounds_offset).folded
        if folded > 1:
            return int(folded)
        return ctypes.c_uint32.from_address(start + 4 * (rank - 1)).value if rank > 1 else None

    def arrays(self) -> Iterator[ArrayArgument]:
        for (name, kind), address in zip(self._parameters.named, self.pointers[1:], strict=False):
            yield from _arrays_in(name, kind, address)


def _adjoint_type(kind: Any) -> Any:
    return internals.wp.array(dtype=kind.dtype, ndim=kind.ndim) if warp_types.is_array(kind) else kind


def _packed_size(kind: Any) -> int:
    if warp_types.is_array(kind):
        return ctypes.sizeof(kind.__ctype__())
    if isinstance(kind, internals.codegen.Struct):
        return ctypes.sizeof(kind.ctype)
    if internals.wp.Texture in getattr(kind, "__mro__", ()):
        return ctypes.sizeof(kind._wp_ctype_)
    return int(warp_types.type_size_in_bytes(kind))


def _arrays_in(name: str, kind: Any, address: int) -> Iterator[ArrayArgument]:
    if isinstance(kind, internals.codegen.Struct):
        for field, variable in kind.vars.items():
            yield from _arrays_in(f"{name}.{field}", variable.type, address + getattr(kind.ctype, field).offset)
    elif warp_types.is_array(kind) and isinstance(kind.__ctype__(), warp_types.array_t | warp_types.indexedarray_t):
        packed = warp_types.array_t.from_address(address)  # an indexed array starts with the one that it indexes
        layout = tuple(packed.shape[: packed.ndim]), tuple(packed.strides[: packed.ndim]), _packed_size(kind.dtype)
        yield ArrayArgument(name, packed.data or 0, *layout)
        if packed.grad:
            yield ArrayArgument(f"{name}.grad", packed.grad, *layout)
