"""One row for each distinct kernel, however many files, GPUs and launches it was seen through."""

import json
from collections.abc import Iterable

from msgspec.structs import replace

from smemcheck.core.model import WARPS_DEFAULT, Kernel

_USES = ("unused", "launched", "unknown")  # in rising order of what counts as an error


def instance(kernel: Kernel) -> tuple[object, ...]:
    """Which kernel it is, at any block_dim."""
    arguments = json.dumps(kernel.arguments, sort_keys=True, default=str)
    return kernel.span.file, kernel.span.line, kernel.qualified_name, kernel.name, kernel.overload, arguments


def identity(kernel: Kernel) -> tuple[object, ...]:
    """Arguments that have no spelling can differ unseen, so the figures are part of it."""
    figures = [(each.requested, each.needed, each.overruns, each.dangling) for _, each in kernel.passes()]
    facts = repr((kernel.triton, kernel.cuda, kernel.forward.static if kernel.backend == "cuda" else None))
    return *instance(kernel), kernel.block_dim, tuple(figures), tuple(gap.message for gap in kernel.gaps), facts


def merge(kernels: Iterable[Kernel]) -> list[Kernel]:
    merged: dict[tuple[object, ...], Kernel] = {}
    for kernel in kernels:
        key = identity(kernel)
        merged[key] = _both(merged[key], kernel) if key in merged else kernel
    # A block_dim that was only assumed yields to one that is known.
    known = {instance(each) for each in merged.values() if each.block_dim_origin != WARPS_DEFAULT}
    kept = [each for each in merged.values() if each.block_dim_origin != WARPS_DEFAULT or instance(each) not in known]
    return sorted(kept, key=lambda each: (each.span.file, each.span.line, each.overload))


def _both(first: Kernel, second: Kernel) -> Kernel:
    seen_launched = "launch" in (first.block_dim_origin, second.block_dim_origin)
    main = second if first.backward_use == "unused" and second.backward_use == "launched" else first
    passes = {}
    for (direction, one), (_, other) in zip(first.passes(), second.passes(), strict=True):
        by_gpu = other.static_by_gpu | one.static_by_gpu
        passes[direction] = replace(one, static_by_gpu=by_gpu, cpu_needed=one.cpu_needed or other.cpu_needed)
    origin = second.block_dim_origin if first.block_dim_origin == WARPS_DEFAULT else first.block_dim_origin
    return replace(
        main,
        forward=passes["forward"],
        backward=passes.get("backward"),
        launch=main.launch or second.launch,
        block_dim_origin="launch" if seen_launched else origin,
        backward_use=max(first.backward_use, second.backward_use, key=_USES.index),
        only_gpus=tuple(dict.fromkeys(first.only_gpus + second.only_gpus))
        if first.only_gpus and second.only_gpus
        else (),
    )
