"""The global side of a tile's load or store: its bounds, its alignment, and how the elements go to the threads."""

from typing import Literal

import numpy

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import is_of_data
from smemcheck.analysis.domain.values import Bundle, Registers, Shared
from smemcheck.analysis.interpreter.bounds import Axis, Subject, check_axes
from smemcheck.analysis.interpreter.memory import Use
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import dense_strides
from smemcheck.model.threads import Alignment, Basis, UnevenArgument

PIECE = 16  # bytes that a thread moves at once, where it can


def check_even(run: Run, operation: TileOperation, path: Path, arguments: list[Number], workers: int) -> bool:
    """Whether the threads that share an operation's work all give it the same array and offsets."""
    # Where the lane is a guess, any sign that a tile's place turns on it is enough to drop the guess.
    present = (path.may if run.launch.assumes_lane else path.sure) & (run.threads < workers)
    for argument in arguments:
        if argument.is_uniform(present):
            continue
        basis: Basis = "witness"
        if not argument.surely_differs(present):
            run.record.want(argument.sources)
            run.record.leave_open(run.site(operation).span, argument.sources)
            if not is_of_data(argument.sources):
                continue
            basis = "data"
        is_plain = "dim.tiled" in run.launch.values and not run.launch.is_tiled
        run.note(("uneven", argument.origin), UnevenArgument(run.site(operation), basis, argument.origin, is_plain))
        return False
    return True


class Transfer:
    """One load or store."""

    def __init__(self, run: Run, operation: TileOperation, state: State, tile: Shared | Registers) -> None:
        self._run, self._operation, self._path, self._tile = run, operation, state.path, tile
        array = run.read(operation.arguments["a"], state)
        self._array = array if isinstance(array, Bundle) else Bundle("", run.as_number(array))
        self._name = self._array.name or operation.arguments["a"].name
        # In the C++ call, the offsets follow the array.
        self._offsets = [run.number(each, state) for each in operation.operands[1 : 1 + len(tile.shape)]]
        declared = next(each.tile for each in (*operation.operands, *operation.results) if each.tile)
        self._itemsize = declared.itemsize
        is_shared_matrix = isinstance(tile, Shared) and len(tile.shape) > 1
        self._has_pieces = is_shared_matrix and tile.shape[-1] * self._itemsize % PIECE == 0
        self._is_promised = is_shared_matrix and self._flag("aligned", default=False)

    def _flag(self, name: str, *, default: bool) -> bool:
        value = self._operation.arguments.get(name)
        return default if value is None or value.constant is None else bool(value.constant)

    def _property(self, name: str, axis: int | None = None) -> Number:
        """`axis` counts from the first that the tile spans."""
        if not self._array.name:
            return numbers.unknown(lanes.fresh(), 0, low=0)
        key = f"{self._array.name}.{name}" + ("" if axis is None else f"[{axis + len(self._array.indices)}]")
        return self._run.launch.value(key, self._run.sources, low=0)

    def check(self) -> None:
        run, operation, tile = self._run, self._operation, self._tile
        arguments = [*(self._array.indices or [self._array.number]), *self._offsets]
        if not check_even(run, operation, self._path, arguments, min(tile.size, len(run.threads))):
            return
        is_clipped = self._flag("bounds_check", default=True) and not self._is_promised
        axes = [
            Axis(axis, offset, extent, None if is_clipped else self._property("shape", axis))
            for axis, (offset, extent) in enumerate(zip(self._offsets, tile.shape, strict=False))
        ]
        check_axes(run, operation, self._path, Subject("array", self._name, len(tile.shape)), axes)
        if self._is_promised:
            self._check_promise()

    def covered(self) -> tuple[tuple[int, ...] | None, int]:
        """The part of the tile that lies inside the array, or None if that is not known; and what decides it."""
        if not self._flag("bounds_check", default=True) or self._is_promised:
            return self._tile.shape, 0
        rooms = [numbers.subtract(self._property("shape", axis), offset) for axis, offset in enumerate(self._offsets)]
        sources = numbers.function_of("", *rooms).sources
        if any(room.constant is None for room in rooms):
            return None, sources
        parts = zip(rooms, self._tile.shape, strict=False)
        return tuple(int(max(0, min(room.constant or 0, extent))) for room, extent in parts), sources

    def is_spare_from(self, thread: int) -> bool:
        """Whether all the elements of the threads from this one on lie past the array's end."""
        shape, sources = self.covered()
        self._run.record.want(sources)
        if shape is None:  # a tile that moves with the block is likely to be cut off where the threads are
            return any(offset.sources for offset in self._offsets)
        last = sum((length - 1) * stride for length, stride in zip(shape, dense_strides(self._tile.shape), strict=True))
        return 0 in shape or last < thread

    def reading(self) -> Use:
        """How a store reads its shared tile."""
        tile = self._tile
        assert isinstance(tile, Shared)
        shape, sources = self.covered()
        use = Use(True, False, "t", shape=shape, sources=sources, basis="data" if shape is None else "witness")
        is_dense = tile.strides == dense_strides(tile.shape)
        if not self._has_pieces or not is_dense or shape not in (None, tile.shape):
            return use
        obstacle, layout_sources = self._obstacle()
        is_sliced = self._property("sliced")
        use = use._replace(sources=sources | layout_sources | is_sliced.sources)
        if not self._is_promised and (obstacle is not None or self._has_spaced_rows()):
            return use
        if not self._is_promised and is_sliced.constant:
            self._run.count_access(self._operation, "it depends on the strides of a slice")
            return use
        self._check_shared_side(tile, use.sources)
        return use._replace(per_thread=PIECE // self._itemsize if PIECE % self._itemsize == 0 else 1)

    def _has_spaced_rows(self) -> bool:
        """Whether the array is known not to be dense, which Warp tests for since it has had `aligned=`."""
        if "aligned" not in self._operation.parameters:
            return False
        for axis in range(1, len(self._tile.shape)):
            outer, inner = (self._property("strides", each).constant for each in (axis - 1, axis))
            length = self._property("shape", axis).constant
            if outer is not None and inner is not None and length is not None and outer != inner * length:
                return True
        return False

    def _obstacle(self) -> tuple[tuple[Literal["address", "pitch", "gaps"], Number] | None, int]:
        """What is known to keep the array from being moved in pieces, with the bytes at fault; and what decides it."""
        rank, leading = len(self._tile.shape), len(self._array.indices)
        strides = [self._property("strides", axis) for axis in range(-leading, rank)]
        address = self._property("address")
        sources = numbers.function_of("", address, *strides, *self._array.indices, *self._offsets).sources
        if strides[-1].constant not in (None, self._itemsize):
            return ("gaps", strides[-1]), sources
        for stride, extent in zip(strides[leading:-1], self._tile.shape, strict=False):
            if extent > 1 and (stride.constant or 0) % PIECE:
                return ("pitch", stride), sources
        # What is not known is taken to be as an allocator would make it.
        address = exact(address.constant or 0)
        for index, stride in zip([*self._array.indices, *self._offsets[:-1]], strides, strict=False):
            address = numbers.add(address, numbers.scaled(index, int(stride.constant or 0)))
        address = numbers.add(address, numbers.scaled(self._offsets[-1], self._itemsize))
        if address.stride % PIECE == 0 and not lanes.everywhere(address.offset % PIECE == 0, self._path.may):
            return ("address", address), sources
        if address.stride % PIECE and self._is_promised:
            self._run.record.want(address.sources)
            self._run.record.leave_open(self._operation.span, address.sources)
        return None, sources

    def _check_promise(self) -> None:
        obstacle, _ = self._obstacle()
        self._run.record.wanted |= self._layout_sources()
        if obstacle is not None:
            self._note(obstacle[0], obstacle[1], self._name)

    def _layout_sources(self) -> int:
        axes = range(-len(self._array.indices), len(self._tile.shape))
        layout = [self._property("address"), *(self._property("strides", axis) for axis in axes)]
        return numbers.function_of("", *layout).sources

    def _check_shared_side(self, tile: Shared, sources: int) -> None:
        """Warp tests only the array's address before it reads the tile in pieces."""
        address = numbers.scaled(tile.start, self._itemsize)
        if tile.buffer is None:
            return
        if address.stride % PIECE:
            self._run.record.want(address.sources)
            self._run.record.want_all(self._path.selecting(address.sources))
            self._run.record.leave_open(self._operation.span, address.sources, self._path.selecting(address.sources))
        elif not lanes.everywhere(address.offset % PIECE == 0, self._path.may):
            self._run.record.want(sources)
            self._note("view", address, self._operation.arguments["t"].name)

    def _note(self, kind: Literal["view", "address", "pitch", "gaps"], size: Number, subject: str) -> None:
        run, path = self._run, self._path
        run.record.want_all(path.unknowns)
        selecting = path.selecting(size.sources) if kind in ("view", "address") else []
        if not all(each.is_iteration or is_of_data(each.sources) for each in selecting):
            run.record.leave_open(self._operation.span, size.sources, selecting)
            return
        thread = int(numpy.argmax(path.may))
        figure = int(lanes.at(size.offset, thread))
        site = run.site(self._operation)
        fact = Alignment(
            site=site,
            basis="data" if selecting else "witness",
            kind=kind,
            subject=subject,
            required=PIECE,
            remainder=figure if kind in ("pitch", "gaps") else figure % PIECE,
            witness=run.witness(None),
            made_at=self._tile.made_at if isinstance(self._tile, Shared) and kind == "view" else None,
        )
        run.note(("alignment", site.span), fact)
