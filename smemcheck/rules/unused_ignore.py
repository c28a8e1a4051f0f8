"""This module defines the `unused-ignore` rule."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.support.errors import suggestion

EXPLANATION = """A suppression suppresses nothing.

It would hide the next real finding of that rule on this kernel.

Remove it."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)  # smemcheck: ignore[over-limit]
def stage(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_load(src, shape=256, storage="shared"))
""",
    old="  # smemcheck: ignore[over-limit]",
    new="",
)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for ignore in evidence.unused_ignores:
        advice = "remove it" if ignore.kernel else "remove it, or move it to the end of the faulty line"
        if ignore.rule not in evidence.rule_names:
            advice = f"there is no such rule.{suggestion(ignore.rule, list(evidence.rule_names))}"
        place = f" on `{ignore.kernel}`" if ignore.kernel else ""
        yield Diagnostic(
            rule=RULE.name,
            severity=RULE.severity,
            message=f"`ignore[{ignore.rule}]`{place} suppresses nothing",
            home=ignore.span,
            kernel_name=ignore.kernel,
            help=advice,
        )


RULE = Rule("unused-ignore", "warning", EXPLANATION, EXAMPLE, check)
