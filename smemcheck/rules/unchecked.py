"""This module defines the `unchecked` rule."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.report import REFUSED
from smemcheck.model.source import Label
from smemcheck.rule_support.rule import Evidence, Example, Rule

EXPLANATION = """The analysis could not finish.

Nothing is known about the code in question, so the run does not pass.

The message names the cause: fix it, exclude the file, or suppress the finding on a kernel you have checked yourself."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def stage(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_load(src, shape=SIZE, storage="shared"))
""",
    old="SIZE",
    new="256",
)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel in evidence.kernels:
        for gap in kernel.gaps:
            labels = [Label(gap.span, "")] if gap.span else []
            message = f"{kernel.title} was not {'executed' if gap.stopped_launch else 'checked'}: {gap.message}"
            advice = gap.help
            if gap.is_refusal:
                message = f"{gap.message}\n{REFUSED} {kernel.title}"
                advice = advice or "correct the kernel: its first launch fails with the same error"
            yield on_kernel(kernel, RULE.name, message, labels=labels, help=advice, severity=RULE.severity)
    for gap in evidence.gaps:
        labels = [Label(gap.span, "")] if gap.span and gap.span.text else []
        yield Diagnostic(
            rule=RULE.name,
            severity=RULE.severity,
            message=gap.message,
            home=gap.span,
            labels=tuple(labels),
            help=gap.help,
        )


RULE = Rule("unchecked", "unchecked", EXPLANATION, EXAMPLE, check)
