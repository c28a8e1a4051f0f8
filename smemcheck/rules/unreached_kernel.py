"""This module defines the `unreached-kernel` rule."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.rule_support.rule import Evidence, Example, Rule

EXPLANATION = """A kernel whose threads cooperate is defined in the source, but was never instantiated.

Its sizes are not known until a factory is called or an overload is picked, so it was not checked.

Name its factory, or a script that launches it, in [tool.smemcheck]. The finding gives the lines."""

_FACTORY = """
import warp as wp


def make_stage(scene):
    size = scene.size

    @wp.kernel(enable_backward=False)
    def stage(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
        wp.tile_store(dst, wp.tile_load(src, shape=size, storage="shared"))

    return stage
"""
EXAMPLE = Example(
    faulty=_FACTORY,
    fixed=f"import types\n{_FACTORY}\n\nlargest = make_stage(types.SimpleNamespace(size=512))\n",
)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for definition in evidence.unreached:
        name = definition.qualified_name
        yield Diagnostic(
            rule=RULE.name,
            severity=RULE.severity,
            message=f"`{name}` was not checked, because nothing instantiated it",
            home=definition.span,
            kernel_name=definition.name,
            help=definition.advice,
        )


RULE = Rule("unreached-kernel", "warning", EXPLANATION, EXAMPLE, check)
