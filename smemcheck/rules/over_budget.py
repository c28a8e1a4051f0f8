"""This module defines the `over-budget` rule."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.shrinking import ways_to_shrink

EXPLANATION = """A kernel passes its configured budget, or has grown against the baseline.

More shared memory a block means fewer blocks an SM, and fewer GPUs that the kernel fits. Both compare dynamic bytes,
the larger of requested and needed, which do not depend on the GPU or on a compile.

Shed the bytes, or accept them: raise the budget, or run `smemcheck check --update-baseline`."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def stage(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_load(src, shape=2048, storage="shared"))
""",
    old="2048",
    new="1024",
    configuration="[tool.smemcheck]\nbudget = 4096",
)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        if kernel.probed:
            continue
        budget, recorded = evidence.allowance(kernel)
        used = f"the {direction} pass of {kernel.title} takes {usage.dynamic:,} B of dynamic shared memory"
        if budget is not None and usage.dynamic > budget:
            message = f"{used}, and its budget is {budget:,} B"
            excess, forward_excess = usage.dynamic - budget, kernel.forward.dynamic - budget
            advice = f"shed {excess:,} B, or raise the budget in [tool.smemcheck]"
            ways = ways_to_shrink(kernel, direction, excess=excess, forward_excess=forward_excess)
            yield on_kernel(kernel, RULE.name, message, direction=direction, help=advice, remedies=ways)
        if direction in recorded and usage.dynamic > recorded[direction]:
            message = f"{used}, up from {recorded[direction]:,} B in the baseline"
            advice = "if that is meant, run `smemcheck check --update-baseline`"
            ways = ways_to_shrink(kernel, direction, excess=usage.dynamic - recorded[direction])
            yield on_kernel(kernel, RULE.name, message, direction=direction, help=advice, remedies=ways)


RULE = Rule("over-budget", "error", EXPLANATION, EXAMPLE, check)
