"""This module interprets the barriers and the warp collectives of native code."""

import numpy

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.arithmetic import limited
from smemcheck.analysis.domain.lanes import Lanes, Vector
from smemcheck.analysis.domain.numbers import Number, drawn_from, exact
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import LANE, OPAQUE, sources_of
from smemcheck.analysis.events import Arrival, Barrier, Collective, Unknown
from smemcheck.analysis.interpreter import pointers
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.native import BlockBarrier, NamedBarrier, WarpCollective
from smemcheck.model.gpus import WARP_SIZE

_EVERY_LANE = (1 << WARP_SIZE) - 1


def block_barrier(run: Run, operation: BlockBarrier, state: State) -> None:
    run.barrier(run.context(operation, state.path))
    pointers.land_copies(run)
    for result in operation.results:
        truth, path = run.number(operation.operands[0], state), state.path
        if truth.is_exact and _is_settled(path):
            votes = lanes.spread(truth.offset, numpy.flatnonzero(path.may))
            number = exact(int({"count": votes.sum(), "all": votes.all(), "any": votes.any()}[operation.vote]))
        else:
            number = numbers.unknown(lanes.fresh(), 0, low=0, high=len(run.threads) if operation.vote == "count" else 1)
        run.write(result, number.also_from(truth.sources & ~LANE), state)


def _is_settled(path: Path) -> bool:
    """Say whether it is known which threads are here, if any is."""
    return not any(each.varies for each in path.conditions)


def named_barrier(run: Run, operation: NamedBarrier, state: State) -> None:
    """One that all its threads reach at this statement orders them. Others order statements that are far apart."""
    path, context = state.path, run.context(operation, state.path)
    name, count = (run.number(each, state) for each in operation.operands)
    is_known, is_whole = name.is_exact and count.constant is not None and _is_settled(path), operation.waits
    names, groups = lanes.spread(name.value_hash, run.threads), run.threads.copy()
    arrivals = []
    for each in numpy.unique(names[path.may]) if is_known else ():
        threads = numpy.flatnonzero(path.may & (names == each))
        groups[threads] = threads[0]
        arrived = len(numpy.unique(threads // WARP_SIZE)) * WARP_SIZE  # it counts whole warps
        is_whole &= arrived == count.constant
        arrivals.append(Arrival(int(each), int(count.constant or 0), arrived, operation.waits))
    if is_known and is_whole:
        run.emit(Barrier(context, "block", "never", groups=groups if groups.any() else None))
    else:
        run.emit(Unknown("order", context.site.span, "threads meet at a named barrier from different statements"))
        run.emit(Barrier(context, "block", "never", arrivals=tuple(arrivals) or (Arrival(None, 0, 0, True),)))


def warp_collective(run: Run, operation: WarpCollective, state: State) -> None:
    path, kind, warps = state.path, operation.kind, run.threads // WARP_SIZE
    mask, *operands = (run.number(each, state) for each in operation.operands)
    if kind != "active":
        is_one_warp = kind == "sync" and len(warps) <= WARP_SIZE and mask.constant == _EVERY_LANE
        collective = Collective(
            kind, mask, kind == "sync", int(operands[1].constant or 0) if kind in ("down", "xor") else 0
        )
        context, groups = run.context(operation, path), None if is_one_warp else _groups(run, mask, path)
        run.emit(Barrier(context, "block" if is_one_warp else "warp", "never", groups=groups, collective=collective))
        if is_one_warp:
            pointers.land_copies(run)
    for result in operation.results:
        if len(operands) == 3:
            number = _shuffled(run, kind, *operands)
        elif kind in ("ballot", "all", "any"):
            number = _voted(run, kind, mask, operands[0], path)
        else:
            members = (run.threads if kind == "match" else lanes.collapsed(warps), mask.value_hash)
            number = numbers.unknown(lanes.fresh(*members), sources_of(operands) if kind == "reduce" else OPAQUE)
        run.write(result, limited(number, result.scalar), state)


def _groups(run: Run, mask: Number, path: Path) -> Vector:
    """Give each thread the lowest of those that it waits for. A mask that is not known is taken to be full."""
    first: Vector = run.threads // WARP_SIZE * WARP_SIZE
    if mask.is_exact and mask.constant != _EVERY_LANE:
        bits = lanes.spread(mask.offset, run.threads)
        first = numpy.minimum(first + numpy.log2(numpy.maximum(bits & -bits, 1)).astype(int), run.threads)
    return numpy.where(path.may, first, run.threads)


def _shuffled(run: Run, kind: str, value: Number, given: Number, width: Number) -> Number:
    if not lanes.is_vector(value.value_hash):
        return value
    size = int(width.constant or 0)
    if not given.is_exact or size <= 0:
        is_broadcast = kind == "index" and size > 0
        segments = lanes.collapsed(run.threads // size) if is_broadcast else run.threads
        number = numbers.unknown(lanes.fresh(segments, given.value_hash), 0 if is_broadcast else OPAQUE)
        return drawn_from(number, value, given)
    own, step = run.threads, given.integer
    start = own // size * size
    source = {"index": start + step % size, "up": own - step, "down": own + step, "xor": own ^ step}[kind]
    is_valid = (source < numpy.minimum(start + size, len(own))) & (source >= (0 if kind == "xor" else start))
    source = numpy.where(is_valid, source, own)

    def moved(figures: Lanes) -> Lanes:
        return lanes.collapsed(figures[source]) if lanes.is_vector(figures) else figures

    if value.symbolic_hash is None:
        return drawn_from(exact(moved(value.offset)), value, given)
    number = Number(moved(value.offset), moved(value.low), moved(value.high), moved(value.symbolic_hash), value.stride)  # type: ignore[arg-type]
    # A butterfly leaves all lanes with one value, which their hashes do not show.
    return drawn_from(number, value, given).also_from(OPAQUE if kind == "xor" else 0)


def _voted(run: Run, kind: str, mask: Number, truth: Number, path: Path) -> Number:
    warps = run.threads // WARP_SIZE
    if kind != "ballot" and lanes.is_uniform_in_groups(truth.value_hash, warps, path.may):
        return truth
    if not (truth.is_exact and mask.is_exact and _is_settled(path)):
        value_hash = lanes.fresh(lanes.collapsed(warps) if lanes.is_vector(truth.value_hash) else 0, mask.value_hash)
        number = numbers.unknown(value_hash, 0, low=0, high=_EVERY_LANE if kind == "ballot" else 1)
        return drawn_from(number, truth, mask)
    votes = path.may & ((lanes.spread(truth.offset, run.threads) != 0) != (kind == "all"))
    bits = numpy.bincount(warps, votes << run.threads % WARP_SIZE).astype(numpy.int64)[warps] & mask.integer
    return drawn_from(
        exact(lanes.collapsed(bits if kind == "ballot" else ((bits != 0) != (kind == "all")) * 1)), truth, mask
    )
