"""This check finds the read of an element of a `tile_empty` or a `__shared__` variable that nothing has written."""

import functools
from typing import NamedTuple

import numpy

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.checks.written import Written
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.sources import ARGUMENT, DATA, OPAQUE, is_of_data, sources_of
from smemcheck.analysis.domain.values import Buffer, Shared
from smemcheck.analysis.events import SOME_THREAD, Access, Barrier, Context, Unknown
from smemcheck.ir.program import TileOperation
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.kernel import Direction
from smemcheck.model.threads import Basis, UnwrittenRead


class _Shuffled(NamedTuple):
    """This is a read that waits to be reported, until the shuffles that come right after it are known."""

    fact: UnwrittenRead
    direction: Direction
    first_lane: int  # of those that read what is unwritten
    reach: int = 0  # the sum of the shuffles' distances


class UninitializedCheck(Check):
    needs_order = True
    _last_read: tuple[Buffer, int | None] | None = None  # at addresses that are not known
    _shuffled: "_Shuffled | None" = None

    @functools.cached_property
    def _tiles(self) -> dict[Buffer, Written | None]:
        """These started empty. One that has been written in full has None."""
        return {}

    def on_unknown(self, unknown: Unknown) -> None:
        self._report()
        if unknown.buffer and (written := self._tiles.get(unknown.buffer)):
            written.note_maybe(slice(None), 0)

    def on_barrier(self, barrier: Barrier) -> None:
        if self._shuffled and barrier.collective and barrier.collective.distance:
            self._shuffled = self._shuffled._replace(reach=self._shuffled.reach + barrier.collective.distance)
        else:
            self._report()

    def on_end(self) -> None:
        self._report()

    def _report(self) -> None:
        """A reduction by shuffles brings the first lane the values of some lanes only. The others may read anything."""
        if (read := self._shuffled) is not None and not 0 < read.reach < read.first_lane:
            self.record.add(read.direction, read.fact, read.fact.made_at)
        self._shuffled = None

    def on_access(self, access: Access) -> None:
        self._report()
        buffer = access.buffer
        if buffer is None:
            if access.writes and access.tile:  # it may be any
                for each in filter(None, self._tiles.values()):
                    each.note_maybe(slice(None), 0)
        elif access.kind == "allocate":
            if buffer not in self._tiles:  # on a loop's later iterations it holds what the earlier ones wrote
                self._start(buffer, Written(buffer.size))
        elif access.kind == "assign":
            if access.originals and self._tiles:
                self._copy(buffer, access)
        elif access.start is not None and (written := self._tiles.get(buffer)):
            (self._use if access.start.is_exact else self._use_somewhere)(access, buffer, written)

    def _start(self, buffer: Buffer, written: Written | None) -> None:
        for freed in [each for each in self._tiles if each.overlaps(buffer)]:
            del self._tiles[freed]
        self._tiles[buffer] = written

    def _copy(self, copy: Buffer, access: Access) -> None:
        """A second name for a whole tile is a copy, with the same elements unwritten. So is a merge of two."""
        wholes = [each.buffer if isinstance(each, Shared) and not each.is_view else None for each in access.originals]
        options = [self._tiles.get(each) if each and each.size == copy.size else None for each in wholes]
        known = next(filter(None, options), None)
        written = known and known.copy()
        for other in options:
            if written and other is not known:
                written.note_maybe(other.touched() if other else slice(None), access.sources)
        self._start(copy, written)

    def _use(self, access: Access, buffer: Buffer, written: Written) -> None:
        path, (threads, addresses, _) = access.context.path, access.footprint
        cells = (addresses - buffer.base) // buffer.itemsize
        if _uses_values(access) and not _may_wait_for_data(access):
            read = cells[(threads == SOME_THREAD) | path.may[threads]]
            if (use := access.pointer) is not None:  # a struct or a vector may have parts that nothing uses
                read = read[:: -(-use.size // buffer.itemsize)]
            if not (use and use.may_be_discarded and self._has_some(written, read, access.context)):
                self._check(access.context, buffer, written, read, access.sources, access.basis, by_lane=bool(use))
        if not access.writes:
            return
        conditions = path.unknowns
        if access.pointer:  # a read under the same condition passes, though it may be of an absent thread's element
            written.doubts |= sources_of(each for each in conditions if each.varies)
        if access.element and any(each.varies for each in conditions) and len(numpy.unique(cells)) < len(cells):
            written.note_maybe(cells, 0)  # it takes only one of several threads
        self.record.want_all(each for each in conditions if each.varies)
        written.note(cells, conditions)
        if access.element:
            written.note(cells[path.sure[threads]], [each for each in conditions if not each.varies])
        if written.is_complete:
            self._tiles[buffer] = None

    def _has_some(self, written: Written, cells: Vector, context: Context) -> bool:
        missing = written.missing(cells, context.path.unknowns, self.sources)
        return missing is None or len(missing.cells) < len(numpy.unique(cells))

    def _use_somewhere(self, access: Access, buffer: Buffer, written: Written) -> None:
        context, path, sources = access.context, access.context.path, access.start.sources if access.start else 0
        if _uses_values(access) and not _may_wait_for_data(access):
            everything = numpy.arange(buffer.size)
            missing = written.missing(everything, path.unknowns, self.sources)
            if missing is not None and len(missing.cells) == buffer.size:
                self._check(context, buffer, written, everything, 0, "witness")
            elif missing is not None:
                self.record.want(sources)
                self.record.leave_open(context.site.span, sources, path.selecting(sources))
            elif not sources & (DATA | ARGUMENT | OPAQUE):
                self.record.leave_open(context.site.span, written.doubts)
        # An update takes its element to be written already, so it makes none so.
        place = lanes.key_of(access.start.value_hash) if access.pointer and access.start else None
        is_update = place is not None and (_uses_values(access) or self._last_read == (buffer, place))
        self._last_read = (buffer, place) if access.kind == "read" else self._last_read
        if access.writes and not is_update:
            written.note_maybe(slice(None), sources | sources_of(path.unknowns))

    def _check(
        self,
        context: Context,
        buffer: Buffer,
        written: Written,
        cells: Vector,
        sources: int,
        basis: Basis,
        *,
        by_lane: bool = False,
    ) -> None:
        span, path = context.site.span, context.path
        missing = written.missing(cells, path.unknowns, self.sources)
        self.record.want(written.doubts)
        if missing is None:
            self.record.leave_open(span, written.doubts)
            return
        self.record.want(sources)
        self.record.want_all(path.unknowns)
        is_all, condition = len(missing.cells) == len(numpy.unique(cells)), missing.written_under
        selecting = [each for each in path.selecting(sources) if not (is_all and each.varies)]
        if selecting or (condition and not is_of_data(condition.sources)):
            self.record.leave_open(span, sources, [*selecting, *filter(None, [condition])])
            return
        if condition is not None:
            basis = "data"
        elif missing.cells[0] == cells[0]:
            basis = "witness"  # a store writes its first element whatever the array's size
        fact = UnwrittenRead(
            site=context.site,
            basis=basis,
            subject=buffer.name,
            made_at=buffer.span,
            element=tuple(map(int, numpy.unravel_index(missing.cells[0], buffer.shape or (buffer.size,)))),
            unwritten=len(missing.cells),
            written_under=condition.span if condition else None,
            is_variable=buffer.is_variable,
        )
        readers = numpy.flatnonzero(path.may)[numpy.isin(cells, missing.cells)] if by_lane else numpy.zeros(1, int)
        self._shuffled = _Shuffled(fact, context.direction, int((readers % WARP_SIZE).min()))


def _may_wait_for_data(access: Access) -> bool:
    """A loop's data often keeps its early iterations from what later ones read, as a root is kept from its parent."""
    conditions = access.context.path.unknowns if access.pointer and access.context.iteration is not None else []
    return any(not each.is_iteration and each.sources & DATA for each in conditions)


def _uses_values(access: Access) -> bool:
    """Copying what is unwritten, such as padding, does no harm yet."""
    operation = access.context.operation
    is_copy = isinstance(operation, TileOperation) and (
        operation.builtin.trait in ("copies", "merges") or operation.role == "rebind"
    )
    is_exchange = access.kind == "atomic" and access.pointer is not None and access.pointer.may_be_discarded
    return access.reads and not is_copy and not is_exchange
