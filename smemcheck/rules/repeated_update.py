"""This module defines the `repeated-update` rule."""

from collections.abc import Iterator

from smemcheck.model import remedies, variables
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.source import Label
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.wording import has_scatters, named, on_threads

EXPLANATION = """Every thread carries out the same update of one element, so it happens block_dim times.

`tile[i] += x` is an atomic addition in each thread that reaches it. On the CPU, where a block is one thread, it
happens once, so tests pass. The same goes for a block's sum that each thread adds to a global array.

Let one thread make it, through the mask of `wp.tile_scatter_add`. If you do mean to count the threads, suppress
this."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=8, storage="shared")
    row[0] += 0.25
    wp.tile_store(dst, row)


def launch(src, dst):
    wp.launch_tiled(kernel, dim=[1], inputs=[src, dst], block_dim=128)
""",
    old="row[0] += 0.25",
    new="wp.tile_scatter_add(row, 0, 0.25, lane == 0)",
)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        for update in usage.threads.repeated_updates:
            site, element = update.site, f"one element of {named(update.subject)}"
            known = variables.around(kernel.forward.variables, site.span)
            index = known.thread_indices[0] if known and known.thread_indices else ""
            mask = f", such as `{index} == 0`" if index else ""
            by_one_thread = [remedies.OneThreadAdds(site.span, index)] if has_scatters(kernel) else []
            ways: list[remedies.Remedy] = [*by_one_thread, remedies.SingleUpdate(site.span)]
            advice = f"let one thread make it, through the mask of `wp.tile_scatter_add`{mask}"
            if update.is_global:
                ways = [remedies.AuthorsChoice("whether the block's result is meant to count once")]
                advice = f"let one thread make it, behind a test{mask}; or add the tile with `wp.tile_atomic_add`"
            yield on_threads(
                kernel,
                RULE.name,
                f"every thread of {kernel.subject(direction)} makes the same update of {element}",
                direction=direction,
                basis=update.basis,
                site=site,
                labels=[Label(site.span, f"this happens {update.times} times")],
                help=advice,
                remedies=ways,
                at_most=RULE.severity,
            )


RULE = Rule("repeated-update", "warning", EXPLANATION, EXAMPLE, check)
