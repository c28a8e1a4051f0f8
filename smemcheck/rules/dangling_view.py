"""This module defines the `dangling-view` rule."""

from collections.abc import Iterator
from typing import NamedTuple

from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.kernel import Kernel
from smemcheck.model.layouts import DanglingView
from smemcheck.model.remedies import Remedy, ReturnCopy, UpdateInPlace
from smemcheck.model.source import Label
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.shrinking import without_backward

EXPLANATION = """A view outlives the function frame that owns its storage.

A helper's shared tiles are freed when it returns. A view of one still points there, and the next helper that
allocates overwrites what the view shows, with no error.

Return a tile that owns its data; Warp copies it into the caller's frame."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.func
def first_half(src: wp.array(dtype=float)):
    whole = wp.tile_load(src, shape=64, storage="shared")
    return wp.tile_view(whole, offset=(0,), shape=(32,))


@wp.kernel(enable_backward=False)
def halve(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, first_half(src))
""",
    old="return wp.tile_view(whole, offset=(0,), shape=(32,))",
    new=(
        'half = wp.tile_zeros(shape=32, dtype=float, storage="shared")\n'
        "    wp.tile_assign(half, wp.tile_view(whole, offset=(0,), shape=(32,)), offset=(0,))\n    return half"
    ),
)


class Case(NamedTuple):
    problem: str
    label: str
    advice: str
    remedies: list[Remedy]


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        for view in usage.dangling:
            case = _case(kernel, view)
            yield on_kernel(
                kernel,
                RULE.name,
                f"{kernel.title} {case.problem}",
                direction=direction,
                labels=[Label(view.span, case.label), *view.trail],
                help=case.advice,
                remedies=case.remedies,
            )


def _case(kernel: Kernel, view: DanglingView) -> Case:
    if view.cause == "unbound-in-adjoint":
        return Case(
            problem="uses a view after the loop that binds it, and in the backward pass it points nowhere there",
            label="used here",
            advice="make the view again after the loop, or set `enable_backward=False`",
            remedies=without_backward(kernel),
        )
    if view.cause == "nulled-in-adjoint":
        return Case(
            problem="reassigns a shared tile in a run-time loop, and its backward pass then follows a null pointer",
            label="this loop carries a shared tile from iteration to iteration",
            advice="update a tile with `wp.tile_assign`, make a new view each time, or set `enable_backward=False`",
            remedies=[UpdateInPlace(view.trail[0].span), *without_backward(kernel)],
        )
    problem = f"gets a view of shared memory that `{view.function}` has already freed"
    if view.cause == "rebound":
        return Case(
            problem=problem,
            label="assigning to a parameter in this loop points the caller's view at a tile of the helper",
            advice="use another name in the loop, or write into the caller's tile with `wp.tile_assign`",
            remedies=[UpdateInPlace(view.span, is_parameter=True)],
        )
    return Case(
        problem=problem,
        label="returns a view of a tile of its own",
        advice=f"have `{view.function}` return a copy in a shared tile of its own",
        remedies=[ReturnCopy(view.span)],
    )


RULE = Rule("dangling-view", "error", EXPLANATION, EXAMPLE, check)
