"""This module works out which thread touches which element, when a builtin goes over a whole tile."""

import functools
from typing import NamedTuple

import numpy

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.arrays import VECTOR_BYTES, ArrayWindow
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.sources import sources_of
from smemcheck.analysis.domain.values import Buffer, Shared
from smemcheck.analysis.events import SOME_THREAD, Context, Footprint
from smemcheck.analysis.interpreter.run import Run
from smemcheck.ir.builtin import Distribution, Region
from smemcheck.ir.values import dense_strides
from smemcheck.model.gpus import WARP_SIZE

_WORD_BYTES = 4


class Traversal(NamedTuple):
    """This says how an operation goes over a tile."""

    distribution: Distribution = "each"
    region: Region = "whole"
    axis: int = 0  # that it reduces or indexes
    indexed: tuple[int, ...] = ()  # for an index tile, the shape of the tile that is moved
    piece: int = 0  # the bytes that a thread moves at once, if that is not an element
    shape: tuple[int, ...] | None = None  # the part of the tile that lies inside the array, if not all
    sources: int = 0  # of what decides `piece` and `shape`
    may_be_clipped: bool = False
    ignores_strides: bool = False


def footprint(tile: Shared, buffer: Buffer, traversal: Traversal, block_dim: int) -> Footprint:
    order = _offsets(traversal.shape or tile.shape, dense_strides(tile.shape))
    if traversal.region != "whole":
        order = order[_is_in_region(order, tile.shape, traversal)]
    if traversal.piece:
        threads, order = _by_pieces(order, buffer.itemsize, traversal.piece, block_dim)
    elif traversal.distribution == "all-threads":
        threads, order = numpy.tile(numpy.arange(block_dim), len(order)), numpy.repeat(order, block_dim)
    elif traversal.distribution == "indices":
        moved = numpy.arange(numpy.prod(traversal.indexed))
        positions = numpy.unravel_index(moved, traversal.indexed)[traversal.axis]
        order, threads = numpy.divmod(numpy.unique(positions * block_dim + moved % block_dim), block_dim)
        threads, order = threads[order < tile.size], order[order < tile.size]
    else:
        threads = _owners(order, tile.shape, traversal, block_dim)
    elements = lanes.spread(tile.start.value_hash, threads) + _offsets(tile.shape, tile.strides)[order]
    return Footprint(threads, buffer.byte_of(elements), tile.start.is_exact)


@functools.lru_cache(maxsize=256)
def _offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> Vector:
    """Return the distance of each element from the first, in row-major order."""
    offsets: Vector = numpy.zeros(1, numpy.int64)
    for length, stride in zip(shape, strides, strict=True):
        offsets = (offsets[:, None] + numpy.arange(length) * stride).ravel()
    return offsets


def _split(order: Vector, shape: tuple[int, ...], axis: int) -> tuple[Vector, Vector]:
    """Return the output that each element is reduced to, and its position on the axis."""
    stride = dense_strides(shape)[axis]
    return order // (stride * shape[axis]) * stride + order % stride, order // stride % shape[axis]


def _is_in_region(order: Vector, shape: tuple[int, ...], traversal: Traversal) -> Vector:
    rows, columns = numpy.divmod(order, shape[-1])
    inside: Vector = order == 0
    if traversal.region == "first-output":
        inside = _split(order, shape, traversal.axis)[0] == 0
    elif traversal.region != "first-element":
        inside = rows >= columns if traversal.region == "lower" else rows <= columns
    return inside


def _owners(order: Vector, shape: tuple[int, ...], traversal: Traversal, block_dim: int) -> Vector:
    warps = -(-block_dim // WARP_SIZE)
    threads: Vector = order
    match traversal.distribution:
        case "any":
            return numpy.full(len(order), SOME_THREAD)
        case "first-thread":
            threads = numpy.zeros_like(order)
        case "columns":
            threads = order % (shape[-1] if len(shape) > 1 else 1)
        case "warp-leaders":
            threads = order % warps * WARP_SIZE
        case "thread-per-output":
            threads, _ = _split(order, shape, traversal.axis)
        case "block-per-output":
            _, threads = _split(order, shape, traversal.axis)
        case "warp-per-output":
            outputs, positions = _split(order, shape, traversal.axis)
            leaders = outputs % warps * WARP_SIZE
            threads = leaders + positions % numpy.minimum(block_dim - leaders, WARP_SIZE)
    return threads % block_dim


def _by_pieces(order: Vector, itemsize: int, piece: int, block_dim: int) -> tuple[Vector, Vector]:
    """Return a thread and an element for each piece that holds some of that element."""
    first, last = order * itemsize // piece, ((order + 1) * itemsize - 1) // piece
    pieces = first[:, None] + numpy.arange((last - first).max() + 1)
    is_part = pieces <= last[:, None]
    return pieces[is_part] % block_dim, numpy.broadcast_to(order[:, None], pieces.shape)[is_part]


def of_store(run: Run, context: Context, window: ArrayWindow, tile: Shared, distribution: Distribution) -> Traversal:
    """What is not known of the array is taken to be as an allocator would make it for this tile."""
    shape, sources = window.covered()
    plain = Traversal(shape=shape, sources=sources, may_be_clipped=shape is None)
    is_dense, is_packed = tile.strides == dense_strides(tile.shape), distribution == "packed"
    has_vectors = len(tile.shape) > 1 and tile.shape[-1] * window.itemsize % VECTOR_BYTES == 0
    has_words = not is_packed and window.itemsize > VECTOR_BYTES and tile.size * window.itemsize % _WORD_BYTES == 0
    fits_layout = len(tile.shape) == 2 and tile.strides[1] == 1 and tile.strides[0] > 0 if is_packed else is_dense
    if not (has_vectors or has_words) or not fits_layout or shape not in (None, tile.shape):
        return plain
    is_sliced = window.of_array("sliced")
    sources |= window.layout_sources() | sources_of([*window.array.indices, *window.offsets, is_sliced])
    plain, pitch = plain._replace(sources=sources), window.of_array("strides", 0).constant
    if window.is_promised:
        return plain._replace(piece=VECTOR_BYTES)
    if (pitch or 0) // window.itemsize % tile.strides[0] if is_packed else window.has_spaced_rows():
        return plain
    obstacle, _ = window.misalignment(context.path.may)
    piece = VECTOR_BYTES if has_vectors and not obstacle else 0
    if not piece and has_words and obstacle != "gaps" and _spans_rows(window):
        piece = _WORD_BYTES
    if piece and is_sliced.constant:
        run.unknown_access(context, "it depends on the strides of a slice")
        return plain
    return plain._replace(piece=piece, ignores_strides=bool(piece) and not tile.is_dense)


def _spans_rows(window: ArrayWindow) -> bool:
    """Say whether the tile is as wide as the array, on every axis but the first."""
    return all(
        window.offsets[axis].constant == 0 and window.of_array("shape", axis).constant in (None, window.shape[axis])
        for axis in range(1, len(window.shape))
    )
