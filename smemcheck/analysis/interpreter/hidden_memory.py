"""This module gives addresses to the shared memory that builtins use, and that the source does not name."""

from smemcheck.analysis.domain.numbers import exact
from smemcheck.analysis.domain.values import Buffer, Contents, Shared, Stack
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.builtin import BVH_FLAG, MESH_FLAG, SCRATCH, STACK_COUNT, WORKSPACE
from smemcheck.ir.program import TileOperation
from smemcheck.model.gpus import WARP_SIZE

_STATIC_SPACING = 1 << 20  # static variables get made-up addresses below the allocator's stack


def tile_of(run: Run, operation: TileOperation, state: State, name: str) -> Shared | None:
    """Return None where no access to it can do harm."""
    buffer = _buffer(run, operation, state, name)
    return Shared(buffer, exact(0), (buffer.size,), (1,)) if buffer else None


def _buffer(run: Run, operation: TileOperation, state: State, name: str) -> Buffer | None:
    if name in (BVH_FLAG, MESH_FLAG):
        return _static(run, operation, name, 1, 4, "the static state of its tiled queries")
    if name == WORKSPACE:
        tile = operation.tiles[0]
        return Buffer(run.frame.top, tile.shape[-1], tile.itemsize, "", operation.span, Contents())
    if name == SCRATCH:
        if len(run.threads) <= WARP_SIZE:  # the warp's shuffles keep its threads in step
            return None
        tile, outputs = operation.tiles[0], operation.tiles[-1]
        # C++ has one copy for each instantiation, and each `tile_reduce` has a function of its own.
        key = (tile.dtype, tile.shape, tile.strides, tile.owner, operation.axis % len(tile.shape))
        size, subject = outputs.dense_bytes // outputs.itemsize, "the static scratch of a reduction"
        return _static(run, operation, operation if "op" in operation.arguments else key, size, tile.itemsize, subject)
    stack = run.read(operation.results[0] if operation.role == "stack" else operation.arguments["s"], state)
    if not isinstance(stack, Stack):
        return None
    if name == STACK_COUNT:
        # Only a new stack writes the count with no barrier before. It writes 0, which a drained one has already.
        return stack.count if operation.role == "stack" or not stack.may_be_drained else None
    return stack.items


def _static(run: Run, operation: TileOperation, key: object, size: int, itemsize: int, subject: str) -> Buffer:
    base = -_STATIC_SPACING * (len(run.scratch) + 1)
    fresh = Buffer(base, size, itemsize, subject, operation.span, Contents(), is_scratch=True)
    return run.scratch.setdefault(key, fresh)
