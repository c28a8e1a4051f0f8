"""This module holds what `explain` says of a pass: why each buffer is there, and what could be saved."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from smemcheck.model.frames import Buffer, Frame
from smemcheck.model.kernel import Kernel
from smemcheck.model.remedies import SavingKind
from smemcheck.model.source import Span

_IN_PLACE = ("tile_cholesky", "tile_cholesky_solve", "tile_lower_solve", "tile_upper_solve")
_OTHER_KINDS = {
    "gradient": "the gradient of the tile above",
    "stack": "a tile stack, with its count",
    "workspace": "the FFT's workspace",
    "native": "allocated by a native snippet",
}


class Rewrite(NamedTuple):
    kind: SavingKind
    span: Span
    saves: int  # at most, until it has been measured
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
