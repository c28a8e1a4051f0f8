"""Operations on whole tiles, step by step as the table of builtins describes them."""

import numpy

from smemcheck.analysis.checks.pending import Access, Footprint
from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.numbers import exact
from smemcheck.analysis.domain.sources import DATA, LANE, OPAQUE, TILE_DATA
from smemcheck.analysis.domain.values import AbstractValue, Buffer, Contents, Registers, Shared
from smemcheck.analysis.domain.written import Written
from smemcheck.analysis.interpreter import divergence, memory, views
from smemcheck.analysis.interpreter.bounds import Axis, Subject, check_axes
from smemcheck.analysis.interpreter.memory import Use
from smemcheck.analysis.interpreter.run import Run, State, untracked
from smemcheck.analysis.interpreter.transfers import Transfer, check_even
from smemcheck.ir.builtin import EVERY_TILE, RESULT, Step
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import Value
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.kernel import LARGEST_BLOCK, Gap
from smemcheck.model.threads import BlockNeed, Race, RacingAccess

Tile = Shared | Registers
_SCRATCH_SPACING = 1 << 20  # static scratch gets made-up addresses below the allocator's stack
_PRODUCERS = ("fill", "load", "map", "rebind")


def operate(run: Run, operation: TileOperation, state: State) -> None:
    _Collective(run, operation, state).run()


class _Collective:
    def __init__(self, run: Run, operation: TileOperation, state: State) -> None:
        self._run, self._operation, self._state, self._builtin = run, operation, state, operation.builtin
        self._tiles: dict[str, Tile] = {}
        for name, value in operation.arguments.items():
            if value.tile is not None and isinstance(tile := run.read(value, state), Shared | Registers):
                self._tiles[name] = tile
        self._operands = list(self._tiles)
        self._results = [self._result(value) for value in operation.results if value.tile]
        if self._results:
            self._tiles[RESULT] = self._results[0]
        self._transfer: Transfer | None = None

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
        operation, role = self._operation, self._builtin.role
        if role == "rebind" and self._rebinds_view():
            return
        if role in ("load", "store") and "indices" not in operation.arguments:
            self._transfer = Transfer(self._run, operation, self._state, self._tiles[RESULT if role == "load" else "t"])
            self._transfer.check()
        elif role == "window":
            self._place_window()
        self._check_block()
        if not views.check_bare_operands(self._run, operation, self._state):
            self._tiles = {name: tile for name, tile in self._tiles.items() if name == RESULT}
        self._check_presence()
        if self._builtin.trait == "permutes" and self._tiles.get("keys") is self._tiles.get("values"):
            self._tiles.pop("values", None)  # Warp moves both alike
        for step in self._builtin.steps:
            self._take(step)
        self._count_unfollowed()
        self._give_scalars()

    def _count_unfollowed(self) -> None:
        """Such as the source of a gather, or the two sides of `where`."""
        followed = {step.operand for step in self._builtin.steps if step.action in ("read", "write", "update")}
        unfollowed = [name for name in self._operands if name not in followed and EVERY_TILE not in followed]
        if self._builtin.trait != "measures" and any(isinstance(self._tiles.get(name), Shared) for name in unfollowed):
            self._run.count_access(self._operation, "which elements it reads is not followed")

    def _rebinds_view(self) -> bool:
        target, source = self._operation.operands
        old, new = self._tiles.get("dest"), self._tiles.get("src")
        if not isinstance(old, Shared) or not isinstance(new, Shared):
            return False
        if old.is_view:
            self._run.write(
                target, views.confined(new._replace(strides=old.strides, is_view=True), self._state), self._state
            )
        return old.is_view or source is target

    def _place_window(self) -> None:
        """`tile_assign` writes a window of its destination that has the shape of its source."""
        run, operation, path = self._run, self._operation, self._state.path
        target, source = self._tiles["dst"], self._tiles["src"]
        if not isinstance(target, Shared):
            return
        offsets = [run.number(each, self._state) for each in operation.operands if each.tile is None]
        axes = [
            Axis(axis, offset, extent, exact(length))
            for axis, (offset, extent, length) in enumerate(zip(offsets, source.shape, target.shape, strict=False))
        ]
        window = target._replace(buffer=None)
        if check_even(run, operation, path, offsets, source.size) and len(source.shape) == len(target.shape):
            subject = Subject("window", operation.arguments["dst"].name, len(target.shape), target.made_at)
            doubt = check_axes(run, operation, path, subject, axes) or target.doubt
            window = target._replace(start=views.moved(target, offsets), shape=source.shape, doubt=doubt)
        self._tiles["dst"] = views.confined(window, self._state)

    def _check_block(self) -> None:
        run, operation = self._run, self._operation
        block_dim = len(run.threads)
        for need in operation.constraints:
            if need.fails_at(block_dim):
                sizes = [
                    size
                    for size in range(WARP_SIZE, LARGEST_BLOCK + 1, WARP_SIZE)
                    if not any(each.fails_at(size) for each in operation.constraints)
                ]
                nearest = sorted(sorted(sizes, key=lambda size: abs(size - block_dim))[:2])
                site = run.site(operation)
                fact = BlockNeed(site, "witness", block_dim, need.need, need.effect, tuple(nearest), need.fixed_in)
                run.note(("block", site.span), fact)
                run.record.want_all(self._state.path.unknowns)

    def _is_barrier(self, step: Step) -> bool:
        if step.action == "set":
            return any(isinstance(each, Shared) for each in self._results)
        is_there = step.action == "barrier" and len(self._run.threads) >= step.least_threads
        return is_there and (not step.operand or isinstance(self._tiles.get(step.operand), Shared))

    def _check_presence(self) -> None:
        run, operation, path = self._run, self._operation, self._state.path
        has_shared = any(isinstance(self._tiles.get(name), Shared) for name in self._operands)
        in_adjoint = {"never": False, "always": True, "if-shared": has_shared}[self._builtin.adjoint_barrier]
        in_forward = any(map(self._is_barrier, self._builtin.steps))
        have_met = divergence.meet(run, operation, path, in_forward=in_forward, in_adjoint=in_adjoint)
        role = self._builtin.role
        if role in ("plain", "untile", "empty", "opaque"):
            return
        inputs = [found for name in self._operands if (found := _contents(self._tiles.get(name))) is not None]
        lost = next((each.lost for each in inputs if each.lost), None)
        is_spare = role == "lanes" or any(each.is_spare for each in inputs)
        absent = divergence.absence(run, operation, path, self._workers()) if have_met else None
        if absent is not None and self._transfer is not None and self._is_tail_absent():
            is_spare = is_spare or self._transfer.is_spare_from(int(path.may.sum()))
        # A reduction counts the threads that are there, as long as those are the first ones.
        if absent is not None and not (is_spare and (role != "reduce" or self._is_tail_absent())):
            lost = lost or absent
        result = _contents(self._tiles.get(RESULT))
        if result is not None and (role in _PRODUCERS or role == "lanes"):
            result.lost, result.present, result.is_spare = lost, path.sure, is_spare and absent is not None
        elif lost is not None and (absent is not None or role != "store" or not is_spare):
            divergence.report(run, lost)

    def _is_tail_absent(self) -> bool:
        path = self._state.path
        return bool(path.sure[: int(path.may.sum())].all())

    def _workers(self) -> int:
        """How many of the first threads have elements to do."""
        if self._builtin.role in ("collective", "axis-reduce"):
            return len(self._run.threads)
        if self._builtin.role == "window":
            return self._tiles["src"].size
        return max((tile.size for tile in self._tiles.values()), default=0)

    def _take(self, step: Step) -> None:
        run, path = self._run, self._state.path
        if step.action == "set":
            self._set()
        elif step.action == "order-warp":
            run.interval.warp_barrier()
        elif step.action == "order" or self._is_barrier(step):
            self._write_scratch()
            run.interval.barrier(path)
        elif step.action != "barrier":
            for name in self._operands if step.operand == EVERY_TILE else [step.operand]:
                if isinstance(tile := self._tiles.get(name), Shared):
                    memory.use_tile(run, self._operation, path, tile, self._use(step, name))
                    if step.action != "read" and step.distribution == "each" and self._builtin.role == "window":
                        self._check_distinct(tile)

    def _use(self, step: Step, name: str) -> Use:
        if step.distribution == "wide" and self._transfer is not None:
            return self._transfer.reading()
        reads = step.action != "write"
        if name == "out" and "beta" in self._operation.arguments:  # a product that is added to nothing
            beta = self._run.number(self._operation.arguments["beta"], self._state)
            reads = beta.constant not in (None, 0)
        is_own_index = step.distribution == "indices" and all(len(each.shape) == 1 for each in self._tiles.values())
        per_thread = 1 if is_own_index or step.distribution in ("each", "wide") else None
        use = Use(reads, step.action != "read", name, per_thread, is_diagonal=step.distribution == "diagonal")
        return use._replace(only_copies=self._builtin.trait == "copies" or self._builtin.role == "rebind")

    def _check_distinct(self, tile: Shared) -> None:
        """Writing through a broadcast view gives one element several writers."""
        source = self._tiles["src"]
        if tile.buffer is None or (isinstance(source, Registers) and source.is_filled):
            return
        repeats = [axis for axis, length in enumerate(tile.shape) if length > 1 and tile.strides[axis] == 0]
        if any(isinstance(source, Registers) or source.strides[axis] for axis in repeats):
            site = self._run.site(self._operation)
            touch = RacingAccess(site, True, None)
            self._run.note(("overlap", site.span), Race(touch, touch, "data", tile.buffer.name, None, True))

    def _set(self) -> None:
        run, path = self._run, self._state.path
        if self._operation.scratch_axis is not None:
            self._use_scratch(writes=False)
        for tile in self._results:
            if isinstance(tile, Shared):
                run.interval.barrier(path)
                run.count_access(self._operation, tile.doubt)
                if tile.buffer is not None:
                    tile.buffer.version += 1
                    if self._builtin.trait == "copies":
                        self._copy_what_is_written(tile.buffer)

    def _copy_what_is_written(self, copy: Buffer) -> None:
        """A second name for a whole tile is a copy, with the same elements unwritten."""
        source = self._tiles.get(self._operands[0]) if self._operands else None
        copy.written = None
        if not isinstance(source, Shared) or source.is_view or source.buffer is None:
            return
        if source.buffer.written is not None and source.buffer.size == copy.size:
            copy.written = source.buffer.written.copy()
            if copy not in self._run.empty_tiles:
                self._run.empty_tiles.append(copy)

    def _write_scratch(self) -> None:
        if self._operation.scratch_axis is not None:
            self._use_scratch(writes=True)

    def _use_scratch(self, *, writes: bool) -> None:
        """The first thread of a warp writes each output of an axis reduction, and its own thread then reads it."""
        run, operation = self._run, self._operation
        tile, outputs = operation.arguments["a"].tile, numpy.arange(self._results[0].size)
        assert tile is not None
        warps = -(-len(run.threads) // WARP_SIZE)
        if warps == 1:
            return
        # C++ has one copy for each instantiation, and each `tile_reduce` has a function of its own.
        key = (tile.dtype, tile.shape, tile.strides, tile.owner, operation.scratch_axis)
        identity = operation if "op" in operation.arguments else key
        base = -_SCRATCH_SPACING * (len(run.scratch) + 1)
        fresh = Buffer(base, len(outputs), tile.itemsize, "", operation.span, Contents(), is_scratch=True)
        buffer = run.scratch.setdefault(identity, fresh)
        threads = outputs % warps * WARP_SIZE if writes else outputs % len(run.threads)
        footprint = Footprint(threads, outputs * tile.itemsize + buffer.base, True)
        access = Access(run.site(operation), buffer, writes, self._state.path, 0, lambda: footprint, run.steps)
        run.interval.touch(access, run.frame.direction)

    def _give_scalars(self) -> None:
        run, operation = self._run, self._operation
        first = self._tiles.get(self._operands[0]) if self._operands else None
        for result in operation.results:
            if result.tile is not None:
                continue
            held: AbstractValue = numbers.unknown(lanes.fresh(), DATA | TILE_DATA)
            if self._builtin.trait == "measures" and first is not None:
                held = exact(first.shape[0])
            elif self._builtin.role == "untile":
                is_alike = first.is_filled if isinstance(first, Registers) else first is None or 0 in first.strides
                sources = (OPAQUE if is_alike else DATA | TILE_DATA) | LANE
                held = numbers.unknown(lanes.fresh(run.threads), sources, operation.span)
            run.write(result, held, self._state)


def _contents(tile: Tile | None) -> Contents | None:
    if isinstance(tile, Shared):
        return tile.buffer.contents if tile.buffer else None
    return tile.contents if tile else None


def make_empty(run: Run, operation: TileOperation, state: State) -> None:
    (result,) = operation.results
    if not result.owns_shared:
        run.write(result, untracked(result), state)
        return
    tile = run.frame.values[result]
    # On a loop's later iterations it holds what the earlier ones wrote.
    if isinstance(tile, Shared) and tile.buffer is not None and tile.buffer not in run.empty_tiles:
        tile.buffer.written = Written(tile.buffer.size)
        run.empty_tiles.append(tile.buffer)


def touch_opaquely(run: Run, operation: TileOperation, state: State) -> None:
    """Native code that was not understood may write all of the tile."""
    if not operation.operands:
        run.count_access(operation, "native code uses shared memory or a barrier that is not followed")
        return
    tile = run.read(operation.operands[0], state)
    if not isinstance(tile, Shared):
        return
    run.count_access(operation, "native code addresses the tile in a way that was not followed")
    if tile.buffer is not None:
        tile.buffer.version += 1
        if tile.buffer.written is not None:
            tile.buffer.written.note_maybe(slice(None), 0)


def pass_unfollowed_barrier(run: Run, operation: TileOperation, state: State) -> None:
    site = run.site(operation)
    divergence.meet(run, operation, state.path, in_forward=True, in_adjoint=False)
    run.interval.barrier(state.path)
    message = f"`{site.operation}` has a block barrier behind C++ control flow that smemcheck does not follow"
    advice = "give the barrier a statement of its own, that no `goto` and no lambda's early `return` can skip"
    run.record.gaps.append(Gap(message, site.span, advice))
