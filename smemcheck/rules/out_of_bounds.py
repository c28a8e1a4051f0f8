"""This module defines the `out-of-bounds` rule."""

from collections.abc import Iterator

from smemcheck.model.binary import ArrayOverrun, CudaKernel
from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.remedies import AllOf, AuthorsChoice, DropArgument, Remedy
from smemcheck.model.source import Label, Span
from smemcheck.model.specialization import Escape, TritonKernel
from smemcheck.model.threads import OutOfBounds
from smemcheck.rule_support.executed_bounds import check_executed_bounds
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.wording import named, on_threads, operation_text, witness_text

EXPLANATION = """\
An access to an array is out of bounds.

It reads or overwrites other data, or ends the process with an illegal memory access. Which of the two depends on what
lies there, so tests often pass. Only what is certain is reported; the rest is counted in `coverage.accesses`.

In Warp, a tile's load or store checks only the array's upper bounds, and with `bounds_check=False` or `aligned=True`
none. Keep its offset at 0 or above, and pad the array where the check is off. In a native snippet, and in an array
that wraps its address, each access must stay inside its `__shared__` variable. `smemcheck sanitize` also checks each
index and pointer of a cooperating kernel.

In Triton, a launch's loads, stores and atomics are evaluated from its real arguments, with masks and 32-bit wrap as on
the GPU, and compared with the storage behind each tensor. Pass the tensor's own sizes and `tensor.stride(i)`, size the
grid from the same tensor, and mask the last block. Where an offset passes 2**31, widen the index before it is
multiplied: `row.to(tl.int64) * stride`.

In CUDA, each thread of the launch's block is followed through its accesses to `__shared__` arrays. Size the array for
the block, or bound the index.
"""

EXAMPLE = Example.edited(
    """
import torch
import triton
import triton.language as tl


@triton.jit
def clear(out, count, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, 0.0)


clear[(1,)](torch.empty(100, device="cuda"), 100, BLOCK=128)
""",
    old="0.0)",
    new="0.0, mask=at < count)",
    command="smemcheck run example.py",
)

_VERBS = {"load": "reads", "store": "writes", "atomic": "updates memory"}


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    yield from check_executed_bounds(evidence, RULE.name, of_tiles=False)
    yield from _check_arguments(evidence)
    yield from _check_shared_arrays(evidence)
    yield from _check_array_windows(evidence)


def _check_array_windows(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        for window in usage.threads.out_of_bounds:
            if window.kind == "array":
                yield _tile_window(kernel, direction, window)
            elif window.kind == "variable":
                yield _past_variable(kernel, direction, window)


def _past_variable(kernel: Kernel, direction: Direction, access: OutOfBounds) -> Diagnostic:
    size, end = access.length or 0, access.start + access.extent
    text = f"this touches byte {access.start:,}, {_where(access.start if access.start < 0 else end - size)}"
    labels = [Label(access.site.span, text + witness_text(access.witness))]
    if access.made_at is not None and access.made_at != access.site.span and size:
        labels.append(Label(access.made_at, f"it has {size:,} B"))
    return on_threads(
        kernel,
        "out-of-bounds",
        f"an access in {kernel.subject(direction)} is out of bounds for {named(access.subject)} in shared memory",
        direction=direction,
        basis=access.basis,
        site=access.site,
        labels=labels,
        help="keep the index at 0 or above" if access.start < 0 else "bound the index, or make the array larger",
    )


def _tile_window(kernel: Kernel, direction: Direction, window: OutOfBounds) -> Diagnostic:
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
        f"{operation_text(window.site)} in {kernel.subject(direction)} is out of bounds for {array}",
        direction=direction,
        basis=window.basis,
        site=window.site,
        labels=[Label(window.site.span, text + witness_text(window.witness))],
        help=advice,
        remedies=ways,
    )


def _check_shared_arrays(evidence: Evidence) -> Iterator[Diagnostic]:
    """Give one finding for each kernel and array, at the access that goes furthest in any launch."""
    faults: dict[tuple[Span, str], list[tuple[CudaKernel, ArrayOverrun]]] = {}
    for kernel in evidence.kernels_of(CudaKernel):
        for overrun in kernel.binary.overruns:
            faults.setdefault((kernel.span, overrun.array), []).append((kernel, overrun))
    for found in faults.values():
        kernel, overrun = max(found, key=lambda pair: abs(pair[1].distance))
        message = f"{kernel.title} goes {_where(overrun.distance)} of the `__shared__` array `{overrun.array}`"
        advice = "guard the index, so that it is not negative"
        if overrun.size is not None and overrun.distance > 0:
            advice = f"it has {overrun.size:,} B: give it {overrun.size + overrun.distance:,} B, or bound the index"
        yield on_kernel(kernel, RULE.name, message, direction="forward", labels=overrun.labels, help=advice)


def _where(distance: int) -> str:
    return f"{abs(distance):,} B " + ("past the end" if distance > 0 else "before the start")


def _check_arguments(evidence: Evidence) -> Iterator[Diagnostic]:
    """Give one finding for each line and argument, however many configs and GPUs share the fault."""
    faults: dict[tuple[Span, Span, str], list[tuple[TritonKernel, Escape]]] = {}
    for kernel in evidence.kernels_of(TritonKernel):
        for escape in kernel.specialization.escapes:
            faults.setdefault((kernel.span, escape.span, escape.argument), []).append((kernel, escape))
    for found in faults.values():
        yield _finding(*max(found, key=lambda pair: abs(pair[1].distance)))


def _finding(kernel: TritonKernel, escape: Escape) -> Diagnostic:
    where = _where(escape.distance)
    message = f"`{kernel.name}` {_VERBS[escape.kind]} up to {where} of `{escape.argument}` on line {escape.span.line}"
    if escape.overflow:
        message += ", because a 32-bit offset wraps"
    if kernel.specialization.tuning:
        config = [
            f"{name}={kernel.arguments[name]}" for name in kernel.specialization.tuned if name in kernel.arguments
        ]
        message += f" (config {', '.join(config)})"
    program = f"program {_index(escape.program)} of grid {_index(escape.grid)}"
    storage = f"the {escape.storage:,} B of `{escape.argument}` ({escape.tensor})"
    labels = [Label(escape.span, f"{program} is out of bounds for {storage}")]
    if escape.overflow and escape.overflow != escape.span:
        labels.append(Label(escape.overflow, "this passes 32 bits"))
    labels += [Label(caller, "called here") for caller in escape.callers]
    return on_kernel(kernel, "out-of-bounds", message, direction="forward", labels=labels, help=_help(escape))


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


RULE = Rule("out-of-bounds", "error", EXPLANATION, EXAMPLE, check)
