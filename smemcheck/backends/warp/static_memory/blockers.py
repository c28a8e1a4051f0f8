"""A sibling can keep a kernel's module from compiling, since Warp builds all of it for each block_dim.

A query's stack is static memory for each thread, so a sibling that fits at its own block_dim may not at this one.
"""

from collections.abc import Container
from typing import NamedTuple

from smemcheck.analysis.sizes.static_bounds import QUERY_STACK
from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.inspection.screening import may_use_shared
from smemcheck.backends.warp.adapter.releases import allocator_bytes
from smemcheck.backends.warp.static_memory.sizes import StaticMemory
from smemcheck.model.gpus import STATIC_LIMIT
from smemcheck.model.kernel import Blocker, Gap, Pass


class Verdict(NamedTuple):
    blockers: tuple[Blocker, ...] = ()
    gaps: tuple[Gap, ...] = ()


def are_possible(kernel: WarpKernel, block_dim: int) -> bool:
    return _is_large(block_dim) and any(map(may_use_shared, kernels.siblings_of(kernel)))


def _is_large(block_dim: int) -> bool:
    """For a smaller block, building every sibling would cost much and find next to nothing."""
    return QUERY_STACK * block_dim + allocator_bytes(block_dim) > STATIC_LIMIT


def suspects(kernel: WarpKernel, block_dim: int, apart: Container[WarpKernel]) -> list[WarpKernel]:
    siblings = kernels.siblings_of(kernel) if _is_large(block_dim) else ()
    return [each for each in siblings if each is not kernel and each not in apart]


def judge(sibling: WarpKernel, block_dim: int, static: StaticMemory) -> Verdict:
    outline, gaps, blockers = kernels.outline(sibling, block_dim), list[Gap](), []
    for direction in ("forward", "backward") if kernels.has_backward(sibling) else ("forward",):
        if usage := static.over_cap(direction, gaps):
            only_static = Pass(
                0, 0, static=usage.static, static_by_gpu=usage.static_by_gpu, lifts_static_cap=usage.lifts_static_cap
            )
            blockers.append(Blocker(outline.subject(direction), outline.span, only_static))
            break
    subject = f"its module is built with {outline.title}, and"
    return Verdict(tuple(blockers), tuple(Gap(f"{subject} {gap.message}", outline.span) for gap in gaps))
