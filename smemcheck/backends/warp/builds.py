"""Which kernels to run through the front end together. Their order and company can change each one's bytes."""

import weakref
from collections.abc import Container, Sequence
from typing import NamedTuple

from smemcheck.backends.warp.adapter.frontend.building import run_front_end
from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.siblings import Siblings
from smemcheck.backends.warp.sizes.measure import Measured, measure
from smemcheck.support.errors import CannotCheck, InternalError

Built = Measured | CannotCheck


class Shape(NamedTuple):
    """What a module is built for."""

    block_dim: int
    arch: int | None  # None for the CPU


class Builder:
    """`pristine` builds modules as a new process would, whatever this one has built before."""

    def __init__(self, *, pristine: bool, cache: bool) -> None:
        self._pristine, self._cache = pristine, cache
        # Siblings that were built along with an earlier kernel, valid while their module keeps its stamp.
        self._spare: weakref.WeakKeyDictionary[WarpKernel, dict[Shape, tuple[object, Built]]]
        self._spare = weakref.WeakKeyDictionary()
        self._siblings = Siblings()

    def build(
        self, wanted: Sequence[WarpKernel], shape: Shape, apart: Container[WarpKernel]
    ) -> dict[WarpKernel, Built]:
        """Kernels in `apart` are left out of their module's build."""
        built: dict[WarpKernel, Built] = {}
        by_module: dict[object, list[WarpKernel]] = {}
        for kernel in wanted:
            stamp, spare = self._spare.get(kernel, {}).pop(shape, (None, None))
            if spare is not None and stamp is kernels.stamp_of(kernel):
                built[kernel] = spare
            else:
                by_module.setdefault(kernels.module_of(kernel), []).append(kernel)
        for group in by_module.values():
            built |= self._build_module(group, shape, apart)
        return built

    def build_with_siblings(
        self, kernel: WarpKernel, shape: Shape, apart: Container[WarpKernel]
    ) -> dict[WarpKernel, Built]:
        """Empty for a kernel that is alone in its module."""
        everyone = _module_around([kernel], apart)
        return self._build_sound(everyone, shape) if len(everyone) > 1 else {}

    def _build_module(
        self, wanted: list[WarpKernel], shape: Shape, apart: Container[WarpKernel]
    ) -> dict[WarpKernel, Built]:
        """Siblings matter only through helpers with tiles, so the whole module is built only where there are some."""
        built = self._build_sound(wanted, shape)
        if not _sharing_tiles(built):
            return built
        everyone = _module_around(wanted, apart)
        self._siblings.learn(built)
        company = self._siblings.that_matter(everyone, built)
        whole = built if len(company) == len(wanted) else self._build_sound(company, shape)
        self._siblings.learn(whole)
        sharing = _sharing_tiles(whole)
        if kernels.build_order_varies() and len(sharing) > 1:
            for kernel, other in self._build_sound(sharing[::-1], shape).items():
                whole[kernel] = worse_of(whole[kernel], other)
        if not apart and len(company) == len(everyone):
            for kernel in whole.keys() - built.keys():
                self._spare.setdefault(kernel, {})[shape] = (kernels.stamp_of(kernel), whole[kernel])
        return {kernel: whole[kernel] for kernel in wanted}

    def _build_sound(self, group: list[WarpKernel], shape: Shape) -> dict[WarpKernel, Built]:
        """Build them together, less those that Warp refuses, so that one broken kernel does not hide the others."""
        try:
            return self._build(group, shape)
        except CannotCheck as error:
            if len(group) == 1:
                return {group[0]: error}
        alone = {kernel: self._build_sound([kernel], shape)[kernel] for kernel in group}
        sound = [kernel for kernel in group if isinstance(alone[kernel], Measured)]
        if len(sound) < 2:
            return alone
        try:
            return alone | self._build(sound, shape)
        except CannotCheck as error:
            return alone | dict.fromkeys(_sharing_tiles(alone), error)

    def _build(self, group: list[WarpKernel], shape: Shape) -> dict[WarpKernel, Built]:
        build = run_front_end(group, shape.block_dim, shape.arch, pristine=self._pristine, cache=self._cache)
        try:
            return dict(zip(group, measure(build), strict=True))
        except CannotCheck:
            raise
        except Exception as error:
            raise InternalError(error) from None


def worse_of(one: Built, other: Built) -> Built:
    """Of two builds of one kernel, the one to report."""

    def weight(built: Built) -> tuple[bool, int, int]:
        if isinstance(built, CannotCheck):
            return True, 0, 0
        return False, built.shortfall, built.passes["forward"].dynamic

    return max(one, other, key=weight)


def _sharing_tiles(built: dict[WarpKernel, Built]) -> list[WarpKernel]:
    return [kernel for kernel, found in built.items() if isinstance(found, Measured) and found.shares_tiles]


def _module_around(wanted: list[WarpKernel], apart: Container[WarpKernel]) -> list[WarpKernel]:
    chosen = set(wanted)
    live = [kernel for kernel in kernels.siblings_of(wanted[0]) if kernel in chosen or kernel not in apart]
    return list(dict.fromkeys([*live, *wanted]))
