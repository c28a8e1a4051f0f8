"""Operations on one element of a tile, which each thread picks for itself."""

from dataclasses import replace

import numpy

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import ARGUMENT, DATA, TILE_DATA, is_of_data
from smemcheck.analysis.domain.values import Registers, Shared
from smemcheck.analysis.interpreter import divergence, memory
from smemcheck.analysis.interpreter.bounds import Axis, Subject, check_axes
from smemcheck.analysis.interpreter.memory import Use
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import dense_strides
from smemcheck.model.threads import Basis, Race, RacingAccess, RepeatedUpdate


def access(run: Run, operation: TileOperation, state: State) -> None:
    tile = run.read(operation.operands[0], state)
    # A register tile hands its element to the other threads through a barrier.
    has_barrier = bool(operation.builtin.steps) or isinstance(tile, Registers)
    in_adjoint = operation.builtin.adjoint_barrier != "never" and isinstance(tile, Shared)
    divergence.meet(run, operation, state.path, in_forward=has_barrier, in_adjoint=in_adjoint)
    path: Path | None = state.path
    if "has_value" in operation.arguments:
        path = state.path.where(numbers.truth_of(run.number(operation.arguments["has_value"], state)), operation.span)
    indices = []
    if path is not None:
        inner = State(path, state.variables)
        indices = [run.number(each, inner) for each in operation.indices]
        if isinstance(tile, Shared):
            _access_shared(run, operation, inner, tile, indices)
    if has_barrier:
        run.interval.barrier(state.path)
    for result in operation.results:
        run.write(result, _value_read(run, operation, tile, indices), state)


def _value_read(run: Run, operation: TileOperation, tile: object, indices: list[Number]) -> Number:
    if isinstance(tile, Shared) and tile.buffer is not None:
        # Along a broadcast axis, every index gives the same.
        stepped = [index for index, stride in zip(indices, tile.strides, strict=False) if stride]
        identity = (id(tile.buffer), tile.buffer.version, tile.strides)
        value = numbers.function_of(identity, tile.start, *stepped, *indices[len(tile.strides) :])
    else:
        value = numbers.drawn_from(numbers.unknown(lanes.fresh(*(each.value_hash for each in indices)), 0), *indices)
    value.sources = value.sources & ~(ARGUMENT | run.sources.launch) | DATA | TILE_DATA
    value.origin = operation.span
    return value


def _access_shared(run: Run, operation: TileOperation, state: State, tile: Shared, indices: list[Number]) -> None:
    path, shape, strides = state.path, tile.shape, tile.strides
    if len(indices) < len(shape):  # native code may count the elements in row-major order
        if not tile.is_dense:
            tile = tile._replace(buffer=None)
        shape, strides = (tile.size,), dense_strides((tile.size,))
    name = operation.operands[0].name
    axes = [Axis(at, index, 1, exact(length)) for at, (index, length) in enumerate(zip(indices, shape, strict=False))]
    doubt = check_axes(run, operation, path, Subject("index", name, len(shape), tile.made_at), axes)
    run.count_access(operation, doubt or tile.doubt)
    address = tile.start
    for axis, stride in zip(axes, strides, strict=False):
        address = numbers.add(address, numbers.scaled(axis.start, stride))
        if doubt and axis.start.is_exact:  # a thread that is outside is reported as that, and as nothing more
            is_inside = (axis.start.low >= 0) & (axis.start.high < shape[axis.number])
            path = replace(path, may=path.may & is_inside, sure=path.sure & is_inside)
    if not path.may.any():
        return
    role, components = operation.role, indices[len(shape) :]
    use = Use(reads=role != "write", writes=role != "read", shape=() if components else None)
    memory.use_element(run, operation, path, tile, address, use)
    if role != "read":
        value = run.number(operation.arguments.get("value") or operation.arguments["src"], state)
        place = numbers.function_of("component", address, *components) if components else address
        _check_together(run, operation, path, place, value)


def _check_together(run: Run, operation: TileOperation, path: Path, place: Number, value: Number) -> None:
    """What the threads of one write or update do to each other."""
    threads = numpy.flatnonzero(path.sure)
    if len(threads) < 2:
        if path.may.sum() > 1:
            run.record.leave_open(run.site(operation).span, place.sources, path.unknowns)
        return
    atomic = operation.arguments.get("atomic")
    site, name = run.site(operation), operation.operands[0].name
    if operation.role == "update" and (atomic is None or atomic.constant):
        is_by_all = not any((each.narrows and not each.exited) or each.varies for each in path.conditions)
        is_repeated = is_by_all and place.is_uniform(path.may) and value.is_uniform(path.may)
        if is_repeated and operation.builtin.trait != "idempotent" and value.constant != 0:
            run.note(("repetition", site.span), RepeatedUpdate(site, "witness", name, len(threads), _thread_index(run)))
        return
    if operation.role == "write" and value.is_uniform(path.sure):
        return
    places, values = lanes.at(place.value_hash, threads), lanes.at(value.value_hash, threads)
    order = numpy.lexsort((values, places))
    clashes = places[order[1:]] == places[order[:-1]]
    if operation.role == "write":
        clashes &= values[order[1:]] != values[order[:-1]]
    if not clashes.any():
        if not place.is_exact:
            run.record.want(place.sources)
        if not lanes.is_uniform(place.symbolic_hash, path.sure):
            run.record.leave_open(site.span, place.sources)
        return
    pair = threads[order[int(numpy.argmax(clashes)) :][:2]]
    basis: Basis = "witness"
    if operation.role == "write" and not value.surely_differs(path.sure):
        run.record.want(value.sources)
        run.record.leave_open(site.span, value.sources)
        if not is_of_data(value.sources):
            return
        basis = "data"
    run.record.want_all(path.unknowns)
    if any(not each.varies for each in path.selecting(place.sources)):
        run.record.leave_open(site.span, place.sources, path.selecting(place.sources))
        return
    first, second = (RacingAccess(site, True, int(thread)) for thread in sorted(pair))
    overlap = Race(first, second, basis, name, None, is_one_operation=True)
    run.note(("overlap", site.span), overlap)


def _thread_index(run: Run) -> str:
    for value, held in run.frame.values.items():
        if value.name and isinstance(held, Number) and held.is_exact and numpy.array_equal(held.offset, run.threads):
            return value.name
    return ""
