"""This module holds what `explain` says of a pass: why each buffer is there, and what could be saved."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from smemcheck.model import fit
from smemcheck.model.frames import Buffer, Frame
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.source import Span

_IN_PLACE = ("tile_cholesky", "tile_cholesky_solve", "tile_lower_solve", "tile_upper_solve")
_OTHER_KINDS = {
    "gradient": "the gradient of the tile above",
    "stack": "a tile stack, with its count",
    "workspace": "the FFT's workspace",
    "native": "allocated by a native snippet",
}


class Occupancy(NamedTuple):
    gpu: Gpu
    used: int
    blocks: int
    shed: int | None  # for one more block; None where shared memory is not what limits it


class Rewrite(NamedTuple):
    kind: str
    span: Span
    saves: int
    text: str


def reason(buffer: Buffer) -> str:
    operation = buffer.operation
    if buffer.kind != "tile":
        return _OTHER_KINDS[buffer.kind]
    if buffer.promotion is not None:
        span = buffer.promotion.span
        where = f"on line {span.line}" if span.file == buffer.span.file else f"at {span}"
        named = "indexing" if buffer.promotion.operation == "tile_extract" else f"wp.{buffer.promotion.operation}"
        return f"moved there by {named} {where}"
    if operation.endswith("()"):
        return f"the caller's copy of the shared tile that {operation} returns"
    if operation == "copy":
        return "a second name for a shared tile is a copy"
    if operation == "where":
        return "merges the tiles of two branches"
    is_result = operation in _IN_PLACE or operation in ("tile_matmul", "tile_diag_add", "tile_lu", "tile_ldlt")
    if is_result or not operation.startswith("tile_") or operation.startswith(("tile_atomic", "tile_map")):
        return f"the result of wp.{operation} is shared"
    return 'storage="shared"'


def occupancy(usage: Pass, gpu: Gpu) -> Occupancy:
    used = sum(fit.bytes_on(usage, gpu))
    blocks = gpu.blocks_per_sm(used)
    return Occupancy(gpu, used, blocks, used - gpu.room_for(blocks + 1) if blocks < gpu.max_blocks else None)


def rewrites(kernel: Kernel) -> list[Rewrite]:
    """Only frames that are on the stack at the peak count: shrinking another one changes nothing."""
    found = [each for frame in kernel.forward.peak_frames() for each in rewrites_in(frame, kernel.backward is not None)]
    return sorted(dict.fromkeys(found), key=lambda each: -each.saves)


def rewrites_in(frame: Frame, has_backward: bool) -> Iterator[Rewrite]:
    """Return one for each buffer, so a rewrite comes once for every iteration of an unrolled loop."""
    tiles = [buffer for buffer in frame.buffers if buffer.kind == "tile"]
    copies = Counter((buffer.span, buffer.operation, buffer.shape) for buffer in tiles if buffer.unrolled)
    for buffer in tiles:
        if buffer.operation in _IN_PLACE and buffer.replaces_input:
            text = f"use `wp.{buffer.operation}_inplace`, which overwrites its input"
            if has_backward:
                text += " (it has no gradient)"
            yield Rewrite("in-place", buffer.span, buffer.size, text)
        if buffer.operation == "tile_matmul" and buffer.accumulated:
            text = "accumulate with `wp.tile_matmul(a, b, total)` in place of adding the product"
            yield Rewrite("accumulate", buffer.span, buffer.size, text)
        if buffer.operation == "copy":
            yield Rewrite("alias", buffer.span, buffer.size, "use the tile under its first name")
        if (count := copies[buffer.span, buffer.operation, buffer.shape]) > 1:
            text = (
                f"the loop around it is unrolled, into {count} tiles; give the loop a run-time bound, "
                'or use `wp.set_module_options({"max_unroll": 0})`'
            )
            yield Rewrite("loop", buffer.span, (count - 1) * buffer.size, text)
    yield from _phases(frame, [buffer for buffer in tiles if not buffer.unrolled])


def _phases(frame: Frame, tiles: list[Buffer]) -> Iterator[Rewrite]:
    """Two helpers reuse the same bytes, so tiles that all die before others are born can share with them."""
    lives = [(buffer, buffer.live) for buffer in tiles if buffer.live]
    best = None
    for step in sorted({live[0] for _, live in lives}):
        before = [buffer for buffer, live in lives if live[1] < step]
        after = [buffer for buffer, live in lives if live[0] >= step]
        saves = min(sum(each.size for each in before), sum(each.size for each in after))
        lines = {each.span.line for each in before} & {each.span.line for each in after}
        if saves and not lines and (best is None or saves > best.saves):
            text = (
                f"{_names(before)} no longer in use from here on; move the code that uses them, and the code that uses "
                f"{_names(after).rpartition(' ')[0]}, into two `@wp.func` helpers that return no tile"
            )
            best = Rewrite("phase", after[0].span, saves, text)
    if best is not None:
        yield best


def _names(buffers: list[Buffer]) -> str:
    names = list(
        dict.fromkeys(f"`{each.name}`" if each.name else f"the tile of line {each.span.line}" for each in buffers)
    )
    return f"{', '.join(names)} {'is' if len(names) == 1 else 'are'}"
