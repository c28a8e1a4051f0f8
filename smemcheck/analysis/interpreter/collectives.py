"""This module interprets operations on whole tiles, step by step as the table of builtins describes them."""

import functools
from typing import Literal

import numpy

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.arrays import ArrayWindow
from smemcheck.analysis.domain.indexing import Bounds
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.numbers import exact
from smemcheck.analysis.domain.sources import DATA, LANE, OPAQUE, TILE_DATA
from smemcheck.analysis.domain.values import Buffer, Contents, Registers, Shared, Tile
from smemcheck.analysis.events import SOME_THREAD, Access, AssumedLayout, Barrier, Footprint, Unknown, Work
from smemcheck.analysis.interpreter import transfers, views
from smemcheck.analysis.interpreter.run import Run, State, untracked
from smemcheck.analysis.interpreter.transfers import Traversal
from smemcheck.ir.builtin import EVERY_TILE, RESULT, Step
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import Value, dense_strides
from smemcheck.model.gpus import WARP_SIZE

_SCRATCH_SPACING = 1 << 20  # static scratch gets made-up addresses below the allocator's stack


def operate(run: Run, operation: TileOperation, state: State) -> None:
    _Collective(run, operation, state).run()


class _Collective:
    def __init__(self, run: Run, operation: TileOperation, state: State) -> None:
        self._run, self._operation, self._state, self._builtin = run, operation, state, operation.builtin
        self._context = run.context(operation, state.path)
        self._tiles: dict[str, Tile] = {}
        for name, value in operation.arguments.items():
            if value.tile is not None and isinstance(tile := run.read(value, state), Tile):
                self._tiles[name] = tile
        self._operands = list(self._tiles)
        self._results = [self._result(value) for value in operation.results if value.tile]
        if self._results:
            self._tiles[RESULT] = self._results[0]
        self._array: ArrayWindow | None = None

    def _result(self, value: Value) -> Tile:
        if value.owns_shared:
            owner = self._run.frame.values[value]
            assert isinstance(owner, Shared)
            return owner
        tile = untracked(value)
        if isinstance(tile, Registers):
            tile = tile._replace(is_filled=self._builtin.role == "fill")
        self._run.write(value, tile, self._state)
        return tile

    def run(self) -> None:
        run, operation, builtin = self._run, self._operation, self._builtin
        if builtin.role == "rebind" and self._rebinds_view():
            return
        if builtin.role in ("load", "store") and operation.indices:
            tile = self._tiles[RESULT if builtin.role == "load" else "t"]
            self._array = transfers.access_array(run, operation, self._context, self._state, tile)
        elif builtin.role == "window":
            self._place_window()
        self._pass_pointers()
        has_barrier, workers = any(map(self._is_barrier, builtin.steps)), self._workers()
        operands = [self._tiles[name] for name in self._operands if name in self._tiles]
        has_shared = any(isinstance(each, Shared) for each in operands)
        if builtin.adjoint_barrier == "always" or (builtin.adjoint_barrier == "if-shared" and has_shared):
            run.adjoint_barrier(self._context, is_replayed=has_barrier)
        if builtin.trait == "permutes" and self._tiles.get("keys") is self._tiles.get("values"):
            self._tiles.pop("values", None)
        for step in builtin.steps:
            self._take(step)
        inputs, result = [each.contents for each in operands if each.contents], self._tiles.get(RESULT)
        work = Work(workers, has_barrier, inputs, result.contents if result else None, self._array)
        run.emit(Barrier(self._context, "none", "never", work))
        self._note_unfollowed()
        self._give_scalars()

    def _note_unfollowed(self) -> None:
        """The table has no step for some operands, such as the source of a gather or the two sides of `where`."""
        followed = {step.operand for step in self._builtin.steps if step.action in ("read", "write", "update")}
        unfollowed = [name for name in self._operands if name not in followed and EVERY_TILE not in followed]
        if self._builtin.trait != "measures" and any(isinstance(self._tiles.get(name), Shared) for name in unfollowed):
            self._run.unknown_access(self._context, "which elements it reads is not followed")

    def _rebinds_view(self) -> bool:
        target, source = self._operation.operands
        old, new = self._tiles.get("dest"), self._tiles.get("src")
        if not isinstance(old, Shared) or not isinstance(new, Shared):
            return False
        if old.is_view:
            view = views.confined(new._replace(strides=old.strides, is_view=True), self._state.path)
            self._run.write(target, view, self._state)
        return old.is_view or source is target

    def _place_window(self) -> None:
        """`tile_assign` writes a window of its destination that has the shape of its source."""
        run, path, target, source = self._run, self._state.path, self._tiles["dst"], self._tiles["src"]
        if not isinstance(target, Shared):
            return
        offsets = [run.number(each, self._state) for each in self._operation.indices]
        arguments = transfers.shared_arguments(run, path, offsets, source.size)
        window, bounds = target._replace(buffer=None), None
        if arguments.uneven is None and len(source.shape) == len(target.shape):
            name, axes = self._operation.argument_name("dst"), views.axes_of(target, offsets, source.shape)
            bounds = Bounds("window", name, len(target.shape), axes, path, target.made_at)
            doubt = bounds.doubt or target.doubt
            window = target._replace(start=target.address_of(offsets), shape=source.shape, doubt=doubt)
        run.emit(Access(self._context, "shared", "address", target.buffer, bounds=bounds, arguments=arguments))
        self._tiles["dst"] = views.confined(window, path)

    def _pass_pointers(self) -> None:
        """MathDx and the sort get a pointer. If they take its layout amiss, no operand is followed any further."""
        operation, tiles = self._operation, self._tiles
        for name in self._builtin.bare:
            tile = tiles.get(name)
            if isinstance(tile, Shared) and tile.buffer and (declared := operation.arguments[name].tile):
                assumed = operation.pointer_strides(declared)
                if not tile.has_strides(assumed):
                    layout = AssumedLayout(
                        "annotation" if operation.mathdx == "strided" else "bare-pointer", name, tile, assumed
                    )
                    self._run.emit(Access(self._context, "shared", "address", tile.buffer, layout=layout))
                    self._tiles = {RESULT: tiles[RESULT]} if RESULT in tiles else {}

    def _is_barrier(self, step: Step) -> bool:
        if step.action == "set":
            return any(isinstance(each, Shared) for each in self._results)
        is_there = step.action == "barrier" and len(self._run.threads) >= step.least_threads
        return is_there and (not step.operand or isinstance(self._tiles.get(step.operand), Shared))

    def _workers(self) -> int:
        """Return how many of the first threads have elements to do."""
        if self._builtin.role in ("collective", "axis-reduce"):
            return len(self._run.threads)
        if self._builtin.role == "window":
            return self._tiles["src"].size
        return max((tile.size for tile in self._tiles.values()), default=0)

    def _take(self, step: Step) -> None:
        if step.action == "set":
            self._use_scratch("read")
            self._assign_results()
        elif step.action in ("order", "order-warp"):
            self._run.emit(Barrier(self._context, "block" if step.action == "order" else "warp", "never"))
        elif step.action != "barrier":
            for name in self._operands if step.operand == EVERY_TILE else [step.operand]:
                if isinstance(tile := self._tiles.get(name), Shared):
                    self._use_tile(step, name, tile)
        elif self._is_barrier(step):
            self._use_scratch("write")
            self._run.barrier(self._context)

    def _use_tile(self, step: Step, name: str, tile: Shared) -> None:
        run, operation, buffer = self._run, self._operation, tile.buffer
        kind: Literal["read", "write", "update"] = "read" if step.action == "read" else "write"
        if step.action == "update":
            beta = operation.arguments.get("beta") if name == "out" else None  # a product may be added to nothing
            kind = "write" if beta and run.number(beta, self._state).constant in (None, 0) else "update"
        if step.distribution == "wide" and self._array is not None:
            traversal = transfers.traversal_of_store(run, operation, self._context, self._array, tile)
        else:
            is_own = step.distribution == "indices" and all(len(each.shape) == 1 for each in self._tiles.values())
            per_thread = 1 if is_own or step.distribution in ("each", "wide") else None
            traversal = Traversal(per_thread, is_diagonal=step.distribution == "diagonal")
        run.emit(
            Access(
                self._context,
                "shared",
                kind,
                buffer,
                tile.start,
                functools.partial(_footprint, tile, buffer, traversal, len(run.threads)) if buffer else None,
                tile.start.sources | traversal.sources,
                "data" if traversal.may_be_clipped else "witness",
                tile.doubt,
                name,
                tile,
                source=self._tiles["src"] if self._builtin.role == "window" else None,
                is_vectorized=traversal.is_vectorized,
            )
        )
        if buffer is not None:
            buffer.version += kind != "read"

    def _assign_results(self) -> None:
        source = self._tiles.get(self._operands[0]) if self._builtin.trait == "copies" and self._operands else None
        for tile in self._results:
            if isinstance(tile, Shared):
                self._run.barrier(self._context)
                self._run.emit(Access(self._context, "shared", "assign", tile.buffer, doubt=tile.doubt, source=source))
                if tile.buffer is not None:
                    tile.buffer.version += 1

    def _use_scratch(self, kind: Literal["read", "write"]) -> None:
        """The first thread of a warp writes each output of an axis reduction, and its own thread then reads it."""
        run, operation, warps = self._run, self._operation, -(-len(self._run.threads) // WARP_SIZE)
        if operation.scratch_axis is None or warps == 1:
            return
        tile, outputs = operation.tiles[0], numpy.arange(self._results[0].size)
        # C++ has one copy for each instantiation, and each `tile_reduce` has a function of its own.
        key = (tile.dtype, tile.shape, tile.strides, tile.owner, operation.scratch_axis)
        base = -_SCRATCH_SPACING * (len(run.scratch) + 1)
        fresh = Buffer(base, len(outputs), tile.itemsize, "", operation.span, Contents(), is_scratch=True)
        buffer = run.scratch.setdefault(operation if "op" in operation.arguments else key, fresh)
        threads = outputs % warps * WARP_SIZE if kind == "write" else outputs % len(run.threads)
        footprint = Footprint(threads, buffer.byte_of(outputs), True)
        run.emit(Access(self._context, "shared", kind, buffer, measure=lambda: footprint))

    def _give_scalars(self) -> None:
        run, operation = self._run, self._operation
        first = self._tiles.get(self._operands[0]) if self._operands else None
        for result in (each for each in operation.results if each.tile is None):
            if self._builtin.trait == "measures" and first is not None:
                number = exact(first.shape[0])
            elif self._builtin.role == "untile":
                is_alike = first.is_filled if isinstance(first, Registers) else first is None or 0 in first.strides
                sources = (OPAQUE if is_alike else DATA | TILE_DATA) | LANE
                number = numbers.unknown(lanes.fresh(run.threads), sources, operation.span)
            else:
                number = numbers.unknown(lanes.fresh(), DATA | TILE_DATA)
            run.write(result, number, self._state)


@functools.lru_cache(maxsize=256)
def _offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> Vector:
    """Return the distance of each element from the first, in row-major order."""
    offsets: Vector = numpy.zeros(1, numpy.int64)
    for length, stride in zip(shape, strides, strict=True):
        offsets = (offsets[:, None] + numpy.arange(length) * stride).ravel()
    return offsets


def _footprint(tile: Shared, buffer: Buffer, traversal: Traversal, block_dim: int) -> Footprint:
    order = _offsets(traversal.shape or tile.shape, dense_strides(tile.shape))
    if traversal.is_diagonal:
        order = order[:: tile.shape[-1] + 1][: min(tile.shape)]
    per_thread = traversal.per_thread
    threads = numpy.full(len(order), SOME_THREAD) if per_thread is None else order // per_thread % block_dim
    elements = lanes.spread(tile.start.value_hash, threads) + _offsets(tile.shape, tile.strides)[order]
    return Footprint(threads, buffer.byte_of(elements), tile.start.is_exact)


def make_empty(run: Run, operation: TileOperation, state: State) -> None:
    (result,) = operation.results
    if not result.owns_shared:
        run.write(result, untracked(result), state)
    elif isinstance(tile := run.frame.values[result], Shared):
        run.emit(Access(run.context(operation, state.path), "shared", "allocate", tile.buffer))


def touch_opaquely(run: Run, operation: TileOperation, state: State) -> None:
    """Native code that was not understood may write all of the tile."""
    context = run.context(operation, state.path)
    if not operation.operands:
        run.unknown_access(context, "native code uses shared memory or a barrier that is not followed")
    elif isinstance(tile := run.read(operation.operands[0], state), Shared):
        run.unknown_access(context, "native code addresses the tile in a way that was not followed", tile.buffer)
        if tile.buffer is not None:
            tile.buffer.version += 1


def pass_unfollowed_barrier(run: Run, operation: TileOperation, state: State) -> None:
    context = run.context(operation, state.path)
    run.barrier(context)
    reason = f"`{context.site.operation}` has a block barrier behind C++ control flow that smemcheck does not follow"
    advice = "give the barrier a statement of its own, that no `goto` and no lambda's early `return` can skip"
    run.emit(Unknown("kernel", context.site.span, reason, advice))
