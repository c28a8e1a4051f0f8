"""This module gives the access to a gradient that stands, in the reverse sweep, for an access of the forward pass."""

from functools import cached_property
from typing import Literal

import numpy

from smemcheck.analysis.checks.races import conflict_between
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.arrays import AXIS_WEIGHTS
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import DATA
from smemcheck.analysis.domain.values import Buffer
from smemcheck.analysis.events import SOME_THREAD, Access, Footprint, Taped
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import aligned, dense_strides

# The adjoint of a read adds to the gradient, that of a write takes and clears it, and that of an addition reads it.
AdjointKind = Literal["add", "take", "read"]
_KINDS: dict[str, AdjointKind] = {"read": "add", "write": "take", "atomic": "read", "update": "read"}


class TapedAccess:
    def __init__(self, access: Access, statement: Taped, time: int) -> None:
        self.event, self.statement, self.time = access, statement, time
        self.path: Path = access.context.path
        self.memory: object = access.region.name if access.region else access.buffer
        self.name = access.region.name if access.region else access.buffer.name if access.buffer else ""

    @cached_property
    def footprint(self) -> Footprint:
        return self._among(self.path.sure)

    def _among(self, present: Vector) -> Footprint:
        """Return the elements of these threads. No adjoint moves 16 bytes at a time."""
        region, event = self.event.region, self.event
        if region is not None and region.shape and event.array is not None:
            covered = event.array.covered()[0]
            coordinates = numpy.indices(region.shape if covered is None else covered).reshape(len(region.shape), -1)
            threads: Vector = numpy.array(dense_strides(region.shape)) @ coordinates % len(present)
            weights = numpy.array(AXIS_WEIGHTS[len(region.indices) - len(region.shape) : len(region.indices)])
            addresses: Vector = lanes.spread(region.first_address(), threads) + weights @ coordinates
        else:
            threads, addresses, _ = event.footprint
        if event.element and event.element.components:
            component = lanes.mix("component", *(each.value_hash for each in event.element.components))
            addresses = addresses + lanes.spread(component, threads)
        is_kept = (threads == SOME_THREAD) | present[threads]
        return Footprint(threads[is_kept], addresses[is_kept], False)

    @property
    def adjoint(self) -> AdjointKind | None:
        """None where the adjoint has a barrier first, or shares out the elements in a way that is not known."""
        event, operation = self.event, self.event.context.operation
        if event.element is not None or event.region is not None:
            return _KINDS.get(event.kind)
        if not isinstance(operation, TileOperation) or event.is_vectorized:
            return None
        if operation.role == "window":
            source = operation.arguments["src"].tile
            return "take" if source and not source.shared else None
        if operation.name in ("add_inplace", "sub_inplace") and event.operand == "a":
            return "read" if event.writes else None
        is_plain = operation.role in ("store", "untile", "map") and not operation.builtin.written
        return "add" if is_plain and sum(each.tile.shared for each in operation.operands if each.tile) == 1 else None

    def shares_memory_with(self, other: "TapedAccess") -> bool:
        own, theirs = self.event.region, other.event.region
        return self.memory == other.memory and (own is None or theirs is None or own.overlaps_in_part(theirs))

    def may_meet(self, other: "TapedAccess") -> bool:
        """Tell whether they differ only where data, or a condition on each thread, decides."""
        own, theirs = self.event.region, other.event.region
        if own and theirs and not (own.shape or theirs.shape):
            pairs = list(zip(own.indices, theirs.indices, strict=False))
            known = [pair for pair in pairs if not any(each.sources & DATA for each in pair)]
            if len(known) < len(pairs):
                return all(numpy.isin(one.value_hash, another.value_hash).any() for one, another in known)
        elif not own and (self.event.sources | other.event.sources) & DATA:
            return True
        return conflict_between(self._among(self.path.may), other._among(other.path.may)) is not None

    def meets(self, other: "TapedAccess") -> bool:
        return self.shares_memory_with(other) and bool(
            numpy.isin(self.footprint.addresses, other.footprint.addresses).any()
        )


def gradient_in_frame(tile: Buffer, frame: int, block_dim: int) -> Footprint:
    """An adjoint's frame has each tile's gradient right after the tile. These bytes count from the frame's first."""
    size = tile.size * tile.itemsize
    offsets = numpy.arange(0, size, 2)
    return Footprint(offsets // tile.itemsize % block_dim, 2 * (tile.base - frame) + aligned(size) + offsets, True)
