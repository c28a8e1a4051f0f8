"""under-allocation, for CUDA kernels: the user gives the launch's bytes, and the PTX gives a lower bound."""

from collections.abc import Iterator, Sequence

from smemcheck.core.findings import Finding, finding_on, titled
from smemcheck.core.gpus import STATIC_LIMIT
from smemcheck.core.model import Kernel
from smemcheck.core.settings import Settings


def check(kernels: Sequence[Kernel], settings: Settings) -> Iterator[Finding]:
    for kernel in kernels:
        requested, needed = kernel.forward.requested, kernel.forward.needed
        if kernel.cuda is None or requested is None or needed is None or needed <= requested:
            continue
        message = f"{titled(kernel)} needs at least {needed:,} B of dynamic shared memory, but is given {requested:,} B"
        advice = f"launch it with at least {needed:,} B; that is a lower bound, as run-time offsets may reach further"
        if sizes := [size for size in (2, 4, 8, 16) if requested * size == needed]:
            advice += f". {requested:,} looks like a count of {sizes[0]}-byte elements, and a launch takes bytes"
        if needed + kernel.forward.static.low > STATIC_LIMIT:
            advice += ". Above 48 KiB, also set cudaFuncAttributeMaxDynamicSharedMemorySize"
        yield finding_on(
            kernel, "under-allocation", message, direction="forward", related=kernel.cuda.furthest_access, help=advice
        )
