"""This module defines the `unused-setting` rule."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.rule_support.rule import Evidence, Example, Rule

EXPLANATION = """A setting had no effect on the check.

A budget whose kernel was renamed, a script that launches nothing, or the configuration of a project inside the checked
one leaves kernels without the check that the setting asks for.

Correct it or remove it."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def staging(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_load(src, shape=256, storage="shared"))
""",
    old="staging",
    new="stage",
    command="smemcheck check",
    configuration="[tool.smemcheck]\nbudgets = { stage = 4096 }",
)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for each in evidence.unused_settings:
        yield Diagnostic(rule=RULE.name, severity=RULE.severity, message=each.message, home=each.span, help=each.help)


RULE = Rule("unused-setting", "warning", EXPLANATION, EXAMPLE, check)
