"""This module interprets operations on whole tiles, step by step as the table of builtins describes them."""

import functools
from typing import Literal

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.arrays import VECTOR_BYTES, ArrayWindow
from smemcheck.analysis.domain.indexing import Bounds
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.sources import DATA, LANE, OPAQUE, TILE_DATA, why_unknown
from smemcheck.analysis.domain.values import AbstractValue, Registers, Shared, Tile
from smemcheck.analysis.events import Access, AssumedLayout, Barrier, Context, Footprint, Work
from smemcheck.analysis.interpreter import hidden_memory, transfers, traversals, views
from smemcheck.analysis.interpreter.run import Run, State, untracked
from smemcheck.analysis.interpreter.traversals import Traversal
from smemcheck.ir.builtin import EVERY_TILE, HIDDEN, RESULT, Step
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import Value, dense_strides


def operate(run: Run, operation: TileOperation, state: State) -> None:
    _Collective(run, operation, state).run()


def take_steps(run: Run, operation: TileOperation, state: State) -> None:
    """Emit only the accesses and barriers of its row."""
    _Collective(run, operation, state).take_steps()


class _Collective:
    def __init__(self, run: Run, operation: TileOperation, state: State) -> None:
        self._run, self._operation, self._state, self._builtin = run, operation, state, operation.builtin
        self._context = run.context(operation, state.path)
        self._tiles: dict[str, Tile] = {}
        for name, value in operation.arguments.items():
            if value.tile is not None and isinstance(tile := run.read(value, state), Tile):
                self._tiles[name] = tile
        self._operands = list(self._tiles)
        self._steps = [step for step in self._builtin.steps if not step.only_at or step.only_at(len(run.threads))]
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
            tile = tile._replace(is_filled=self._makes_alike())
        self._run.write(value, tile, self._state)
        return tile

    def _makes_alike(self) -> bool:
        if self._builtin.role == "map" and self._builtin.steps[0].distribution == "each":
            return all(isinstance(each, Registers) and each.is_filled for each in self._tiles.values())
        return self._builtin.role == "fill" and self._builtin.trait is None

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
        has_barrier, workers = any(map(self._is_barrier, self._steps)), self._workers()
        operands = {name: self._tiles[name] for name in self._operands if name in self._tiles}
        unchanged = {"indices"} | ({"a"} & builtin.written)  # no adjoint adds to the gradients of these
        has_shared = any(isinstance(each, Shared) for name, each in operands.items() if name not in unchanged)
        if builtin.adjoint_barrier == "always" or (builtin.adjoint_barrier == "if-shared" and has_shared):
            run.adjoint_barrier(self._context, is_replayed=has_barrier)
        if builtin.trait == "permutes" and self._tiles.get("keys") is self._tiles.get("values"):
            self._tiles.pop("values", None)
        self.take_steps()
        inputs, result = [each.contents for each in operands.values() if each.contents], self._tiles.get(RESULT)
        provider = self._argument("thread_idx") if "thread_idx" in operation.arguments else None
        work = Work(workers, has_barrier, inputs, result.contents if result else None, self._array, provider)
        run.emit(Barrier(self._context, "none", "never", work))
        if result and result.contents and (own := self._own_elements()):
            result.contents.own = (_version_of(result), own)
        self._give_scalars()

    def _argument(self, parameter: str) -> Number:
        return self._run.number(self._operation.arguments[parameter], self._state)

    def _own_elements(self) -> Number | None:
        """Return each thread's first element of the result, where that is known."""
        run, operands = self._run, self._operation.operands
        if self._builtin.trait == "counts" and all(each.is_integral for each in operands):
            start, _, step = (run.number(each, self._state) for each in operands)
            return numbers.add(start, numbers.multiply(step, exact(run.threads, LANE, self._operation.span)))
        return self._argument("x") if self._builtin.role == "lanes" and operands[0].scalar else None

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
                if not tile.layout.has_strides(assumed):
                    layout = AssumedLayout(
                        "annotation" if operation.mathdx == "strided" else "bare-pointer", name, tile, assumed
                    )
                    self._run.emit(Access(self._context, "shared", "address", tile.buffer, layout=layout))
                    self._tiles = {RESULT: tiles[RESULT]} if RESULT in tiles else {}

    def _is_barrier(self, step: Step) -> bool:
        if step.action == "set":
            return any(isinstance(each, Shared) for each in self._results)
        storage = Registers if step.in_registers else Shared
        return step.action == "barrier" and (not step.operand or isinstance(self._tiles.get(step.operand), storage))

    def _workers(self) -> int:
        """Return how many of the first threads have elements to do."""
        if self._builtin.role in ("collective", "axis-reduce"):
            return len(self._run.threads)
        if self._builtin.role == "window":
            return self._tiles["src"].size
        return max((tile.size for tile in self._tiles.values()), default=0)

    def take_steps(self) -> None:
        for step in self._steps:
            if step.action == "set":
                self._assign_results()
            elif step.action == "barrier":
                if self._is_barrier(step):
                    self._run.barrier(self._context)
            elif step.operand in HIDDEN:
                if hidden := hidden_memory.tile_of(self._run, self._operation, self._state, step.operand):
                    self._use_tile(step, step.operand, hidden, self._context)
            else:
                for name in self._operands if step.operand == EVERY_TILE else [step.operand]:
                    self._use_operand(step, name)

    def _use_operand(self, step: Step, name: str) -> None:
        tile = self._tiles.get(name)
        if isinstance(tile, Registers) and step.action != "read":
            tile.contents.own = None
        elif isinstance(tile, Shared) and step.distribution == "gathered":
            self._gather(name, tile)
        elif isinstance(tile, Shared) and (context := self._context_of(name)):
            self._use_tile(step, name, tile, context)

    def _context_of(self, operand: str) -> Context | None:
        """A merge reads only the side that it chooses."""
        if self._builtin.trait != "merges":
            return self._context
        truth = numbers.truth_of(self._argument(self._operation.parameters[0]))
        path = self._state.path.where(truth if "true" in operand else numbers.negation(truth), self._operation.span)
        return self._context._replace(path=path) if path else None

    def _traversal(self, step: Step, tile: Shared) -> Traversal:
        if step.distribution in ("wide", "packed") and self._array is not None:
            return traversals.of_store(self._run, self._context, self._array, tile, step.distribution)
        moved = self._tiles.get(RESULT) or self._tiles.get("t")
        return Traversal(step.distribution, step.region, self._operation.axis, moved.shape if moved else ())

    def _use_tile(self, step: Step, name: str, tile: Shared, context: Context) -> None:
        run, buffer, traversal = self._run, tile.buffer, self._traversal(step, tile)
        kind: Literal["read", "write", "update"] = "read" if step.action == "read" else "write"
        if step.action == "update":
            is_ignored = self._builtin.trait == "scales" and self._argument("beta").constant in (None, 0)
            kind = "write" if is_ignored else "update"
        if traversal.ignores_strides:
            self._store_as_dense(name, tile, traversal.sources)
            return
        run.emit(
            Access(
                context,
                "shared",
                kind,
                buffer,
                tile.start,
                functools.partial(traversals.footprint, tile, buffer, traversal, len(run.threads)) if buffer else None,
                tile.start.sources | traversal.sources,
                "data" if traversal.may_be_clipped else "witness",
                None if name in HIDDEN else tile.doubt,
                name,
                tile,
                source=self._source_of_write() if step.action == "write" else None,
                is_vectorized=traversal.piece == VECTOR_BYTES,
            )
        )
        if buffer is not None:
            buffer.version += kind != "read"

    def _source_of_write(self) -> Tile | None:
        """Return the tile whose elements go into those of an operand, one for one."""
        if self._builtin.role == "window":
            return self._tiles["src"]
        return self._tiles.get("b") if self._builtin.role == "map" else None

    def _store_as_dense(self, name: str, tile: Shared, sources: int) -> None:
        assert self._array is not None
        is_sure = self._array.of_array("strides", 0).constant is not None
        self._run.emit(
            Access(
                self._context,
                "shared",
                "address",
                tile.buffer,
                sources=sources,
                basis="witness" if is_sure else "data",
                doubt="its strides are wrong",
                layout=AssumedLayout("vector-store", name, tile, dense_strides(tile.shape)),
            )
        )

    def _gather(self, name: str, tile: Shared) -> None:
        run, buffer, result, axis = self._run, tile.buffer, self._results[0], self._operation.axis
        picked = numbers.unknown(lanes.fresh(run.threads), DATA | TILE_DATA | LANE, self._operation.span)

        def measure() -> Footprint:
            assert buffer is not None
            threads = run.threads[: result.size]
            return Footprint(threads, buffer.byte_of(lanes.spread(picked.value_hash, threads)), False)

        # Where whole blocks fit between two indices, a thread reads elements of its own, whichever are picked.
        is_own = dense_strides(result.shape)[axis] % len(run.threads) == 0
        doubt, can_race = why_unknown(picked.sources), buffer is not None and not is_own
        run.emit(
            Access(
                self._context,
                "shared",
                "read",
                buffer,
                picked,
                measure if can_race else None,
                picked.sources,
                doubt=doubt,
                operand=name,
                tile=tile,
            )
        )

    def _assign_results(self) -> None:
        copied = self._operands if self._builtin.trait in ("copies", "merges") else []
        originals = tuple(self._tiles[name] for name in copied if self._context_of(name))
        sources = self._argument(self._operation.parameters[0]).sources if self._builtin.trait == "merges" else 0
        for tile in self._results:
            if isinstance(tile, Shared):
                context, buffer = self._context, tile.buffer
                self._run.barrier(context)
                self._run.emit(
                    Access(context, "shared", "assign", buffer, sources=sources, doubt=tile.doubt, originals=originals)
                )
                if buffer is not None:
                    buffer.version += 1

    def _give_scalars(self) -> None:
        run, operation = self._run, self._operation
        first = self._tiles.get(self._operands[0]) if self._operands else None
        for result in (each for each in operation.results if each.tile is None):
            if self._builtin.trait == "measures" and first is not None:
                number = exact(first.shape[0])
            elif self._builtin.role == "untile":
                number = self._untiled(first)
            else:
                number = numbers.unknown(lanes.fresh(), DATA | TILE_DATA)
            run.write(result, number, self._state)

    def _untiled(self, tile: Tile | None) -> Number:
        is_whole = tile is not None and not (isinstance(tile, Shared) and tile.is_view)
        if is_whole and tile and tile.contents and tile.contents.own and tile.contents.own[0] == _version_of(tile):
            return tile.contents.own[1]
        is_alike = tile.is_filled if isinstance(tile, Registers) else tile is None or 0 in tile.strides
        sources = (OPAQUE if is_alike else DATA | TILE_DATA) | LANE
        return numbers.unknown(lanes.fresh(self._run.threads), sources, self._operation.span)


def _version_of(tile: Tile) -> int:
    return tile.buffer.version if isinstance(tile, Shared) and tile.buffer else 0


def receive(run: Run, context: Context, result: Value, returned: AbstractValue) -> None:
    """Assign the caller's own tile from the one that a helper returns."""
    run.barrier(context)
    if isinstance(own := run.frame.values.get(result), Shared) and own.buffer is not None:
        originals = (returned,) if isinstance(returned, Tile) else ()
        run.emit(Access(context, "shared", "assign", own.buffer, originals=originals))
        own.buffer.version += 1


def make_empty(run: Run, operation: TileOperation, state: State) -> None:
    (result,) = operation.results
    if not result.owns_shared:
        run.write(result, untracked(result), state)
    elif isinstance(tile := run.frame.values[result], Shared):
        run.emit(Access(run.context(operation, state.path), "shared", "allocate", tile.buffer))
