"""This module defines the `uninitialized-read` rule."""

from collections.abc import Iterator

from smemcheck.model import remedies
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.execution import UndefinedRead
from smemcheck.model.source import Label
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.witnesses import element_text, made_here, memory_text, on_execution, thread_text
from smemcheck.rule_support.wording import named, on_threads

EXPLANATION = """Shared bytes are read that nothing has written.

A shared `wp.tile_empty` or a `__shared__` array holds whatever the last kernel or helper left there. That is often
zeros in a test, and anything in a real program.

Make it with `wp.tile_zeros`, or write all of it on every path before it is read."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    total = wp.tile_empty(shape=128, dtype=float, storage="shared")
    total += wp.tile_load(src, shape=128)
    wp.tile_store(dst, total)


def launch(src, dst):
    wp.launch_tiled(kernel, dim=[1], inputs=[src, dst], block_dim=128)
""",
    old="tile_empty",
    new="tile_zeros",
)


def _check_executions(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, read in evidence.executed(UndefinedRead):
        text = f"{thread_text(read.event)} reads {element_text(read.memory)}, and other values there change the results"
        result = [Label(read.result.span, "what this stores depends on it"), *read.result.calls] if read.result else []
        yield on_execution(
            kernel,
            RULE.name,
            f"{kernel.subject(direction)} reads a part of {memory_text(read.memory)} that nothing has written",
            direction=direction,
            events=[(read.event, text)],
            labels=[*made_here(read.memory), *result],
            help="write it first, with every thread of the block present, or read only what was written",
        )


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    yield from _check_executions(evidence)
    for kernel, direction, usage in evidence.passes():
        for read in usage.threads.unwritten_reads:
            elements = "an element" if read.unwritten == 1 else f"{read.unwritten:,} elements"
            verb = "has written" if read.written_under is None else "writes for some data"
            labels = [
                Label(read.site.span, f"this reads element {list(read.element)}"),
                Label(read.made_at, "it starts with whatever was there"),
            ]
            if read.written_under is not None:
                labels.append(Label(read.written_under, "it is written only where this holds"))
            advice = f"make {named(read.subject, 'it')} with `wp.tile_zeros`, or write all of it first"
            if read.is_variable:
                advice = "write it first, with every thread of the block present, or read only what was written"
            yield on_threads(
                kernel,
                RULE.name,
                f"{kernel.subject(direction)} reads {elements} of {named(read.subject)} that nothing {verb}",
                direction=direction,
                basis=read.basis,
                site=read.site,
                labels=labels,
                help=advice,
                remedies=[] if read.is_variable else [remedies.ZeroFill(read.made_at)],
            )


RULE = Rule("uninitialized-read", "error", EXPLANATION, EXAMPLE, check)
