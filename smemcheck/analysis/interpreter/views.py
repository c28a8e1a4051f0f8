"""This module interprets views."""

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.indexing import OUT_OF_BOUNDS, Axis, Bounds
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.values import Shared
from smemcheck.analysis.events import Access, AssumedLayout
from smemcheck.analysis.interpreter.run import Run, State, untracked
from smemcheck.ir.program import TileOperation
from smemcheck.ir.views import view_of


def make_view(run: Run, operation: TileOperation, state: State) -> None:
    source, result, context = operation.operands[0], operation.results[0], run.context(operation, state.path)
    parent = run.read(source, state)
    if operation.builtin.adjoint_barrier != "never":
        run.adjoint_barrier(context)
    mapping = view_of(operation, parent.strides) if isinstance(parent, Shared) else None
    if not isinstance(parent, Shared) or mapping is None:
        run.write(result, untracked(result), state)
        return
    coordinates = [run.number(index, state) for index, _ in mapping.offset]
    start, doubt, bounds, layout = parent.address_of(coordinates), parent.doubt, None, None
    if mapping.extents:
        axes = axes_of(parent, coordinates, mapping.extents)
        bounds = Bounds("view", source.name, len(parent.shape), axes, state.path, parent.made_at)
        doubt = bounds.doubt or doubt
    view = Shared(parent.buffer, start, *mapping.layout, doubt, operation.span, is_view=True)
    if mapping.misreading and parent.buffer is not None:
        layout = AssumedLayout(mapping.misreading.cause, operation.parameters[0], parent, mapping.misreading.assumed)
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
        (low, high), start = tile.layout.extent, tile.start
        is_inside = (start.high + low >= 0) & (start.low + high <= tile.buffer.size)
        if lanes.everywhere(is_inside, path.may if path else None):
            if path and start.is_exact and lanes.is_vector(start.offset):  # absent threads may point anywhere
                offset = lanes.choose(path.may, start.offset, start.offset[path.may][0])
                return tile._replace(start=exact(offset, start.sources, start.origin))
            return tile
    return tile._replace(buffer=None, doubt=tile.doubt or OUT_OF_BOUNDS)
