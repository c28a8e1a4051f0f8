"""This module interprets views: where they lie in their parent, and which strides Warp takes them to have."""

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.indexing import OUT_OF_BOUNDS, Axis, Bounds
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.values import Shared
from smemcheck.analysis.events import Access, AssumedLayout
from smemcheck.analysis.interpreter.run import Run, State, untracked
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import TileType, dense_strides, extent


def make_view(run: Run, operation: TileOperation, state: State) -> None:
    source, result, context = operation.operands[0], operation.results[0], run.context(operation, state.path)
    parent = run.read(source, state)
    if operation.builtin.adjoint_barrier != "never":
        run.adjoint_barrier(context)
    if not isinstance(parent, Shared) or source.tile is None or result.tile is None:
        run.write(result, untracked(result), state)
        return
    start, doubt, bounds = parent.start, parent.doubt, None
    if operation.role == "view":
        coordinates = [run.number(each, state) for each in operation.indices]
        # An index with no extent takes its axis away, and Warp keeps a slice in range.
        extents = () if operation.sliced_axes else result.tile.shape
        axes = axes_of(parent, coordinates, (1,) * (len(parent.shape) - len(extents)) + extents)
        bounds = Bounds("view", source.name, len(parent.shape), axes, state.path, parent.made_at)
        start, doubt = parent.address_of(coordinates), bounds.doubt or doubt
    view = Shared(parent.buffer, start, result.tile.shape, result.tile.strides, doubt, operation.span, is_view=True)
    if layout := _assumed_layout(operation, parent, source.tile, result.tile):
        view = view._replace(buffer=None, doubt="its strides are wrong")
    view = confined(view, state.path)
    run.emit(Access(context, "shared", "address", view.buffer, doubt=view.doubt, bounds=bounds, layout=layout))
    run.write(result, view, state)


def axes_of(parent: Shared, starts: list[Number], extents: tuple[int, ...]) -> list[Axis]:
    parts = zip(starts, extents, parent.shape, strict=False)
    return [Axis(axis, start, size, exact(length)) for axis, (start, size, length) in enumerate(parts)]


def confined(tile: Shared, path: Path | None) -> Shared:
    """A tile that is out of the bounds of its parent or its allocation is reported, and is followed no further."""
    if tile.buffer is not None and tile.doubt != OUT_OF_BOUNDS:
        (low, high), start = extent(tile.shape, tile.strides), tile.start
        is_inside = (start.high + low >= 0) & (start.low + high <= tile.buffer.size)
        if lanes.everywhere(is_inside, path.may if path else None):
            if path and start.is_exact and lanes.is_vector(start.offset):  # absent threads may point anywhere
                offset = lanes.choose(path.may, start.offset, start.offset[path.may][0])
                return tile._replace(start=exact(offset, start.sources, start.origin))
            return tile
    return tile._replace(buffer=None, doubt=tile.doubt or OUT_OF_BOUNDS)


def _assumed_layout(
    operation: TileOperation, parent: Shared, declared: TileType, result: TileType
) -> AssumedLayout | None:
    """Warp works out a view's strides from its parent's type, which in a helper is the annotation."""
    operand, dropped = operation.parameters[0], max(0, len(parent.shape) - len(result.shape))
    if parent.buffer is None:
        return None
    if operation.role == "reshape":
        return None if parent.is_dense else AssumedLayout("reshape", operand, parent, dense_strides(parent.shape))
    if operation.role == "broadcast" and any(length > 1 for length in parent.shape[:dropped]):
        return AssumedLayout("rank", operand, parent, result.shape)
    used = [abs(stride) for length, stride in zip(result.shape, result.strides, strict=True) if length > 1]
    for length, real, assumed in zip(parent.shape, parent.strides, declared.strides, strict=False):
        is_used = abs(assumed) in used or (operation.sliced_axes and used and assumed == declared.strides[-1])
        if length > 1 and real != assumed and is_used:
            return AssumedLayout("annotation", operand, parent, declared.strides)
    return None
