"""Warp's part of `out-of-bounds`: a tile's load or store that leaves its array."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.remedies import AllOf, AuthorsChoice, DropArgument, Remedy
from smemcheck.model.source import Label
from smemcheck.model.threads import Window
from smemcheck.rule_support.rule import Evidence
from smemcheck.rule_support.wording import named, on_threads, operation_text, witness_text


def check_array_windows(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        for window in usage.threads.windows:
            if window.kind == "array":
                yield _tile_window(kernel, direction, window)


def _tile_window(kernel: Kernel, direction: Direction, window: Window) -> Diagnostic:
    text = f"this covers {window.start:,} to {window.start + window.extent - 1:,}"
    if window.rank > 1:
        text += f" on axis {window.axis}"
    array = named(window.subject, "the array")
    advice = f"Warp checks only the upper bound: keep the offset at 0 or above, and make a halo part of {array}"
    ways: list[Remedy] = [AuthorsChoice(f"what lies before the start of {array}: zeros, a copy of the edge, or a halo")]
    if window.start >= 0:
        text += f", of {window.length:,}"
        advice = f"pad {array}, or drop `bounds_check=False` and `aligned=True`, which turn the check off"
        drops = tuple(
            DropArgument(window.site.span, name, is_out_of_bounds=True) for name in ("bounds_check", "aligned")
        )
        ways = [AllOf(drops), *drops]
    return on_threads(
        kernel,
        "out-of-bounds",
        f"{operation_text(window.site)} in {kernel.subject(direction)} leaves {named(window.subject, 'its array')}",
        direction=direction,
        basis=window.basis,
        site=window.site,
        labels=[Label(window.site.span, text + witness_text(window.witness))],
        help=advice,
        remedies=ways,
    )
