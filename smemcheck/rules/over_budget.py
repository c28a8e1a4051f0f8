"""over-budget"""

from collections.abc import Iterator, Mapping

from smemcheck.core.findings import Finding, finding_on, titled
from smemcheck.core.model import Direction, Kernel
from smemcheck.rules.rule import Rule

EXPLANATION = """A kernel passes its configured budget, or has grown against the baseline.

More shared memory a block means fewer blocks an SM, and fewer GPUs that the kernel fits. Both compare dynamic bytes,
the larger of requested and needed, which do not depend on the GPU or on a compile.

Shed the bytes, or accept them: raise the budget, or run `smemcheck check --update-baseline`."""


def check_kernel(kernel: Kernel, budget: int | None, recorded: Mapping[Direction, int]) -> Iterator[Finding]:
    for direction, usage in kernel.passes():
        used = f"the {direction} pass of {titled(kernel)} takes {usage.dynamic:,} B of dynamic shared memory"
        if budget is not None and usage.dynamic > budget:
            message = f"{used}, and its budget is {budget:,} B"
            advice = f"shed {usage.dynamic - budget:,} B, or raise the budget in [tool.smemcheck]"
            yield finding_on(kernel, RULE.name, message, direction=direction, help=advice)
        if direction in recorded and usage.dynamic > recorded[direction]:
            message = f"{used}, up from {recorded[direction]:,} B in the baseline"
            advice = "if that is meant, run `smemcheck check --update-baseline`"
            yield finding_on(kernel, RULE.name, message, direction=direction, help=advice)


RULE = Rule("over-budget", EXPLANATION)
