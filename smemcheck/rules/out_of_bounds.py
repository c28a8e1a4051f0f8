"""The `out-of-bounds` rule."""

from collections.abc import Iterator, Sequence

from smemcheck.core.findings import Finding, finding_on
from smemcheck.core.model import Kernel
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label, Span
from smemcheck.core.triton_facts import Escape
from smemcheck.rules.rule import Rule

EXPLANATION = """\
A Triton launch addresses memory outside an argument's storage.

What it does: evaluates the addresses of a launch's loads, stores and atomics from its real arguments, with masks and
32-bit wrap as on the GPU, and compares them with the storage behind each tensor. It samples: the grid's corner programs
and a few others, and the first, middle and last trips of a loop. Addresses that depend on data are not checked.

Why it is bad: the access reads or overwrites another tensor, or ends the process with an illegal memory access. Which
of the two depends on what the allocator placed there, so tests often pass.

How to fix: pass the tensor's own sizes and `tensor.stride(i)`, size the grid from the same tensor, and mask the last
block. Where an offset passes 2**31, widen the index before it is multiplied: `row.to(tl.int64) * stride`.
"""

_VERBS = {"load": "reads", "store": "writes", "atomic": "updates memory"}


def check(kernels: Sequence[Kernel], settings: Settings) -> Iterator[Finding]:
    """One finding for each line and argument, however many configs and GPUs share the fault."""
    faults: dict[tuple[Span, Span, str], list[tuple[Kernel, Escape]]] = {}
    for kernel in kernels:
        for escape in kernel.triton.escapes if kernel.triton else ():
            faults.setdefault((kernel.span, escape.span, escape.argument), []).append((kernel, escape))
    for found in faults.values():
        yield _finding(*max(found, key=lambda pair: abs(pair[1].distance)))


def _finding(kernel: Kernel, escape: Escape) -> Finding:
    where = f"{abs(escape.distance):,} B " + ("past the end" if escape.distance > 0 else "before the start")
    message = f"`{kernel.name}` {_VERBS[escape.kind]} up to {where} of `{escape.argument}` on line {escape.span.line}"
    if escape.overflow:
        message += ", because a 32-bit offset wraps"
    if kernel.triton and kernel.triton.tuning:
        config = [f"{name}={kernel.arguments[name]}" for name in kernel.triton.tuned if name in kernel.arguments]
        message += f" (config {', '.join(config)})"
    program = f"program {_index(escape.program)} of grid {_index(escape.grid)}"
    labels = [Label(escape.span, f"{program} leaves the {escape.storage:,} B of `{escape.argument}` ({escape.tensor})")]
    if escape.overflow and escape.overflow != escape.span:
        labels.append(Label(escape.overflow, "this passes 32 bits"))
    labels += [Label(caller, "called here") for caller in escape.callers]
    return finding_on(kernel, "out-of-bounds", message, direction="forward", related=labels, help=_help(escape))


def _index(index: tuple[int, ...]) -> str:
    return f"({', '.join(map(str, index))})"


def _help(escape: Escape) -> str:
    if escape.overflow:
        return (
            f"on line {escape.overflow.line}, widen the index before the arithmetic, as in `row.to(tl.int64) * stride`"
        )
    given = ", ".join(f"{name}={value}" for name, value in escape.scalars.items())
    given = f" ({given})" if given else ""
    if escape.guard == "descriptor":
        return f"give the descriptor the shape and strides of the tensor behind `{escape.argument}`{given}"
    compare = f"compare the grid and the launch's sizes and strides{given} with those of `{escape.argument}`"
    return f"this access has no mask: add one, or {compare}" if escape.guard == "none" else compare


RULE = Rule("out-of-bounds", EXPLANATION, check)
