"""Views: where they lie in their parent, and whether the strides that Warp gives them are the parent's."""

from typing import Literal

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.values import Shared
from smemcheck.analysis.interpreter import divergence
from smemcheck.analysis.interpreter.bounds import OUTSIDE, Axis, Subject, check_axes
from smemcheck.analysis.interpreter.run import Run, State, untracked
from smemcheck.ir.program import TileOperation
from smemcheck.ir.values import TileType, dense_strides, extent
from smemcheck.model.threads import StrideMismatch

Cause = Literal["bare-pointer", "annotation", "reshape", "rank"]


def make_view(run: Run, operation: TileOperation, state: State) -> None:
    source, result = operation.operands[0], operation.results[0]
    parent = run.read(source, state)
    if operation.builtin.adjoint_barrier != "never":
        divergence.meet(run, operation, state.path, in_forward=False, in_adjoint=True)
    if not isinstance(parent, Shared) or source.tile is None or result.tile is None:
        run.write(result, untracked(result), state)
        return
    start, doubt = parent.start, parent.doubt
    if operation.role == "view":
        coordinates = [run.number(each, state) for each in operation.indices]
        subject = Subject("view", source.name, len(parent.shape), parent.made_at)
        doubt = check_axes(run, operation, state.path, subject, _axes(operation, parent, coordinates)) or doubt
        start = moved(parent, coordinates)
    view = Shared(parent.buffer, start, result.tile.shape, result.tile.strides, doubt, operation.span, is_view=True)
    if not _keeps_strides(run, operation, parent, source.tile, result.tile):
        view = view._replace(buffer=None, doubt="its strides are wrong")
    view = confined(view, state)
    run.count_access(operation, view.doubt)
    run.write(result, view, state)


def moved(tile: Shared, coordinates: list[Number]) -> Number:
    start = tile.start
    for coordinate, stride in zip(coordinates, tile.strides, strict=False):
        start = numbers.add(start, numbers.scaled(coordinate, stride))
    return start


def confined(tile: Shared, state: State | None) -> Shared:
    """A tile that leaves its parent or its allocation is reported as that, and is followed no further."""
    if tile.buffer is not None and tile.doubt != OUTSIDE:
        low, high = extent(tile.shape, tile.strides)
        start = tile.start
        is_inside = (start.high + low >= 0) & (start.low + high <= tile.buffer.size)
        if lanes.everywhere(is_inside, state.path.may if state else None):
            if (
                state and start.is_exact and lanes.is_vector(start.offset)
            ):  # threads that are not here may point anywhere
                offset = lanes.choose(state.path.may, start.offset, start.offset[state.path.may][0])
                return tile._replace(start=exact(offset, start.sources, start.origin))
            return tile
    return tile._replace(buffer=None, doubt=tile.doubt or OUTSIDE)


def _axes(operation: TileOperation, parent: Shared, coordinates: list[Number]) -> list[Axis]:
    result = operation.results[0].tile
    assert result is not None
    # An index with no extent takes its axis away.
    extents = (1,) * (len(parent.shape) - len(result.shape)) + result.shape
    if operation.sliced_axes:
        extents = (1,) * len(parent.shape)
    return [
        Axis(axis, coordinate, extent, exact(length))
        for axis, (coordinate, extent, length) in enumerate(zip(coordinates, extents, parent.shape, strict=False))
    ]


def _keeps_strides(run: Run, operation: TileOperation, parent: Shared, declared: TileType, result: TileType) -> bool:
    """Warp works out a view's strides from its parent's type, which in a helper is the annotation."""
    if parent.buffer is None:
        return True
    if operation.role == "reshape" and not parent.is_dense:
        note_walk(run, operation, parent, "reshape", dense_strides(parent.shape), operand=operation.parameters[0])
        return False
    dropped = len(parent.shape) - len(result.shape)
    if operation.role == "broadcast" and any(length > 1 for length in parent.shape[: max(dropped, 0)]):
        note_walk(run, operation, parent, "rank", result.shape, operand=operation.parameters[0])
        return False
    used = [abs(stride) for length, stride in zip(result.shape, result.strides, strict=True) if length > 1]
    for length, real, assumed in zip(parent.shape, parent.strides, declared.strides, strict=False):
        is_used = abs(assumed) in used or (operation.sliced_axes and used and assumed == declared.strides[-1])
        if length > 1 and real != assumed and is_used and operation.role != "reshape":
            note_walk(run, operation, parent, "annotation", declared.strides, operand=operation.parameters[0])
            return False
    return True


def check_bare_operands(run: Run, operation: TileOperation, state: State) -> bool:
    """MathDx and the sort get a pointer, and take the layout from the operand's type or for dense."""
    is_right = True
    for name in filter(operation.arguments.__contains__, operation.builtin.bare):
        value = operation.arguments[name]
        tile = run.read(value, state)
        if not isinstance(tile, Shared) or tile.buffer is None or value.tile is None:
            continue
        cause: Cause = "annotation"
        assumed = value.tile.strides
        if operation.mathdx != "strided":
            cause = "bare-pointer"
            assumed = dense_strides(tile.shape, column_major=bool(operation.mathdx) and value.tile.column_major)
        if not tile.has_strides(assumed):
            note_walk(run, operation, tile, cause, assumed, operand=name, is_written=name in operation.builtin.written)
            is_right = False
    return is_right


def note_walk(
    run: Run,
    operation: TileOperation,
    tile: Shared,
    cause: Cause,
    assumed: tuple[int, ...],
    *,
    operand: str,
    is_written: bool = False,
) -> None:
    site = run.site(operation)
    walk = StrideMismatch(
        site=site,
        basis="witness",
        cause=cause,
        subject=operation.arguments[operand].name,
        shape=tile.shape,
        strides=tile.strides,
        assumed=assumed,
        operand=operand,
        position=operation.parameters.index(operand),
        is_written=is_written,
        made_at=tile.made_at,
        passed_at=tile.passed_at,
    )
    run.note(("walk", site.span, operand), walk)
