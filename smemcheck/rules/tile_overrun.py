"""tile-overrun"""

from collections.abc import Iterator, Sequence

from smemcheck.core.findings import Finding, finding_on, titled
from smemcheck.core.model import Kernel, Overrun
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label
from smemcheck.rules.rewrites import dense_copy
from smemcheck.rules.rule import Rule

EXPLANATION = """A tile's strides address bytes outside the allocation behind it.

Warp allocates a tile by its shape and addresses it by its strides. Where the two disagree, as in a copy of a view,
the tile overwrites its neighbours or leaves shared memory, although the request is right.

Copy the view into a dense tile of its own first."""

_WHAT_HAPPENS = {
    "inherited-strides": "this new tile takes {allocated:,} B but keeps the strides {strides}",
    "parameter-layout": "this view has the strides {strides} of the parameter's type, which the argument lacks",
    "dense-operand": "this reads its operand as a {shape} tile with strides {strides}, which it is not",
    "window": "this {shape} window with strides {strides} does not lie inside the tile",
    "stack-in-adjoint": "the backward pass clears a gradient of this stack on each turn, and allocates none",
    "index": "this element does not lie inside the tile",
    "no-gradient": "`wp.grad` writes the gradient of a shared tile, and a forward pass allocates none",
}


def check(kernels: Sequence[Kernel], settings: Settings) -> Iterator[Finding]:
    for kernel in kernels:
        for direction, usage in kernel.passes():
            for overrun in usage.overruns:
                past = overrun.high - overrun.allocated
                where = f"{past:,} B past the end" if past > 0 else f"{-overrun.low:,} B before the start"
                size = "x".join(map(str, overrun.shape))
                message = f"a {size} tile in {titled(kernel)} reaches {where} of its {overrun.allocated:,} B"
                text = _WHAT_HAPPENS[overrun.cause].format(
                    allocated=overrun.allocated, strides=overrun.strides, shape=size
                )
                related = [Label(overrun.span, text), *overrun.trail]
                yield finding_on(kernel, RULE.name, message, direction=direction, related=related, help=_fix(overrun))


def _fix(overrun: Overrun) -> str:
    if overrun.cause == "window":
        return "make the offset plus the shape fit inside the tile, or make the tile larger"
    if overrun.cause == "stack-in-adjoint":
        return "make the stack before the loop, and call `wp.tile_stack_clear` inside it"
    if overrun.cause == "index":
        return "use an index from 0 to one less than the tile's length"
    if overrun.cause == "no-gradient":
        return "take the gradient of a function of scalars, or of a tile that stays in registers"
    if overrun.cause == "parameter-layout":
        generic = "a generic helper keeps the shape and strides of its first call, so give other shapes their own"
        return f"{generic}. For a view, pass a dense copy:\n{_copy(overrun)}"
    renamed = "use the view under its first name, or " if overrun.operation == "copy" else ""
    return f"{renamed}use a dense copy in place of the view:\n{_copy(overrun)}"


def _copy(overrun: Overrun) -> str:
    return dense_copy("dense", overrun.source_shape, overrun.dtype, "<the view>")


RULE = Rule("tile-overrun", EXPLANATION, check)
