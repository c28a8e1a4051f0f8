"""The builder chooses which kernels go through the pipeline together, and in which order. Both can change bytes."""

import weakref
from collections.abc import Container, Sequence

from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.pipeline import BuiltKernel, Target, run_passes
from smemcheck.backends.warp.siblings import Siblings
from smemcheck.config.settings import Settings
from smemcheck.support import accounting
from smemcheck.support.errors import CannotCheck, InternalError

Built = BuiltKernel | CannotCheck


class Builder:
    """With `pristine`, it builds modules as a new process would, whatever this one has built before."""

    def __init__(self, settings: Settings, *, pristine: bool) -> None:
        self._options = {"pristine": pristine, "cache": settings.cache, "backward": settings.backward}
        # Siblings that were built along with an earlier kernel, valid while their module keeps its stamp.
        self._spare: weakref.WeakKeyDictionary[WarpKernel, dict[Target, tuple[object, Built]]]
        self._spare = weakref.WeakKeyDictionary()
        self._siblings = Siblings()

    def build(
        self, wanted: Sequence[WarpKernel], target: Target, apart: Container[WarpKernel]
    ) -> dict[WarpKernel, Built]:
        """Kernels in `apart` are left out of their module's build."""
        built: dict[WarpKernel, Built] = {}
        by_module: dict[object, list[WarpKernel]] = {}
        for kernel in wanted:
            stamp, spare = self._spare.get(kernel, {}).pop(target, (None, None))
            if spare is not None and stamp is kernels.stamp_of(kernel):
                built[kernel] = spare
                _note_read(spare)
            else:
                by_module.setdefault(kernels.module_of(kernel), []).append(kernel)
        for group in by_module.values():
            built |= self._build_module(group, target, apart)
        return built

    def build_with_siblings(
        self, kernel: WarpKernel, target: Target, apart: Container[WarpKernel]
    ) -> dict[WarpKernel, Built]:
        """The result is empty for a kernel that is alone in its module."""
        everyone = _module_around([kernel], apart)
        return self._build_sound(everyone, target) if len(everyone) > 1 else {}

    def _build_module(
        self, wanted: list[WarpKernel], target: Target, apart: Container[WarpKernel]
    ) -> dict[WarpKernel, Built]:
        """Siblings matter only through helpers with tiles, so the whole module is built only where there are some."""
        built = self._build_sound(wanted, target)
        if not _sharing_tiles(built):
            return built
        everyone = _module_around(wanted, apart)
        self._siblings.learn(built)
        relevant = self._siblings.that_matter(everyone, built)
        whole = built if len(relevant) == len(wanted) else self._build_sound(relevant, target)
        self._siblings.learn(whole)
        sharing = _sharing_tiles(whole)
        if kernels.build_order_varies() and len(sharing) > 1:
            for kernel, other in self._build_sound(sharing[::-1], target).items():
                whole[kernel] = worse_of(whole[kernel], other)
        if not apart and len(relevant) == len(everyone):
            for kernel in whole.keys() - built.keys():
                self._spare.setdefault(kernel, {})[target] = (kernels.stamp_of(kernel), whole[kernel])
        return {kernel: whole[kernel] for kernel in wanted}

    def _build_sound(self, group: list[WarpKernel], target: Target) -> dict[WarpKernel, Built]:
        """Build them together, less those that Warp refuses, so that one broken kernel does not hide the others."""
        try:
            return self._build(group, target)
        except CannotCheck as error:
            if len(group) == 1:
                return {group[0]: error}
        alone = {kernel: self._build_sound([kernel], target)[kernel] for kernel in group}
        sound = [kernel for kernel in group if isinstance(alone[kernel], BuiltKernel)]
        if len(sound) < 2:
            return alone
        try:
            return alone | self._build(sound, target)
        except CannotCheck as error:
            return alone | dict.fromkeys(_sharing_tiles(alone), error)

    def _build(self, group: list[WarpKernel], target: Target) -> dict[WarpKernel, Built]:
        try:
            built = run_passes(group, target, **self._options)
        except CannotCheck:
            raise
        except Exception as error:
            raise InternalError(error) from None
        _note_read(built[0])
        return dict(zip(group, built, strict=True))


def _note_read(built: Built) -> None:
    """Tell the result cache which device functions went into a build. Of one that failed, only the tracer knew."""
    if isinstance(built, CannotCheck):
        accounting.ledger.read_body(accounting.EVERY_BODY)
    else:
        for function in built.build.functions:
            accounting.ledger.read_body((function.span.file, function.span.line))


def worse_of(one: Built, other: Built) -> Built:
    """Choose which of two builds of one kernel to report."""

    def weight(built: Built) -> tuple[bool, int, int]:
        if isinstance(built, CannotCheck):
            return True, 0, 0
        return False, built.sizes.shortfall, built.sizes.passes["forward"].dynamic

    return max(one, other, key=weight)


def _sharing_tiles(built: dict[WarpKernel, Built]) -> list[WarpKernel]:
    return [kernel for kernel, found in built.items() if isinstance(found, BuiltKernel) and found.sizes.shares_tiles]


def _module_around(wanted: list[WarpKernel], apart: Container[WarpKernel]) -> list[WarpKernel]:
    chosen = set(wanted)
    live = [kernel for kernel in kernels.siblings_of(wanted[0]) if kernel in chosen or kernel not in apart]
    return list(dict.fromkeys([*live, *wanted]))
