"""This module interprets the global side of a tile's load or store, and how that shares out the elements."""

from typing import NamedTuple

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.arrays import VECTOR_BYTES, ArrayWindow
from smemcheck.analysis.domain.indexing import Bounds, SharedArguments
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import sources_of
from smemcheck.analysis.domain.values import Bundle, Shared, Tile
from smemcheck.analysis.events import Access, Context
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import dense_strides


class Traversal(NamedTuple):
    """This says how an operation goes over a whole tile."""

    per_thread: int | None = 1  # the neighbouring elements that go to one thread; None where the builtin picks
    shape: tuple[int, ...] | None = None  # the part of the tile that it covers, if not all
    is_diagonal: bool = False
    sources: int = 0  # of what decides `per_thread` and `shape`
    may_be_clipped: bool = False
    is_vectorized: bool = False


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
    run.emit(
        Access(
            context,
            "global",
            "read" if operation.role == "load" else "atomic" if operation.results else "write",
            array=window,
            arguments=arguments,
            bounds=Bounds("array", window.name, len(tile.shape), window.axes(), state.path) if is_even else None,
            is_vectorized=is_promised and is_even,
        )
    )
    return window


def traversal_of_store(
    run: Run, operation: TileOperation, context: Context, window: ArrayWindow, tile: Shared
) -> Traversal:
    shape, sources = window.covered()
    plain = Traversal(shape=shape, sources=sources, may_be_clipped=shape is None)
    has_whole_vectors = len(tile.shape) > 1 and tile.shape[-1] * window.itemsize % VECTOR_BYTES == 0
    if not has_whole_vectors or tile.strides != dense_strides(tile.shape) or shape not in (None, tile.shape):
        return plain
    sources |= window.layout_sources() | sources_of([*window.array.indices, *window.offsets])
    is_sliced = window.of_array("sliced")
    plain = plain._replace(sources=sources | is_sliced.sources)
    if not window.is_promised:
        # Warp tests whether the array is dense since it has had `aligned=`.
        if window.misalignment(context.path.may)[0] or ("aligned" in operation.parameters and window.has_spaced_rows()):
            return plain
        if is_sliced.constant:
            run.unknown_access(context, "it depends on the strides of a slice")
            return plain
    per_thread = VECTOR_BYTES // window.itemsize if VECTOR_BYTES % window.itemsize == 0 else 1
    return plain._replace(per_thread=per_thread, is_vectorized=True)
