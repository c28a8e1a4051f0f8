"""This module interprets operations on whole tiles."""

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.indexing import Bounds
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.sources import DATA, LANE, OPAQUE, TILE_DATA
from smemcheck.analysis.domain.values import AbstractValue, Registers, Shared, Tile
from smemcheck.analysis.events import Access, AssumedLayout, Barrier, Collective, Context, Work
from smemcheck.analysis.interpreter import transfers, traversals, views
from smemcheck.analysis.interpreter.run import Run, State, untracked
from smemcheck.analysis.interpreter.steps import Steps
from smemcheck.ir.builtin import RESULT
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import Value
from smemcheck.model.gpus import WARP_SIZE


def operate(run: Run, operation: TileOperation, state: State) -> None:
    _Collective(run, operation, state).run()


class _Collective(Steps):
    """This adds to the steps an operation's results, its array, and the work that it shares out."""

    def __init__(self, run: Run, operation: TileOperation, state: State) -> None:
        super().__init__(run, operation, state)
        self._results = [self._result(value) for value in operation.results if value.tile]
        if self._results:
            self._tiles[RESULT] = self._results[0]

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
        if builtin.trait == "permutes":
            self._begin_sort()
        self.take_steps()
        if builtin.role == "reduce" and not has_barrier and self._state.path.sure.all():
            # A lone warp reduces with votes and shuffles, which no thread passes before all have made their reads.
            vote = Collective("ballot", exact((1 << len(run.threads)) - 1), False, 0)
            run.emit(Barrier(self._context, "warp", "never", groups=0 * run.threads, collective=vote))
        inputs, result = [each.contents for each in operands.values() if each.contents], self._tiles.get(RESULT)
        provider = self._argument("thread_idx") if "thread_idx" in operation.arguments else None
        work = Work(workers, has_barrier, inputs, result.contents if result else None, self._array, provider)
        run.emit(Barrier(self._context, "none", "never", work))
        if result and result.contents and (own := self._own_elements()):
            result.contents.own = (_version_of(result), own)
        self._give_scalars()

    def _begin_sort(self) -> None:
        run, keys = self._run, self._tiles.get("keys")
        if keys is self._tiles.get("values"):
            self._tiles.pop("values", None)
        if keys is not None and keys.size < WARP_SIZE and self._state.path.sure.all():
            # The first warp sorts it alone, and starts with a barrier of its own.
            run.emit(Barrier(self._context, "warp", "never", groups=run.threads * (run.threads >= WARP_SIZE)))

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

    def _workers(self) -> int:
        """Return how many of the first threads have elements to do."""
        if self._builtin.role in ("collective", "axis-reduce"):
            return len(self._run.threads)
        moved = self._tiles.get(RESULT if self._builtin.role == "load" else "t")
        if self._array is not None and isinstance(moved, Shared) and self._context.path.conditions:
            piece = traversals.of_store(self._run, self._context, self._array, moved, "wide").piece
            if piece and (self._builtin.role == "load" or not self._results):  # fewer threads each move a vector
                return -(-moved.size * self._array.itemsize // piece)
        if self._builtin.role == "window":
            return self._tiles["src"].size
        return max((tile.size for tile in self._tiles.values()), default=0)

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
