"""This module holds the bytes that one access reaches, and how they are aligned."""

import re
from typing import Any, NamedTuple

import numpy as np

from smemcheck.backends.triton.addresses.ir import Operation
from smemcheck.backends.triton.addresses.values import Descriptor, Pointer, element_bytes
from smemcheck.model.specialization import DESCRIPTOR_ALIGN, DescriptorPart


class Extent(NamedTuple):
    """These are bytes `low` up to `high` of a parameter's storage."""

    low: int
    high: int

    def distance_outside(self, size: int) -> int:
        """Return how far it passes the end, or as a negative number the start, whichever is further; else 0."""
        before, past = max(0, -self.low), max(0, self.high - size)
        return -before if before > past else past


def pointer_extent(operation: Operation, pointer: Pointer, mask: Any = None) -> Extent | None:
    """Return None if the mask lets nothing through."""
    offsets = pointer.offset
    if mask is not None and not mask.all():
        offsets, mask = np.broadcast_arrays(offsets, mask)
        offsets = offsets[mask]
    return Extent(int(offsets.min()), int(offsets.max()) + element_bytes(operation)) if offsets.size else None


def descriptor_extent(operation: Operation, descriptor: Descriptor, indices: list[Any]) -> Extent | None:
    """The hardware clips a block to the descriptor's shape, and trusts that shape. None if nothing is left."""
    found = re.search(r"tensordesc<(?:tensor<)?((?:\d+x)+)", operation.text)
    block = [int(size) for size in re.findall(r"\d+", found[1])] if found else []
    element = element_bytes(operation)
    low = high = int(descriptor.base.offset)
    for index, width, size, stride in zip(indices, block, descriptor.shape, descriptor.strides, strict=True):
        starts = np.atleast_1d(index).astype(np.int64)  # a gather or scatter names many rows
        starts = starts[(starts < size) & (starts + width > 0)]
        if not starts.size:
            return None
        ends = max(0, int(starts.min())) * stride, (min(size, int(starts.max()) + width) - 1) * stride
        low, high = low + min(ends) * element, high + max(ends) * element
    return Extent(low, high + element)


def misaligned_part(descriptor: Descriptor, column: Any, element: int) -> tuple[DescriptorPart, int] | None:
    """Return the first figure of an access that TMA cannot take, in bytes.

    `column` is its offset in the last dimension.
    """
    parts: list[tuple[DescriptorPart, int]] = [("base", int(descriptor.base.offset))]
    outer = zip(descriptor.shape[:-1], descriptor.strides, strict=False)
    parts += [("stride", stride * element) for size, stride in outer if size > 1]
    if column is not None:
        parts.append(("start", int(column) * element))
    return next((part for part in parts if part[1] % DESCRIPTOR_ALIGN), None)
