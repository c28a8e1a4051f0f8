"""This module lays out a launch's values as the compiled kernel gets them, and assumes those that are not known."""

import ctypes
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.interception.launch_values import LaunchValues
from smemcheck.backends.warp.adapter.internals import context, warp_types

ASSUMED_EXTENT = 1024
ASSUMED_COUNT = 32
ASSUMED_BLOCKS = 4  # on each axis
_FIRST_ADDRESS, _ADDRESS_SPACING = 1 << 44, 1 << 38
_GRID_RANK = re.compile(r"(?m)^\s+(?:wp::launch_bounds_t<|builtin_tid)(\d)")
Bytes = dict[int, int]  # by offset, those that are known


class PackedLaunch(NamedTuple):
    parameters: dict[int, Bytes]  # by position
    blocks: int
    inner_block: int  # one from the middle of the grid
    array_bytes: int
    assumptions: tuple[str, ...]


def pack(
    kernel: Any, source: str, values: Mapping[str, int], block_dim: int, *, is_adjoint: bool, takes_lane: bool
) -> PackedLaunch:
    """`values` are named as in `launch_values`, and `source` is the kernel's CUDA.

    `takes_lane` says of a tiled launch whose grid is not known that the kernel's last index is the thread.
    """
    rank = max(map(int, _GRID_RANK.findall(source)), default=1)
    packer = _Packer(values, has_gradients=is_adjoint)
    dim = packer.grid(rank - takes_lane, block_dim)
    with_rank = getattr(context, "_build_launch_bounds_from_tuple", None)
    bounds = with_rank(dim, rank) if with_rank else warp_types.launch_bounds_t(dim)
    parameters = [dict(enumerate(bytes(bounds)))]
    parameters += [packer.argument(each.label, each.type) for each in kernel.adj.args]
    if is_adjoint:
        parameters += [packer.argument(each.label, each.type, is_gradient=True) for each in kernel.adj.args]
    middle = 0
    for extent in dim:
        middle = middle * extent + (extent - 1) // 2
    blocks, array_bytes = -(-math.prod(dim) // block_dim), sum(packer.sizes.values())
    return PackedLaunch(dict(enumerate(parameters)), blocks, middle // block_dim, array_bytes, tuple(packer.assumed))


class _Packer:
    def __init__(self, values: Mapping[str, int], *, has_gradients: bool) -> None:
        self._values, self._has_gradients = values, has_gradients
        self.sizes: dict[str, int] = {}  # of each array, in bytes
        self.assumed: dict[str, None] = {}

    def grid(self, kernel_rank: int, block_dim: int) -> tuple[int, ...]:
        values = self._values
        is_tiled = bool(values.get("dim.tiled", True))
        rank = values.get("dim.rank", kernel_rank + is_tiled)
        extents = [values.get(f"dim[{axis}]") for axis in range(rank - is_tiled)]
        if None in extents:
            self.assumed[f"the grid has {ASSUMED_BLOCKS} blocks on each axis that the launch leaves open"] = None
        known = [each or ASSUMED_BLOCKS for each in extents]
        if is_tiled:
            return *known, block_dim
        return *known[:-1], extents[-1] or ASSUMED_BLOCKS * block_dim

    def argument(self, name: str, kind: Any, *, is_gradient: bool = False) -> Bytes:
        if isinstance(kind, internals.codegen.Struct):
            return {
                getattr(kind.ctype, field).offset + offset: byte
                for field, variable in kind.vars.items()
                for offset, byte in self.argument(f"{name}.{field}", variable.type, is_gradient=is_gradient).items()
            }
        if warp_types.is_array(kind):
            is_plain = isinstance(kind.__ctype__(), warp_types.array_t)
            return dict(enumerate(self._array(name, kind, is_gradient=is_gradient))) if is_plain else {}
        value = self._values.get(name)
        if value is None and kind in (int, *warp_types.int_types):
            # Under a plain launch it most often bounds the thread's index, and else it is a count.
            value = ASSUMED_COUNT if self._values.get("dim.tiled", True) else ASSUMED_EXTENT
            self.assumed[f"the integer arguments that the launch leaves open are {value:,}"] = None
        if value is None or is_gradient:
            return {}
        return dict(enumerate((value % 2**64).to_bytes(8, "little")[: _size_of(kind)]))

    def _array(self, name: str, kind: Any, *, is_gradient: bool) -> bytes:
        given = [self._values.get(f"{name}.shape[{axis}]") for axis in range(kind.ndim)]
        if None in given and isinstance(self._values, LaunchValues):  # the launch passes None
            return bytes(warp_types.array_t())
        if None in given:
            self.assumed[f"arrays are dense, with {ASSUMED_EXTENT:,} elements on each axis"] = None
        shape, size = [ASSUMED_EXTENT if each is None else each for each in given], _size_of(kind.dtype)
        dense = [size * math.prod(shape[axis + 1 :]) for axis in range(kind.ndim)]
        strides = [self._values.get(f"{name}.strides[{axis}]", each) for axis, each in enumerate(dense)]

        def address(key: str) -> int:
            self.sizes[key] = size * math.prod(shape)
            start = _FIRST_ADDRESS + list(self.sizes).index(key) * _ADDRESS_SPACING
            return start + self._values.get(f"{name}.address", 0)

        data = 0 if is_gradient else address(name)
        is_float = getattr(kind.dtype, "_wp_scalar_type_", kind.dtype) in warp_types.float_types
        gradient = address(f"{name}.grad") if self._has_gradients and is_float else 0
        data, gradient = (gradient, 0) if is_gradient else (data, gradient)
        return bytes(warp_types.array_t(data=data, grad=gradient, ndim=kind.ndim, shape=shape, strides=strides))


def _size_of(kind: Any) -> int:
    if isinstance(kind, internals.codegen.Struct):
        return ctypes.sizeof(kind.ctype)
    return int(warp_types.type_size_in_bytes({int: warp_types.int32, bool: warp_types.bool}.get(kind, kind)))
