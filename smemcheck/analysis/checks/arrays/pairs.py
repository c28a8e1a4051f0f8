"""This module holds what the checks of global arrays share: an access, and where two of them meet."""

from typing import Literal, NamedTuple

import numpy

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.arrays import ArrayRegion
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.events import Access, Footprint
from smemcheck.model.source import Span
from smemcheck.model.threads import ArrayAccess, ArrayRace, Basis


class Touch(NamedTuple):
    event: Access
    region: ArrayRegion
    warp_barriers: int = 0  # how many came before it

    @property
    def path(self) -> Path:
        return self.event.context.path

    @property
    def span(self) -> Span:
        return self.event.context.site.span

    @property
    def statement(self) -> object:
        return self.event.context.site, self.event.kind

    @property
    def value(self) -> Number | None:
        """Return what it stores in an element, if the run has worked that out."""
        return self.event.element.value if self.event.element else None

    @property
    def is_of_one_element(self) -> bool:
        return lanes.is_uniform(self.event.footprint.addresses)

    def is_made_by(self, threads: Vector, addresses: Vector, *, like: "Touch") -> Vector:
        """Say for each thread whether it makes this access to its address, whenever it makes the other."""
        own, theirs = self.event.footprint, {each.key for each in like.path.unknowns}
        is_implied = all(each.key in theirs for each in self.path.unknowns if each.varies)
        made: Vector = numpy.isin(lanes.mix("", addresses, threads), lanes.mix("", own.addresses, own.threads))
        return made if is_implied else made & self.path.sure[threads]


def meetings(first: Footprint, second: Footprint) -> tuple[Vector, Vector, Vector]:
    """Return threads of the first, threads of the second, and the addresses that they share.

    Each entry of the first is paired with the two lowest threads and the highest that have its address.
    """
    order = numpy.lexsort((second.threads, second.addresses))
    addresses, others = second.addresses[order], second.threads[order]
    starts, ends = (numpy.searchsorted(addresses, first.addresses, side=side) for side in ("left", "right"))
    met = numpy.flatnonzero(ends > starts)
    picked = numpy.concatenate([starts[met], numpy.minimum(starts[met] + 1, ends[met] - 1), ends[met] - 1])
    return numpy.tile(first.threads[met], 3), others[picked], addresses[picked]


def race_of(
    first: Touch,
    second: Touch,
    threads: tuple[int | None, int | None],
    basis: Basis,
    *,
    is_within_warps: bool = False,
    blocks: tuple[int, int] | None = None,
) -> ArrayRace:
    """The finding stands at the plain store if just one is, and else at the later access that writes."""
    accesses = [
        ArrayAccess(touch.event.context.site, _kind(touch.event), thread, block)
        for touch, thread, block in zip((first, second), threads, blocks or (None, None), strict=True)
    ]
    written = max(reversed(accesses), key=lambda each: ("read", "atomic", "write").index(each.kind))
    return ArrayRace(
        written.site, basis, first.region.name.removesuffix(".data"), accesses[0], accesses[1], is_within_warps
    )


def _kind(access: Access) -> Literal["read", "write", "atomic"]:
    return "atomic" if access.kind == "atomic" else "write" if access.writes else "read"
