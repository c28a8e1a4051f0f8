"""This module defines the `bank-conflict` rule."""

from collections.abc import Iterator

from smemcheck.model import timing
from smemcheck.model.banks import BankCount, LineCount
from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.source import Label
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.wording import shape_text

EXPLANATION = """Bank conflicts take a large share of a kernel's time. Only `--banks` looks for them.

Shared memory has 32 banks of 4 B, and serves different words of one bank in turn. Lanes that go down a column of a tile
whose rows are a multiple of 128 B apart all meet in one bank, and take 32 wavefronts where one would do. The wavefronts
are counted on the compiled kernel. Their share of its time is an estimate.

Make the tile's rows longer by one element, or by 16 B, and use a view of the old shape. `--fix` tries both."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def transpose(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    i, j = wp.tid()
    part = wp.tile_load(src, shape=(64, 64), offset=(64 * i, 64 * j), storage="shared")
    wp.tile_store(dst, wp.tile_transpose(part), offset=(64 * j, 64 * i))
""",
    old='part = wp.tile_load(src, shape=(64, 64), offset=(64 * i, 64 * j), storage="shared")',
    new="""padded = wp.tile_load(src, shape=(64, 65), offset=(64 * i, 64 * j), storage="shared")
    part = wp.tile_view(padded, offset=(0, 0), shape=(64, 64))""",
    command="smemcheck check --banks example.py",
)
_LEAST_GAIN = 1.4
_MOST_LINES = 3


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        count, is_used = usage.banks, direction == "forward" or kernel.backward_use == "launched"
        if count and is_used and count.conflicts() and timing.gain_without_conflicts(count) >= _LEAST_GAIN:
            yield _diagnostic(kernel, direction, count)


def _diagnostic(kernel: Kernel, direction: Direction, count: BankCount) -> Diagnostic:
    lines = count.main_conflicts()[:_MOST_LINES]
    message = (
        f"{kernel.subject(direction)} takes {count.wavefronts:,} shared-memory wavefronts a block, "
        f"where {count.ideal:,} would do"
    )
    labels = [Label(each.span, each.description()) for each in lines]
    labels += [Label(each.tile.span, _made_here(each)) for each in lines if each.tile and each.tile.shape]
    advice = [
        f"with no conflicts it would be up to {timing.gain_without_conflicts(count):.1f} times as fast (an estimate)",
        "make the rows longer and use a view; `--banks --diff` tries some paddings, and counts again"
        if any(each.tile and len(each.tile.shape) > 1 for each in lines)
        else "lay the data out so that neighbouring lanes touch neighbouring words",
    ]
    assumed = f"\nassumed: {'; '.join(count.assumptions)}" if count.assumptions else ""
    help = "; ".join(advice) + assumed
    return on_kernel(kernel, RULE.name, message, direction=direction, labels=labels, help=help, severity="warning")


def _made_here(line: LineCount) -> str:
    assert line.tile is not None
    name = f"`{line.tile.name}`" if line.tile.name else "the tile"
    return f"{name} is made here, {shape_text(line.tile.shape)} of {line.tile.dtype}"


RULE = Rule("bank-conflict", "warning", EXPLANATION, EXAMPLE, check)
