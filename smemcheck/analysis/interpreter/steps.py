"""This module turns the steps of a builtin's row into accesses and barriers."""

import functools
from typing import Literal

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.arrays import VECTOR_BYTES, ArrayWindow
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.sources import DATA, LANE, TILE_DATA, why_unknown
from smemcheck.analysis.domain.values import Registers, Shared, Tile
from smemcheck.analysis.events import Access, AssumedLayout, Context, Footprint
from smemcheck.analysis.interpreter import hidden_memory, traversals
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.analysis.interpreter.traversals import Traversal
from smemcheck.ir.builtin import EVERY_TILE, HIDDEN, RESULT, Step
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import dense_strides


class Steps:
    def __init__(self, run: Run, operation: TileOperation, state: State) -> None:
        self._run, self._operation, self._state, self._builtin = run, operation, state, operation.builtin
        self._context = run.context(operation, state.path)
        self._tiles: dict[str, Tile] = {}
        for name, value in operation.arguments.items():
            if value.tile is not None and isinstance(tile := run.read(value, state), Tile):
                self._tiles[name] = tile
        self._operands = list(self._tiles)
        self._steps = [step for step in self._builtin.steps if not step.only_at or step.only_at(len(run.threads))]
        self._results: list[Tile] = []
        self._array: ArrayWindow | None = None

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

    def _argument(self, parameter: str) -> Number:
        return self._run.number(self._operation.arguments[parameter], self._state)

    def _is_barrier(self, step: Step) -> bool:
        if step.action == "set":
            return any(isinstance(each, Shared) for each in self._results)
        storage = Registers if step.in_registers else Shared
        return step.action == "barrier" and (not step.operand or isinstance(self._tiles.get(step.operand), storage))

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
        if traversal.ignores_strides and buffer is not None:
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
