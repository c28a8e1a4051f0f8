"""Siblings that keep a kernel's module from compiling. Warp builds all of a module for each block_dim that is launched.

A query's stack is static memory for each thread, so a sibling that fits at its own block_dim may not at this one.
"""

import weakref
from collections.abc import Callable, Container
from typing import NamedTuple

from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.inspection.screening import may_use_shared
from smemcheck.backends.warp.adapter.releases import allocator_bytes
from smemcheck.backends.warp.sizes.static_bounds import QUERY_STACK
from smemcheck.backends.warp.static_memory.sizes import StaticMemory
from smemcheck.model.gpus import STATIC_LIMIT
from smemcheck.model.kernel import Blocker, Gap, Pass


class _Found(NamedTuple):
    blockers: list[Blocker]
    gaps: list[Gap]


def are_possible(kernel: WarpKernel, block_dim: int) -> bool:
    return _is_large(block_dim) and any(map(may_use_shared, kernels.siblings_of(kernel)))


def _is_large(block_dim: int) -> bool:
    """For a smaller block, building every sibling would cost much and find next to nothing."""
    return QUERY_STACK * block_dim + allocator_bytes(block_dim) > STATIC_LIMIT


class OversizedSiblings:
    """`static_of` builds a kernel for a block_dim, and gives None if Warp refuses to."""

    def __init__(self, static_of: Callable[[WarpKernel, int], StaticMemory | None]) -> None:
        self._static_of = static_of
        self._found: weakref.WeakKeyDictionary[WarpKernel, dict[int, _Found]] = weakref.WeakKeyDictionary()

    def of(
        self, kernel: WarpKernel, block_dim: int, apart: Container[WarpKernel], gaps: list[Gap]
    ) -> tuple[Blocker, ...]:
        if not _is_large(block_dim):
            return ()
        blockers: list[Blocker] = []
        for sibling in kernels.siblings_of(kernel):
            if sibling is kernel or sibling in apart:
                continue
            by_block_dim = self._found.setdefault(sibling, {})
            if block_dim not in by_block_dim:
                by_block_dim[block_dim] = self._examine(sibling, block_dim)
            blockers += by_block_dim[block_dim].blockers
            gaps += by_block_dim[block_dim].gaps
        return tuple(blockers)

    def _examine(self, sibling: WarpKernel, block_dim: int) -> _Found:
        static = self._static_of(sibling, block_dim) if may_use_shared(sibling) else None
        if static is None:
            return _Found([], [])
        outline, gaps, blockers = kernels.outline(sibling, block_dim), list[Gap](), []
        for direction in ("forward", "backward") if kernels.has_backward(sibling) else ("forward",):
            if usage := static.over_cap(direction, gaps):
                only_static = Pass(
                    0,
                    0,
                    static=usage.static,
                    static_by_gpu=usage.static_by_gpu,
                    lifts_static_cap=usage.lifts_static_cap,
                )
                blockers.append(Blocker(outline.subject(direction), outline.span, only_static))
                break
        subject = f"its module is built with {outline.title}, and"
        return _Found(blockers, [Gap(f"{subject} {gap.message}", outline.span) for gap in gaps])
