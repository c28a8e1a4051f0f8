"""This module interprets operations on one element of a tile, which each thread picks for itself."""

from typing import Literal

import numpy
from msgspec.structs import replace

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.indexing import Axis, Bounds
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import ARGUMENT, DATA, TILE_DATA
from smemcheck.analysis.domain.values import AbstractValue, Registers, Shared
from smemcheck.analysis.events import Access, Context, Element, Footprint
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.program import TileOperation


def access(run: Run, operation: TileOperation, state: State) -> None:
    tile, context = run.read(operation.operands[0], state), run.context(operation, state.path)
    # A register tile hands its element to the other threads through a barrier.
    has_barrier = bool(operation.builtin.steps) or isinstance(tile, Registers)
    if operation.builtin.adjoint_barrier != "never" and isinstance(tile, Shared):
        run.adjoint_barrier(context, is_replayed=has_barrier)
    indices = []
    if (path := unmasked(run, operation, state)) is not None:
        inner = State(path, state.variables)
        indices = [run.number(each, inner) for each in operation.indices]
        if isinstance(tile, Shared) and not run.is_hasty:
            _access_shared(run, operation, context, inner, tile, indices)
        elif isinstance(tile, Shared) and tile.buffer is not None:
            tile.buffer.version += operation.role != "read"
    if has_barrier:
        run.barrier(context)
    for result in operation.results:
        run.write(result, _value_read(run, operation, tile, indices), state)


def unmasked(run: Run, operation: TileOperation, state: State) -> Path | None:
    if "has_value" not in operation.arguments:
        return state.path
    return state.path.where(numbers.truth_of(run.number(operation.arguments["has_value"], state)), operation.span)


def _value_read(run: Run, operation: TileOperation, tile: AbstractValue, indices: list[Number]) -> Number:
    if isinstance(tile, Shared) and tile.buffer is not None:
        # Along a broadcast axis, every index gives the same.
        stepped = [index for index, stride in zip(indices, tile.strides, strict=False) if stride]
        identity = (tile.buffer.serial, tile.buffer.version, tile.strides)
        value = numbers.function_of(identity, tile.start, *stepped, *indices[len(tile.strides) :])
    else:
        value = numbers.drawn_from(numbers.unknown(lanes.fresh(*(each.value_hash for each in indices)), 0), *indices)
    value.sources = value.sources & ~(ARGUMENT | run.sources.launch) | DATA | TILE_DATA
    value.origin = operation.span
    return value


def _access_shared(
    run: Run, operation: TileOperation, context: Context, state: State, tile: Shared, indices: list[Number]
) -> None:
    if len(indices) < len(tile.shape):  # native code may count the elements in row-major order
        tile = tile._replace(buffer=tile.buffer if tile.is_dense else None, shape=(tile.size,), strides=(1,))
    path, buffer, address = state.path, tile.buffer, tile.address_of(indices)
    axes = [Axis(at, each, 1, exact(size)) for at, (each, size) in enumerate(zip(indices, tile.shape, strict=False))]
    bounds = Bounds("index", operation.operands[0].name, len(tile.shape), axes, path, tile.made_at)
    for axis in bounds.unproved:
        if axis.start.is_exact:  # a thread that is out of bounds is reported as that, and as nothing more
            path = replace(path, may=path.may & axis.is_inside, sure=path.sure & axis.is_inside)
    context, doubt = context._replace(path=path), bounds.doubt or tile.doubt
    if bounds.unproved and not path.may.any():
        run.emit(Access(context, "shared", "address", doubt=doubt, bounds=bounds))
        return

    def measure() -> Footprint:
        assert buffer is not None
        threads = numpy.flatnonzero(path.may)
        return Footprint(threads, buffer.byte_of(lanes.spread(address.value_hash, threads)), address.is_exact)

    kind, written = _kind(operation), operation.arguments.get("value") or operation.arguments.get("src")
    value = run.number(written, state) if written else None
    may_be_old = kind == "write" and buffer and value and value.sources & TILE_DATA
    old = _value_read(run, operation, tile, indices) if may_be_old else None
    run.emit(
        Access(
            context,
            "shared",
            kind,
            buffer,
            address,
            measure if buffer else None,
            address.sources,
            doubt=doubt,
            tile=tile,
            element=Element(indices[len(tile.shape) :], value, run.frame.code.masked_reads.get(operation), old),
            bounds=bounds,
        )
    )
    if buffer is not None:
        buffer.version += kind != "read"


def _kind(operation: TileOperation) -> Literal["read", "write", "update", "atomic"]:
    if operation.role != "update":
        return "read" if operation.role == "read" else "write"
    atomic = operation.arguments.get("atomic")
    return "atomic" if atomic is None or atomic.constant else "update"
