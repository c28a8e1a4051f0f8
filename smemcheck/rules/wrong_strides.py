"""This module defines the `wrong-strides` rule."""

from collections.abc import Iterator

from smemcheck.model import remedies
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.source import Label
from smemcheck.model.threads import StrideMismatch
from smemcheck.rule_support.copying import dense_copies
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.wording import named, on_threads, operation_text, shape_text

EXPLANATION = """An operation walks a tile with other strides or another rank than it has, inside its allocation.

MathDx's Cholesky and solves, and `wp.tile_sort`, get a bare pointer. In a helper, matrix products and views are built
for the strides of the parameter's annotation. `wp.tile_reshape` reads memory in its own order, and `wp.tile_broadcast`
to a lower rank drops the leading axes. Each then gives wrong numbers with no error. Where such a walk leaves the
allocation, it is a `tile-overrun`.

Give the operation a dense copy of the view, and copy it back if the operation works in place."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    matrix = wp.tile_load(src, shape=(16, 16), storage="shared")
    block = wp.tile_view(matrix, offset=(0, 0), shape=(8, 8))
    wp.tile_cholesky_inplace(block)
    wp.tile_store(dst, block)


def launch(src, dst):
    wp.launch_tiled(kernel, dim=[1], inputs=[src, dst], block_dim=128)
""",
    old="wp.tile_view(matrix, offset=(0, 0), shape=(8, 8))",
    new='wp.tile_load(src, shape=(8, 8), storage="shared")',
)

_WHAT_HAPPENS = {
    "bare-pointer": "{operation} gets only a pointer, and walks it with the strides {assumed}",
    "annotation": "{operation} is built for the strides {assumed} of the parameter's type",
    "reshape": "{operation} takes the elements in the order of memory, as if the strides were {assumed}",
    "vector-store": "up to Warp 1.12, {operation} moves 16 bytes at a time, as if the strides were {assumed}",
    "rank": "{operation} to the shape {assumed} keeps only the first index of the leading axes",
}


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        overrunning = {overrun.span for _, each in kernel.passes() for overrun in each.overruns}
        by_site: dict[object, list[StrideMismatch]] = {}
        for mismatch in usage.threads.stride_mismatches:
            if mismatch.site.span not in overrunning:
                by_site.setdefault(mismatch.site.span, []).append(mismatch)
        for mismatches in by_site.values():
            yield _diagnostic(kernel, direction, mismatches)


def _diagnostic(kernel: Kernel, direction: Direction, mismatches: list[StrideMismatch]) -> Diagnostic:
    """`mismatches` are of the operands of one operation."""
    mismatch = mismatches[0]
    text = _WHAT_HAPPENS[mismatch.cause].format(operation=operation_text(mismatch.site), assumed=mismatch.assumed)
    labels = [Label(mismatch.site.span, text)]
    if mismatch.made_at is not None:
        labels.append(
            Label(mismatch.made_at, f"this has the shape {mismatch.shape} and the strides {mismatch.strides}")
        )
    tile = named(mismatch.subject, f"a {shape_text(mismatch.shape)} tile")
    problem, advice = "other strides", f"pass a dense copy of {named(mismatch.subject, 'the view')}"
    if mismatch.cause == "annotation" and mismatch.passed_at is not None:
        advice = f"pass a dense copy of the view on line {mismatch.passed_at[0].line}"
    elif mismatch.is_written:
        advice += ", and copy the result back"
    ways = dense_copies(map(_copy, mismatches))
    if mismatch.cause == "rank":
        problem, advice = "a lower rank", f"reduce the leading axes of {tile} with `wp.tile_sum`, or index them"
        ways = [remedies.AuthorsChoice(f"whether one part of {tile} is meant, or a reduction over all")]
    return on_threads(
        kernel,
        RULE.name,
        f"{kernel.subject(direction)} walks {tile} with {problem} than it has",
        direction=direction,
        basis=mismatch.basis,
        site=mismatch.site,
        labels=labels,
        help=advice,
        remedies=ways,
    )


def _copy(mismatch: StrideMismatch) -> remedies.DenseCopy:
    if mismatch.cause == "annotation" and mismatch.passed_at is not None:
        # The helper may write its parameter, here or elsewhere.
        return remedies.DenseCopy(
            mismatch.passed_at[0], position=mismatch.passed_at[1], copy_back=0 not in mismatch.strides
        )
    return remedies.DenseCopy(mismatch.site.span, mismatch.operand, mismatch.position, copy_back=mismatch.is_written)


RULE = Rule("wrong-strides", "error", EXPLANATION, EXAMPLE, check)
