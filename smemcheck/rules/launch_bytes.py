"""The part of `under-allocation` that is about launches which the program sizes itself."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.gpus import STATIC_LIMIT
from smemcheck.model.kernel import Kernel
from smemcheck.rule_support.rule import Evidence

_ELEMENT_SIZES = (2, 4, 8, 16)


def check_launch_bytes(evidence: Evidence) -> Iterator[Diagnostic]:
    """One finding for each kernel and launch line, at the largest shortfall of any of its block sizes."""
    worst: dict[object, tuple[int, Diagnostic]] = {}
    for kernel in evidence.kernels:
        requested, needed = kernel.forward.requested, kernel.forward.needed
        if kernel.binary is None or requested is None or needed is None:
            continue
        key = kernel.span, kernel.overload, kernel.launch
        if needed - requested > (worst[key][0] if key in worst else 0):
            worst[key] = needed - requested, _short_launch(kernel, requested, needed)
    return (diagnostic for _, diagnostic in worst.values())


def _short_launch(kernel: Kernel, requested: int, needed: int) -> Diagnostic:
    assert kernel.binary is not None
    at_least = "" if kernel.forward.needed_exact else "at least "
    message = f"{kernel.title} needs {at_least}{needed:,} B of dynamic shared memory, but is given {requested:,} B"
    advice = f"launch it with {at_least}{needed:,} B"
    if requested == 0:
        advice += ", as the third argument of `<<<grid, block, bytes>>>`"
    elif needed % requested == 0 and needed // requested in _ELEMENT_SIZES:
        advice += f". That is {needed // requested} times as much: is this a count, or the size of a narrower type?"
    if needed + kernel.forward.static.low > STATIC_LIMIT:
        advice += " (above 48 KiB, also set cudaFuncAttributeMaxDynamicSharedMemorySize)"
    labels = kernel.binary.furthest_access
    return on_kernel(kernel, "under-allocation", message, direction="forward", labels=labels, help=advice)
