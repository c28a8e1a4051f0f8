"""This module interprets the global side of a tile's load or store."""

import functools
from typing import Literal

import numpy

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.arrays import AXIS_WEIGHTS, ArrayRegion, ArrayWindow
from smemcheck.analysis.domain.indexing import Bounds, SharedArguments
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import ARGUMENT
from smemcheck.analysis.domain.values import Bundle, Shared, Tile
from smemcheck.analysis.events import Access, Context, Footprint
from smemcheck.analysis.interpreter import traversals
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.analysis.interpreter.traversals import Traversal
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import dense_strides


def shared_arguments(run: Run, path: Path, arguments: list[Number], workers: int) -> SharedArguments:
    if not any(lanes.is_vector(each.value_hash) for each in arguments):  # the usual case needs no mask
        return SharedArguments([], path.may)
    # Where the lane is a guess, any sign that a tile's place turns on it is enough to drop the guess.
    return SharedArguments(arguments, (path.may if run.launch.assumes_lane else path.sure) & (run.threads < workers))


def access_array(run: Run, operation: TileOperation, context: Context, state: State, tile: Tile) -> ArrayWindow:
    def flag(name: str, *, default: bool) -> bool:
        value = operation.arguments.get(name)
        return default if value is None or value.constant is None else bool(value.constant)

    found = run.read(operation.arguments["a"], state)
    array = found if isinstance(found, Bundle) else Bundle("", run.as_number(found))
    is_promised = isinstance(tile, Shared) and len(tile.shape) > 1 and flag("aligned", default=False)
    window = ArrayWindow(
        name=array.name or operation.argument_name("a"),
        array=array,
        offsets=[run.number(each, state) for each in operation.indices],
        shape=tile.shape,
        itemsize=operation.tiles[0].itemsize,
        is_clipped=flag("bounds_check", default=True) and not is_promised,
        is_promised=is_promised,
        launch=run.launch,
        sources=run.sources,
    )
    arguments = shared_arguments(run, state.path, [*(array.indices or [array.number]), *window.offsets], tile.size)
    is_even = arguments.uneven is None
    kind: Literal["read", "write", "atomic"] = "atomic" if operation.results else "write"
    kind = "read" if operation.role == "load" else kind
    region = ArrayRegion(array.name, (*array.indices, *window.offsets), tile.shape)
    shape, sources = window.covered()
    traversal = Traversal(shape=shape, sources=sources)
    if kind == "write" and isinstance(tile, Shared):
        traversal = traversals.of_store(run, context, window, tile, operation.builtin.steps[-1].distribution)
    is_followed = array.name and array.name not in run.memory.arrays and is_even and not arguments.doubtful
    run.emit(
        Access(
            context,
            "global",
            kind,
            measure=functools.partial(_footprint, region, traversal, window.itemsize, state.path)
            if is_followed
            else None,
            sources=region.sources | traversal.sources,
            # Whether it moves 16 bytes at a time, and so which thread moves which element, turns on the array.
            basis="data" if traversal.piece and traversal.sources & ARGUMENT else "witness",
            region=region if array.name else None,
            array=window,
            arguments=arguments,
            bounds=Bounds("array", window.name, len(tile.shape), window.axes(), state.path) if is_even else None,
            is_vectorized=is_promised and is_even,
        )
    )
    return window


def _footprint(region: ArrayRegion, traversal: Traversal, itemsize: int, path: Path) -> Footprint:
    coordinates = numpy.indices(traversal.shape or region.shape).reshape(len(region.shape), -1)
    order = numpy.array(dense_strides(region.shape)) @ coordinates
    threads = (order * itemsize // traversal.piece if traversal.piece else order) % len(path.may)
    weights = numpy.array(AXIS_WEIGHTS[len(region.indices) - len(region.shape) : len(region.indices)])
    addresses = lanes.spread(region.first_address(), threads) + weights @ coordinates
    return Footprint(threads[path.may[threads]], addresses[path.may[threads]], False)
