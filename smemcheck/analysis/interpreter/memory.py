"""Reading and writing shared tiles: for races, for what is unwritten, and for what absent threads never made."""

import functools
import math
from typing import Any, NamedTuple

import numpy

from smemcheck.analysis.checks.pending import SOME_THREAD, Access, Footprint
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import ARGUMENT, DATA, OPAQUE, is_of_data
from smemcheck.analysis.domain.values import Buffer, Shared
from smemcheck.analysis.interpreter import divergence
from smemcheck.analysis.interpreter.run import Run
from smemcheck.ir.program import TileOperation
from smemcheck.model.threads import Basis, UnwrittenRead


class Use(NamedTuple):
    """How an operation goes over a whole tile."""

    reads: bool
    writes: bool
    operand: str = ""
    per_thread: int | None = 1  # the neighbouring elements that go to one thread; None where the builtin picks
    shape: tuple[int, ...] | None = None  # the part of the tile that it covers, if not all
    is_diagonal: bool = False
    sources: int = 0  # of what decides `per_thread` and `shape`
    basis: Basis = "witness"  # of its reading all that it covers
    only_copies: bool = False  # so that what is unwritten, such as padding, does no harm yet


@functools.lru_cache(maxsize=256)
def _offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """Of each element in row-major order, from the first."""
    offsets = numpy.zeros(1, numpy.int64)
    for length, stride in zip(shape, strides, strict=True):
        offsets = (offsets[:, None] + numpy.arange(length) * stride).ravel()
    return offsets


def use_tile(run: Run, operation: TileOperation, path: Path, tile: Shared, use: Use) -> None:
    site, buffer = run.site(operation), tile.buffer
    run.count_access(operation, tile.doubt)
    if buffer is None:
        _note_untracked_write(run, use.writes)
        return

    @functools.cache
    def elements() -> tuple[Any, Any]:
        """Each one's thread, and its distance from the tile's first."""
        offsets = _offsets(tile.shape, tile.strides)
        order = numpy.arange(len(offsets))
        if use.is_diagonal:
            order = order[:: tile.shape[-1] + 1][: min(tile.shape)]
        elif use.shape is not None:
            order = _offsets(use.shape, tuple(math.prod(tile.shape[axis + 1 :]) for axis in range(len(tile.shape))))
        if use.per_thread is None:
            return numpy.full(len(order), SOME_THREAD), offsets[order]
        threads = order // use.per_thread % len(run.threads)
        return threads, offsets[order]

    def measure() -> Footprint:
        threads, offsets = elements()
        is_here = (threads == SOME_THREAD) | path.may[threads]
        marks = (lanes.at(tile.start.value_hash, threads) + offsets) * buffer.itemsize + buffer.base
        return Footprint(threads[is_here], marks[is_here], tile.start.is_exact)

    position = operation.parameters.index(use.operand) if use.operand in operation.parameters else None
    sources = tile.start.sources | use.sources
    access = Access(site, buffer, use.writes, path, sources, measure, run.steps, use.operand, position)
    run.interval.touch(access, run.frame.direction)
    buffer.version += use.writes
    if buffer.written is None:
        return
    if not tile.start.is_exact:
        _use_somewhere(run, operation, path, buffer, tile.start, use)
        return
    threads, offsets = elements()
    cells = lanes.at(tile.start.offset, threads) + offsets
    if use.reads and not use.only_copies:
        read = cells[(threads == SOME_THREAD) | path.may[threads]]
        _check_written(run, operation, path, tile, read, sources=sources, basis=use.basis)
    if use.writes:
        buffer.written.note(cells, path.unknowns)
        _forget_if_complete(buffer)


def use_element(run: Run, operation: TileOperation, path: Path, tile: Shared, address: Number, use: Use) -> None:
    """Each thread on `path` uses the element at its own `address`, counted from the buffer's start."""
    buffer = tile.buffer
    if buffer is None:
        _note_untracked_write(run, use.writes)
        return
    threads = numpy.flatnonzero(path.may)

    def measure() -> Footprint:
        return Footprint(
            threads, lanes.at(address.value_hash, threads) * buffer.itemsize + buffer.base, address.is_exact
        )

    access = Access(run.site(operation), buffer, use.writes, path, address.sources, measure, run.steps)
    access.is_component = use.shape is not None
    access.operation, access.feeds_only = operation, run.frame.code.masked_reads.get(operation)
    run.interval.touch(access, run.frame.direction)
    buffer.version += use.writes
    if use.reads and buffer.contents.lost is not None:
        makers = lanes.at(address.offset, threads) % len(run.threads)
        if address.is_exact and not buffer.contents.present[makers].all():
            divergence.report(run, buffer.contents.lost)
        run.record.want(address.sources)
    if buffer.written is None:
        return
    if not address.is_exact:
        _use_somewhere(run, operation, path, buffer, address, use)
        return
    cells = lanes.at(address.offset, threads)
    if use.reads:
        _check_written(run, operation, path, tile, cells, sources=address.sources)
    if use.writes:
        conditions = path.unknowns
        is_contested = any(each.varies for each in conditions) and len(numpy.unique(cells)) < len(cells)
        if is_contested:  # it takes only one of several threads
            buffer.written.note_maybe(cells, 0)
        buffer.written.note(cells, conditions)
        buffer.written.note(cells[path.sure[threads]], [each for each in conditions if not each.varies])
        _forget_if_complete(buffer)


def _forget_if_complete(buffer: Buffer) -> None:
    if buffer.written is not None and buffer.written.is_complete:
        buffer.written = None


def _note_untracked_write(run: Run, writes: bool) -> None:
    for buffer in run.empty_tiles if writes else ():
        if buffer.written is not None:
            buffer.written.note_maybe(slice(None), 0)


def _use_somewhere(run: Run, operation: TileOperation, path: Path, buffer: Buffer, address: Number, use: Use) -> None:
    assert buffer.written is not None
    if use.reads and not use.only_copies:
        everything = numpy.arange(buffer.size)
        missing = buffer.written.missing(everything, path.unknowns, run.sources)
        if missing is not None and len(missing.cells) == buffer.size:
            whole = Shared(buffer, address, (buffer.size,), (1,))
            _check_written(run, operation, path, whole, everything, sources=0)
        elif missing is not None:
            run.record.want(address.sources)
            run.record.leave_open(run.site(operation).span, address.sources, path.selecting(address.sources))
        elif not address.sources & (DATA | ARGUMENT | OPAQUE):
            run.record.leave_open(run.site(operation).span, buffer.written.doubts)
    if use.writes:
        sources = address.sources
        for condition in path.unknowns:
            sources |= condition.sources
        buffer.written.note_maybe(slice(None), sources)


def _check_written(
    run: Run, operation: TileOperation, path: Path, tile: Shared, cells: Any, *, sources: int, basis: Basis = "witness"
) -> None:
    buffer = tile.buffer
    assert buffer is not None and buffer.written is not None
    missing = buffer.written.missing(cells, path.unknowns, run.sources)
    run.record.want(buffer.written.doubts)
    if missing is None:
        run.record.leave_open(run.site(operation).span, buffer.written.doubts)
        return
    run.record.want(sources)
    run.record.want_all(path.unknowns)
    is_all = len(missing.cells) == len(numpy.unique(cells))
    selecting = [each for each in path.selecting(sources) if not (is_all and each.varies)]
    if selecting or (missing.written_under and not is_of_data(missing.written_under.sources)):
        conditions = [*selecting, *filter(None, [missing.written_under])]
        run.record.leave_open(run.site(operation).span, sources, conditions)
        return
    if missing.written_under is not None:
        basis = "data"
    elif missing.cells[0] == cells[0]:
        basis = "witness"  # a store writes its first element whatever the array's size
    fact = UnwrittenRead(
        site=run.site(operation),
        basis=basis,
        subject=buffer.name,
        made_at=buffer.span,
        element=tuple(map(int, numpy.unravel_index(missing.cells[0], buffer.shape or (buffer.size,)))),
        unwritten=len(missing.cells),
        written_under=missing.written_under.span if missing.written_under else None,
    )
    run.note(("unwritten", buffer.span), fact)
