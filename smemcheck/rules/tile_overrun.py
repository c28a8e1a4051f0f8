"""This module defines the `tile-overrun` rule."""

from collections.abc import Iterator

from smemcheck.model import remedies
from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.layouts import Overrun
from smemcheck.model.source import Label
from smemcheck.model.threads import OutOfBounds
from smemcheck.rule_support.copying import dense_copies
from smemcheck.rule_support.executed_bounds import check_executed_bounds
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.wording import named, on_threads, shape_text, witness_text

EXPLANATION = """An index, a view or a window is out of bounds for its tile, or a tile's strides overrun its allocation.

Nothing checks an index that is worked out at run time. Past the end of a row it lands in the next row, and past the end
of the tile in the next tile, or outside shared memory. Warp also allocates a tile by its shape and addresses it by its
strides, so a copy of a narrow view overwrites its neighbours, although the request is right.

Keep the index in range on every axis, for every thread and iteration. Copy a view into a dense tile of its own."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def strip(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    grid = wp.tile_load(src, shape=(32, 32), storage="shared")
    narrow = wp.tile_view(grid, offset=(0, 0), shape=(32, 2))
    same = narrow
    wp.tile_store(dst, same)
""",
    old="same = narrow\n    wp.tile_store(dst, same)",
    new="wp.tile_store(dst, narrow)",
)

_WHAT_HAPPENS = {
    "inherited-strides": "this new tile takes {allocated:,} B but keeps the strides {strides}",
    "parameter-layout": "this view has the strides {strides} of the parameter's type, which the argument lacks",
    "dense-operand": "this reads its operand as a {shape} tile with strides {strides}, which it is not",
    "rebound-strides": "a view that a loop reassigns keeps its first strides, {strides}",
    "stack-in-adjoint": "the backward pass clears a gradient of this stack on each iteration, and allocates none",
    "no-gradient": "`wp.grad` writes the gradient of a shared tile, and a forward pass allocates none",
}
_ADVICE = {
    "parameter-layout": "pass a dense copy of a view; a generic helper keeps the shape and strides of its first call",
    "rebound-strides": "make the view anew on each iteration, under a name of its own",
    "stack-in-adjoint": "make the stack before the loop, and call `wp.tile_stack_clear` inside it",
    "no-gradient": "take the gradient of a function of scalars, or of a tile that stays in registers",
}
_QUESTIONS = {
    "dense-operand": "which elements the operation is meant to read and write",
    "parameter-layout": "which shape and strides the helper is meant for",
    "rebound-strides": "which view each iteration is meant to see",
    "no-gradient": "which values the gradient is taken by",
}


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    yield from check_executed_bounds(evidence, RULE.name, of_tiles=True)
    for kernel, direction, usage in evidence.passes():
        overrunning = {overrun.span for overrun in usage.overruns}
        for overrun in usage.overruns:
            if overrun.high > overrun.allocated or overrun.low < 0:
                yield _layout_diagnostic(kernel, direction, overrun)
        for window in usage.threads.out_of_bounds:
            if window.kind not in ("array", "variable") and window.site.span not in overrunning:
                yield _window_diagnostic(kernel, direction, window)


def _layout_diagnostic(kernel: Kernel, direction: Direction, overrun: Overrun) -> Diagnostic:
    past, shape = overrun.high - overrun.allocated, shape_text(overrun.shape)
    where = f"{past:,} B past the end" if past > 0 else f"{-overrun.low:,} B before the start"
    text = _WHAT_HAPPENS[overrun.cause].format(allocated=overrun.allocated, strides=overrun.strides, shape=shape)
    advice = _ADVICE.get(overrun.cause, "use a dense copy in place of the view")
    if overrun.operation == "copy":
        advice = f"use the view under its first name, or {advice}"
    return on_kernel(
        kernel,
        RULE.name,
        f"a {shape} tile in {kernel.title} reaches {where} of its {overrun.allocated:,} B",
        direction=direction,
        labels=[Label(overrun.span, text), *overrun.trail],
        help=advice,
        remedies=_layout_remedies(overrun),
    )


def _layout_remedies(overrun: Overrun) -> Iterator[remedies.Remedy]:
    if overrun.cause == "stack-in-adjoint":
        yield remedies.ReuseStack(overrun.span)
    yield from dense_copies(
        remedies.DenseCopy(each.span, each.parameter, each.position, each.is_written)
        for each in overrun.operands
        if each.span is not None
    )
    if overrun.cause in _QUESTIONS:
        yield remedies.AuthorsChoice(_QUESTIONS[overrun.cause])


def _window_diagnostic(kernel: Kernel, direction: Direction, window: OutOfBounds) -> Diagnostic:
    length, last = window.length or 0, window.start + window.extent - 1
    axis = f" on axis {window.axis}" if window.rank > 1 else ""
    tile = named(window.subject, "the tile")
    ways: list[remedies.Remedy] = []
    if window.kind == "index":
        what, text = "an index", f"this is {window.start:,}{axis}"
        advice = f"keep the index into {tile} from 0 to {length - 1:,}{axis}"
        if window.start < 0 and window.site.operation != "assign":
            advice += "; only a subscript wraps a negative one, and only once"
        if -length <= window.start < 0 and window.site.operation == "tile_extract":
            ways.append(remedies.WrapIndex(window.site.span, window.axis))
        question = f"whether to skip, clamp or wrap that index, or to enlarge {tile}"
    else:
        what, text = f"a {window.kind}", f"this covers {window.start:,} to {last:,}{axis}"
        advice = f"keep the offset from 0 to {length - window.extent:,}{axis}, or make {tile} larger"
        if window.extent == length:
            advice = f"use an offset of 0{axis}, or make {tile} larger"
        elif window.extent > length or not length:
            advice = f"make {tile} larger"
        question = f"whether the offset is wrong, the {window.kind}'s shape, or that of {tile}"
    labels = [Label(window.site.span, text + witness_text(window.witness))]
    if window.made_at is not None and window.made_at != window.site.span:
        labels.append(Label(window.made_at, f"it has {length:,} elements{axis}"))
    return on_threads(
        kernel,
        RULE.name,
        f"{what} in {kernel.subject(direction)} is out of bounds for {named(window.subject, 'its tile')}",
        direction=direction,
        basis=window.basis,
        site=window.site,
        labels=labels,
        help=advice,
        remedies=[*ways, remedies.AuthorsChoice(question)],
    )


RULE = Rule("tile-overrun", "error", EXPLANATION, EXAMPLE, check)
