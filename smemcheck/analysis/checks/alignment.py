"""This check finds a vector copy at an address that is no multiple of its size."""

from typing import Literal

import numpy

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.arrays import VECTOR_BYTES, ArrayWindow
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.sources import is_of_data
from smemcheck.analysis.events import Access
from smemcheck.model.threads import Alignment

_Kind = Literal["view", "address", "pitch", "gaps", "pointer"]


class AlignmentCheck(Check):
    def on_access(self, access: Access) -> None:
        if access.pointer is not None and access.start is not None:
            self._check_pointer(access, access.start, access.pointer.alignment)
        elif access.is_vectorized and access.array is not None:
            self._check_promise(access, access.array)
        elif access.is_vectorized and access.buffer is not None and access.start is not None:
            self._check_view(access, numbers.scaled(access.start, access.buffer.itemsize))

    def _check_pointer(self, access: Access, byte: Number, alignment: int) -> None:
        """A variable or an array is taken to start at a multiple of every size, as they mostly do."""
        path = access.context.path
        if byte.stride % alignment:
            self.record.want(byte.sources)
            self.record.leave_open(access.context.site.span, byte.sources, path.selecting(byte.sources))
        elif byte.is_off_multiple(alignment, path.may):
            self._add(access, "pointer", byte, alignment)

    def _check_promise(self, access: Access, array: ArrayWindow) -> None:
        kind, size = array.misalignment(access.context.path.may)
        self.record.wanted |= array.layout_sources()
        if kind is not None:
            self._add(access, kind, size)
        elif size.stride % VECTOR_BYTES:
            self.record.want(size.sources)
            self.record.leave_open(access.context.site.span, size.sources)

    def _check_view(self, access: Access, address: Number) -> None:
        """Warp tests only the array's address before it reads the tile with vector copies."""
        path = access.context.path
        if address.stride % VECTOR_BYTES:
            self.record.want(address.sources)
            self.record.want_all(path.selecting(address.sources))
            self.record.leave_open(access.context.site.span, address.sources, path.selecting(address.sources))
        elif address.is_off_multiple(VECTOR_BYTES, path.may):
            self.record.want(access.sources)
            self._add(access, "view", address)

    def _add(self, access: Access, kind: _Kind, size: Number, required: int = VECTOR_BYTES) -> None:
        context, path = access.context, access.context.path
        self.record.want_all(path.unknowns)
        selecting = path.selecting(size.sources) if kind in ("view", "address", "pointer") else []
        if not all(each.is_iteration or is_of_data(each.sources) for each in selecting):
            self.record.leave_open(context.site.span, size.sources, selecting)
            return
        thread = int(numpy.argmax(path.may & (size.offset % required != 0 if kind == "pointer" else True)))
        figure, variable = int(lanes.at(size.offset, thread)), access.buffer if access.pointer else None
        named = access.array or variable
        fact = Alignment(
            site=context.site,
            basis="data" if selecting else "witness",
            kind=kind,
            subject=named.name
            if named
            else access.operand
            if access.pointer
            else context.operation.argument_name(access.operand),
            required=required,
            remainder=figure if kind in ("pitch", "gaps") else figure % required,
            witness=self.witness(context, thread if access.pointer and not size.is_uniform(path.may) else None),
            made_at=access.tile.made_at if access.tile else variable.span if variable else None,
        )
        self.record.add(context.direction, fact, context.site.span)
