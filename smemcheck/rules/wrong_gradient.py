"""This module defines the `wrong-gradient` rule."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.source import Label
from smemcheck.model.threads import WrongGradient
from smemcheck.rule_support.gradients import gradients_text, on_gradient
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.wording import named

EXPLANATION = """The generated adjoint reads a value that is overwritten or not replayed, or counts one many times.

Warp keeps no values for the backward pass. It runs the kernel again, without its run-time loops and its stores to
arrays, and then replays each iteration just before its adjoint. So an adjoint gets the wrong operand where a run-time
loop computes it, or where something later changes it in place. The adjoint of `wp.tile_transpose` doubles its tile.
And each thread that stores to an element takes that element's whole gradient. The forward results are right.

Give the loop a constant count so that it is unrolled, keep each value in an array or a tile of its own, or write a
`wp.func_grad`. Let one thread make a store.

Only a launch that a tape records, or that is launched with `adjoint=True`, is checked, and only for the gradients of
arrays that have one."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel
def kernel(src: wp.array2d(dtype=float), dst: wp.array(dtype=float)):
    total = wp.tile_zeros(shape=64, dtype=float)
    for row in range(src.shape[0]):
        total += wp.tile_load(src[row], shape=64)
    wp.tile_store(dst, wp.tile_map(wp.tanh, total))


def launch(src, dst):
    with wp.Tape() as tape:
        wp.launch_tiled(kernel, dim=[1], inputs=[src, dst], block_dim=64)
    return tape
""",
    old="range(src.shape[0])",
    new="range(4)",
)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, _, usage in evidence.passes():
        # A view that points nowhere in the backward pass is stale too, and has its own finding.
        for fact in (each for each in usage.threads.wrong_gradients if not (each.is_race or usage.dangling)):
            verb = "gives" if fact.basis == "witness" or fact.assumed else "can give"
            message = f"{kernel.subject('backward')} {verb} a wrong gradient for {gradients_text(fact)}"
            yield on_gradient(kernel, RULE.name, message, fact, *_explained(fact))


def _explained(fact: WrongGradient) -> tuple[list[Label], str]:
    subject, written, used = named(fact.subject, "a value"), fact.site.span, fact.other.span
    needs = Label(used, f"the adjoint of this depends on {subject}")
    unroll = "give the loop a constant count, so that it is unrolled"
    if fact.cause == "repeated-store":
        label = Label(written, f"{fact.threads} threads store to one element, and each takes its gradient")
        return [label], "let one thread make the store; in a tile, through the mask of `wp.tile_scatter_masked`"
    if fact.cause == "transposed":
        label = Label(written, f"Warp's adjoint of this doubles {subject}")
        return [label, needs], f"transpose {subject} before anything else uses it, and outside any loop"
    if fact.cause == "break":
        label = Label(written, "the backward pass starts at the end of the range, and takes this too")
        return [label, Label(used, "so the adjoint of this runs for other iterations")], "put the test in the range"
    if fact.cause == "not-replayed":
        labels = [needs, Label(written, f"the backward pass has not run this by then, so {subject} is stale")]
        labels += [Label(fact.loop, "it does not replay a run-time loop")] if fact.loop else []
        return labels, f"{unroll}; or store {subject} to an array, and use it in another kernel"
    if fact.cause == "reordered":
        label = Label(
            written, f"this hands {subject} to the next iteration, and the backward pass takes them last to first"
        )
        return [label, needs], f"{unroll}; or work out {subject} from the counter, or load it from an array"
    label = Label(written, f"this overwrites {subject} before the adjoint reads it")
    return [label, needs], f"write the new value somewhere else than {subject}"


RULE = Rule("wrong-gradient", "error", EXPLANATION, EXAMPLE, check)
