"""This module defines the `local-tensor-map` rule."""

from collections.abc import Iterator

from smemcheck.model.binary import CudaKernel
from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.rule_support.rule import Evidence, Example, Rule

EXPLANATION = """\
A TMA instruction reads its descriptor from local memory.

The descriptor operand of every tensor copy, reduction and prefetch is traced to its address space, through calls and
through pointers kept in local variables. The TMA unit reads descriptors from parameter, constant and global memory
only. One in local or shared memory compiles with no warning, and the launch ends in an illegal memory access.

A descriptor lands in local memory when the kernel copies it (`auto tma = params.tma;`), when a device function takes
it by value, or when the kernel's parameter lacks `__grid_constant__`. Declare the parameter
`const __grid_constant__`, and hand it on by reference: `auto const& tma = params.tma;`.
"""

EXAMPLE = Example.edited(
    """
#include <cuda.h>

__global__ void warm(CUtensorMap map) {
    asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
}
""",
    old="(CUtensorMap map)",
    new="(const __grid_constant__ CUtensorMap map)",
    file="example.cu",
    command="smemcheck check example.cu --gpu h100",
)

_REFERENCE = "take a reference to the descriptor, not a copy (`auto const& tma = params.tma;`)"
_GRID_CONSTANT = "declare the kernel parameter that holds it `const __grid_constant__`"
_HELP = {
    "copy": f"{_REFERENCE}, and make sure to {_GRID_CONSTANT}",
    "kernel-parameter": f"{_GRID_CONSTANT}; without that, taking its address makes a local copy",
    "function-parameter": f"pass the descriptor to this function by const reference or pointer, and {_GRID_CONSTANT}",
    "unknown": f"{_REFERENCE}, and {_GRID_CONSTANT}",
}
_SHARED_HELP = (
    "use the original in parameter, constant or global memory; publish one that is edited in shared memory to global "
    "memory with `tensormap.cp_fenceproxy`, and use that"
)
_MOST_USES = 4


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel in evidence.kernels_of(CudaKernel):
        for found in kernel.binary.misplaced_maps:
            when = "" if found.always else " on some paths"
            yield on_kernel(
                kernel,
                "local-tensor-map",
                f"{kernel.title} gives TMA a descriptor in {found.space} memory{when}, where TMA cannot read it",
                labels=[*found.copies, *found.uses[:_MOST_USES]],
                help=_SHARED_HELP if found.space == "shared" else _HELP[found.cause],
            )


RULE = Rule("local-tensor-map", "error", EXPLANATION, EXAMPLE, check)
