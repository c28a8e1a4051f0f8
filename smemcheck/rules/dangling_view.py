"""dangling-view"""

from collections.abc import Iterator, Sequence

from smemcheck.core.findings import Finding, finding_on, titled
from smemcheck.core.model import DanglingView, Kernel
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label
from smemcheck.rules.rewrites import dense_copy
from smemcheck.rules.rule import Rule

EXPLANATION = """A view outlives the function frame that owns its storage.

A helper's shared tiles are freed when it returns. A view of one still points there, and the next helper that
allocates overwrites what the view shows, with no error.

Return a tile that owns its data; Warp copies it into the caller's frame."""


def check(kernels: Sequence[Kernel], settings: Settings) -> Iterator[Finding]:
    for kernel in kernels:
        for direction, usage in kernel.passes():
            for view in usage.dangling:
                problem, label, advice = _wording(view)
                related = [Label(view.span, label), *view.trail]
                message = f"{titled(kernel)} {problem}"
                yield finding_on(kernel, RULE.name, message, direction=direction, related=related, help=advice)


def _wording(view: DanglingView) -> tuple[str, str, str]:
    code = dense_copy("result", view.shape, view.dtype, "<the view>")
    if view.cause == "unbound-in-adjoint":
        problem = "uses a view after the loop that binds it, and in the backward pass it points nowhere there"
        return problem, "used here", "make the view again after the loop, or set `enable_backward=False`"
    if view.cause == "nulled-in-adjoint":
        problem = "reassigns a shared tile in a run-time loop, and its backward pass then goes through a null pointer"
        update = f"wp.tile_assign(<the tile>, <its new value>, offset={(0,) * len(view.shape)})"
        advice = (
            f"set `enable_backward=False`; or make a view anew on each turn, and update a tile in place:\n    {update}"
        )
        return problem, "this loop carries a shared tile from turn to turn", advice
    label = "returns a view of a tile of its own"
    if view.cause == "rebound":
        label = "assigning to a parameter in this loop points the caller's view at a tile of the helper"
    problem = f"gets a view of shared memory that `{view.function}` has already freed"
    return problem, label, f"have `{view.function}` return a copy:\n{code}\n    return result"


RULE = Rule("dangling-view", EXPLANATION, check)
