"""This module defines the `invalid-launch` rule."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from smemcheck.model import fit
from smemcheck.model.binary import Binary, CudaKernel
from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.gpus import REGISTERS_PER_SM, STATIC_LIMIT, WARP_SIZE, Gpu
from smemcheck.model.kernel import LARGEST_BLOCK, Direction, Kernel, Pass, Static
from smemcheck.model.launch_limits import BLOCK_LIMITS, GRID_LIMITS, bad_axis
from smemcheck.model.occupancy import blocks_by_registers
from smemcheck.model.source import Label
from smemcheck.model.specialization import Specialization, TritonKernel
from smemcheck.rule_support.rule import Evidence, Example, Rule

EXPLANATION = """\
The driver or the launcher would refuse a launch.

A grid has at most 65,535 blocks on its y and z axes. A block has at most 1,024 threads, and no more than the kernel's
`__launch_bounds__`. A CUDA kernel needs an opt-in before its static and dynamic shared memory together pass 48 KiB.
A Warp kernel's registers times its block_dim may be at most 65,536, which only a block of over 256 threads can pass.
Triton also refuses a tensor in host memory, and a kernel that makes tensor descriptors when no allocator is set.

Warp and Triton raise an error. CUDA only returns one, so a program that does not ask goes on with a kernel that never
ran.
"""

EXAMPLE = Example.edited(
    """
__global__ void clear() {
    extern __shared__ volatile float row[];
    row[threadIdx.x * 64] = 0.0f;
}

int main() {
    clear<<<1, 256, 65536>>>();
}
""",
    old="    clear<<<",
    new="    cudaFuncSetAttribute(clear, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536);\n    clear<<<",
    file="example.cu",
    command="smemcheck check example.cu",
)


class _Refusal(NamedTuple):
    cause: str  # launches that share it are reported once
    message: str
    advice: str


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    said = set()
    for kernel in evidence.kernels:
        for refusal in _refusals(kernel, evidence.settings.targets_of(kernel)):
            key = (kernel.span, kernel.launch, refusal.cause)
            if key not in said:
                said.add(key)
                subject = kernel.title if isinstance(kernel, CudaKernel) else f"`{kernel.name}`"
                yield on_kernel(
                    kernel, RULE.name, f"{subject} {refusal.message}", direction="forward", help=refusal.advice
                )
    for kernel, direction, usage in evidence.passes():
        if not isinstance(kernel, CudaKernel | TritonKernel):
            yield from _registers(kernel, direction, usage, evidence.settings.targets_of(kernel))


def _registers(kernel: Kernel, direction: Direction, usage: Pass, gpus: Sequence[Gpu]) -> Iterator[Diagnostic]:
    block_dim = kernel.block_dim
    counts = {gpu.name: count for gpu in gpus if (count := usage.static_by_gpu.get(gpu.name, Static()).registers)}
    short = {name: count for name, count in counts.items() if block_dim and not blocks_by_registers(count, block_dim)}
    if not block_dim or not short or (direction == "backward" and kernel.backward_use == "unused"):
        return
    name, count = max(short.items(), key=lambda each: each[1])
    most = max(size for size in range(WARP_SIZE, block_dim, WARP_SIZE) if blocks_by_registers(count, size))
    yield on_kernel(
        kernel,
        RULE.name,
        f"{kernel.subject(direction)} takes {count} registers a thread on {name}, so that a block of {block_dim:,} "
        f"passes the limit of {REGISTERS_PER_SM:,}",
        direction=direction,
        labels=[Label(kernel.span, f"{count} registers, times {block_dim:,} threads")],
        help=f"use a block_dim of at most {most:,}, or have the compiler spill with `launch_bounds={block_dim}`",
        severity="warning" if direction == "backward" and kernel.backward_use == "unknown" else "error",
    )


def _refusals(kernel: Kernel, gpus: Sequence[Gpu]) -> Iterator[_Refusal]:
    if isinstance(kernel, TritonKernel):
        yield from _grid(kernel.specialization.refused_grid)
        yield from _arguments(kernel.specialization)
        is_forced = kernel.specialization.launched and not kernel.specialization.tuning  # an autotuner would skip it
        if is_forced and kernel.block_dim and kernel.block_dim > LARGEST_BLOCK:
            yield _too_many_threads(kernel.block_dim, "use `num_warps=32` at most")
    if isinstance(kernel, CudaKernel):
        yield from _grid(kernel.binary.launch.grid)
        yield from _block(kernel.binary)
        yield from _opt_in(kernel.binary, kernel.forward, gpus)


def _grid(grid: Sequence[int | None]) -> Iterator[_Refusal]:
    if axis := bad_axis(grid, GRID_LIMITS):
        message = (
            f"is launched with {axis.size:,} blocks on the grid's {axis.name} axis, which takes 1 to {axis.limit:,}"
        )
        advice = "put the long dimension on the x axis, or split the launch"
        yield _Refusal("grid", message, advice if axis.size else "round the division up, or skip an empty launch")


def _block(facts: Binary) -> Iterator[_Refusal]:
    shape, required = facts.launch.block_shape, facts.required_block
    threads, advice = math.prod(shape), "use smaller blocks, and more of them"
    if axis := bad_axis(facts.launch.block, BLOCK_LIMITS):
        message = (
            f"is launched with {axis.size:,} threads on the block's {axis.name} axis, which takes 1 to {axis.limit:,}"
        )
        yield _Refusal("block", message, advice if axis.size else "give the block at least one thread")
    elif threads > LARGEST_BLOCK:
        yield _too_many_threads(threads, advice)
    elif facts.most_threads and threads > facts.most_threads:
        message = (
            f"is launched with {threads:,} threads a block, and its `__launch_bounds__` allow {facts.most_threads:,}"
        )
        yield _Refusal("block", message, "use smaller blocks, or raise the bound")
    elif shape and required and shape != required and shape != (1, 1, 1):  # `__block_size__` passes ones
        yield _Refusal("block", f"is launched with blocks of {shape}", f"it is compiled for blocks of {required}")


def _too_many_threads(threads: int, advice: str) -> _Refusal:
    return _Refusal("block", f"is launched with {threads:,} threads a block, of at most {LARGEST_BLOCK:,}", advice)


def _opt_in(facts: Binary, usage: Pass, gpus: Sequence[Gpu]) -> Iterator[_Refusal]:
    requested, static, opt_in = usage.requested, usage.static.low, facts.launch.opt_in
    fitting = [gpu for gpu in gpus if fit.fits(usage, gpu)]
    if not requested or opt_in == "unknown" or not fitting:  # where it fits nowhere, no opt-in would help
        return
    launched = f"is launched with {requested:,} B of dynamic shared memory"
    call = f"`cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {requested})`"
    needs_opt_in = requested + static > STATIC_LIMIT
    if isinstance(opt_in, int):
        if all(opt_in + static > gpu.limit for gpu in fitting):
            if needs_opt_in:
                message = f"{launched}, and its opt-in of {opt_in:,} B fails, as that is over the GPU's limit"
                yield _Refusal("opt-in", message, f"opt in to what it uses: {call}")
        elif requested > opt_in:
            yield _Refusal("opt-in", f"{launched}, but opts in to {opt_in:,} B", f"raise that: {call}")
    elif needs_opt_in:
        besides = f" beside {static:,} B of static" if static else ""
        missing = "its opt-in comes after the launch" if opt_in == "late" else "it has no opt-in"
        yield _Refusal("opt-in", f"{launched}{besides}, over 48 KiB, and {missing}", f"first call {call}")


def _arguments(facts: Specialization) -> Iterator[_Refusal]:
    for name in facts.host_tensors:
        yield _Refusal(name, f"is given a tensor in host memory as `{name}`", 'move it to the GPU with `.to("cuda")`')
    if facts.lacks_allocator:
        advice = (
            'first call `triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))`'
        )
        yield _Refusal("no allocator", "needs scratch memory for its descriptors, and no allocator is set", advice)


RULE = Rule("invalid-launch", "error", EXPLANATION, EXAMPLE, check)
