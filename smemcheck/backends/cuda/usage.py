"""This module holds what tracing found out about the shared memory of one launch, placed in the source."""

from collections.abc import Iterator

import numpy as np

from smemcheck.backends.cuda.locator import SourceLocator
from smemcheck.backends.cuda.names import variable_name
from smemcheck.backends.cuda.trace.kernel import Given, Measured
from smemcheck.backends.cuda.trace.run import Extent, Stray
from smemcheck.backends.cuda.trace.values import InstructionSite
from smemcheck.model.accesses import AccessSite
from smemcheck.model.binary import ArrayOverrun
from smemcheck.model.kernel import Gap, Kernel
from smemcheck.model.source import Label, Span


class Usage:
    def __init__(self, kernel: Kernel, locator: SourceLocator, given: Given, found: Measured) -> None:
        self._kernel, self._locator, self._given, self._found = kernel, locator, given, found
        self.needed = found.furthest.end if found.furthest else 0

    @property
    def is_exact(self) -> bool:
        """Tell whether no thread can pass `needed`."""
        dynamic = [extent for extent in self._found.extents if extent.region is None or extent.region.is_dynamic]
        return all(extent.is_known and extent.high <= self.needed for extent in dynamic)

    def furthest(self) -> tuple[Label, ...]:
        access, requested = self._found.furthest, self._given.requested
        if access is None or requested is None or access.end <= requested:
            return ()
        return self._labels(access.site, access.thread, f"addresses up to byte {access.end:,}")

    def overruns(self) -> tuple[ArrayOverrun, ...]:
        """Return the furthest for each array and line."""
        furthest: dict[tuple[object, Span], Stray] = {}
        for stray in sorted(self._found.strays, key=lambda stray: -abs(stray.distance)):
            furthest.setdefault((stray.region.name, self._line_of(stray.site)), stray)
        overruns = []
        for distance, site, thread, region in furthest.values():
            reached = f"addresses up to byte {(region.size or 0) + distance:,}"
            labels = self._labels(site, thread, reached if distance > 0 else f"addresses byte {distance:,}")
            overruns.append(ArrayOverrun(variable_name(region.name), region.size, distance, labels))
        return tuple(overruns)

    def accesses(self) -> tuple[AccessSite, ...]:
        sites = (AccessSite(self._line_of(extent.site), self._doubt(extent)) for extent in self._found.extents)
        return tuple(dict.fromkeys(sites))

    def gaps(self) -> list[Gap]:
        return [Gap(message, self._line_of(site)) for site, message in self._found.cut_short]

    def notes(self) -> Iterator[Label]:
        doubtful, requested = self._found.furthest_in_doubt, self._given.requested
        if doubtful and requested is not None and doubtful.end > requested >= self.needed:
            message = (
                f"`{self._kernel.name}` addresses {doubtful.end:,} B of dynamic shared memory if a launch gets here, "
                f"and {requested:,} B are given. Run-time values decide that, so it is not counted"
            )
            yield Label(self._line_of(doubtful.site), message)

    def _doubt(self, extent: Extent) -> str:
        if extent.region is None or not extent.is_known:
            return "its address depends on " + (
                "run-time values" if self._given.block else "a launch that is not known"
            )
        if (self._given.requested if extent.region.is_dynamic else extent.region.size) is None:
            return "the launch's dynamic bytes are not known"
        return "" if extent.is_inside(self._given.requested) else "it is out of range if it is reached"

    def _line_of(self, site: InstructionSite) -> Span:
        return self._locator.of_site(site, self._kernel.span)[0]

    def _labels(self, site: InstructionSite, thread: int | None, message: str) -> tuple[Label, ...]:
        if thread is not None:
            x, y, z = np.unravel_index(thread, self._given.block, order="F")
            is_flat = self._given.block[1:] == (1, 1)
            message = f"thread {x if is_flat else f'({x}, {y}, {z})'} {message}"
        return tuple(self._locator.labels(site, self._kernel.span, message))
