"""This module describes the part of a global array that an access covers."""

from typing import Literal, NamedTuple

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.domain.indexing import Axis
from smemcheck.analysis.domain.lanes import Integers, Vector
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.sources import Sources, sources_of
from smemcheck.analysis.domain.values import Bundle
from smemcheck.ir.program import ANY_PART
from smemcheck.ir.values import dense_strides

VECTOR_BYTES = 16  # what a thread moves at once, where it can
# An address is a sum of hashes, so that neighbouring elements of a window follow from its first.
AXIS_WEIGHTS = tuple(int(lanes.mix("axis", axis)) for axis in range(4))


class ArrayRegion(NamedTuple):
    """These are the elements of an array that start at `indices`, which count from the array's own first axis.

    Only an array that goes back to a parameter of the kernel has one. Any other may be shared, or the thread's own.
    """

    name: str
    indices: tuple[Number, ...]
    shape: tuple[int, ...] = ()  # of a tile's window, which spans the last axes
    part: str = ""  # the component or field of the element, if it is not the whole

    @property
    def sources(self) -> int:
        return sources_of(self.indices)

    def first_address(self) -> Integers:
        address: Integers = 0
        for index, weight in zip(self.indices, AXIS_WEIGHTS, strict=False):
            address = lanes.wrapped(address + lanes.wrapped(index.value_hash * weight))
        return address

    def extent_on(self, axis: int) -> int:
        of_window = axis - len(self.indices) + len(self.shape)
        return self.shape[of_window] if of_window >= 0 else 1

    def overlaps_in_part(self, other: "ArrayRegion") -> bool:
        shorter, longer = sorted((self.part, other.part), key=len)
        is_prefix = longer.startswith(shorter) and not longer[len(shorter) :][:1].isalnum()
        return is_prefix and ANY_PART not in shorter


class ArrayWindow(NamedTuple):
    name: str
    array: Bundle
    offsets: list[Number]
    shape: tuple[int, ...]  # the tile's
    itemsize: int
    is_clipped: bool  # Warp leaves out what lies past the array's end
    is_promised: bool  # to be aligned, with `aligned=True`
    launch: Launch
    sources: Sources

    def of_array(self, name: str, axis: int | None = None) -> Number:
        """Ask the launch for a property of the array. `axis` counts from the first that the tile spans."""
        if not self.array.name:
            return numbers.unknown(lanes.fresh(), 0, low=0)
        key = f"{self.array.name}.{name}" + ("" if axis is None else f"[{axis + len(self.array.indices)}]")
        return self.launch.value(key, self.sources, low=0)

    def axes(self) -> list[Axis]:
        return [
            Axis(axis, offset, extent, None if self.is_clipped else self.of_array("shape", axis))
            for axis, (offset, extent) in enumerate(zip(self.offsets, self.shape, strict=False))
        ]

    def strides(self) -> list[Number]:
        return [self.of_array("strides", axis) for axis in range(-len(self.array.indices), len(self.shape))]

    def layout_sources(self) -> int:
        return sources_of([*self.strides(), self.of_array("address")])

    def covered(self) -> tuple[tuple[int, ...] | None, int]:
        """Return the part of the tile that lies inside the array, or None if that is not known; and what decides it."""
        if not self.is_clipped:
            return self.shape, 0
        rooms = [numbers.subtract(self.of_array("shape", axis), offset) for axis, offset in enumerate(self.offsets)]
        if any(room.constant is None for room in rooms):
            return None, sources_of(rooms)
        parts = zip(rooms, self.shape, strict=False)
        return tuple(int(max(0, min(room.constant or 0, extent))) for room, extent in parts), sources_of(rooms)

    def is_spare_from(self, thread: int) -> bool:
        """Say whether all the elements of the threads from this one on lie past the array's end."""
        shape, _ = self.covered()
        if shape is None:  # a tile that moves with the block is likely to be cut off where the threads are
            return any(offset.sources for offset in self.offsets)
        last = sum((length - 1) * stride for length, stride in zip(shape, dense_strides(self.shape), strict=True))
        return 0 in shape or last < thread

    def has_spaced_rows(self) -> bool:
        """Say whether the array is known not to be dense."""
        for axis in range(1, len(self.shape)):
            outer, inner = (self.of_array("strides", each).constant for each in (axis - 1, axis))
            length = self.of_array("shape", axis).constant
            if outer is not None and inner is not None and length is not None and outer != inner * length:
                return True
        return False

    def misalignment(self, threads: Vector) -> tuple[Literal["address", "pitch", "gaps"] | None, Number]:
        """Return what is known to rule out vector copies, with the bytes at fault; or else None and the address."""
        strides = self.strides()
        if strides[-1].constant not in (None, self.itemsize):
            return "gaps", strides[-1]
        for stride, extent in zip(strides[len(self.array.indices) : -1], self.shape, strict=False):
            if extent > 1 and (stride.constant or 0) % VECTOR_BYTES:
                return "pitch", stride
        # What is not known is taken to be as an allocator would make it.
        address = exact(self.of_array("address").constant or 0)
        steps = [*(int(stride.constant or 0) for stride in strides[:-1]), self.itemsize]
        for index, step in zip([*self.array.indices, *self.offsets], steps, strict=False):
            address = numbers.add(address, numbers.scaled(index, step))
        return "address" if address.is_off_multiple(VECTOR_BYTES, threads) else None, address
