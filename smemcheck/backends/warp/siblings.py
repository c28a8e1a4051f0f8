"""Which siblings a kernel's build can do without, so that a factory's hundredth kernel costs no more than its third.

A sibling matters only by what it does to the tile types of a shared helper. Kernels that carry out the same operations
of the source, on the same overloads of those helpers, do the same to them.
"""

import weakref
from collections.abc import Container, Hashable, Mapping
from typing import NamedTuple

from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.sizes.measure import Measured
from smemcheck.ir.program import Function


class _Footprint(NamedTuple):
    operations: frozenset[Hashable]
    helpers: frozenset[Hashable]


class Siblings:
    """Remembers what each kernel did in its latest build."""

    def __init__(self) -> None:
        self._footprints: weakref.WeakKeyDictionary[WarpKernel, _Footprint] = weakref.WeakKeyDictionary()

    def learn(self, built: Mapping[WarpKernel, object]) -> None:
        for kernel, measured in built.items():
            if isinstance(measured, Measured):
                self._footprints[kernel] = _footprint(measured)

    def that_matter(self, module: list[WarpKernel], wanted: Container[WarpKernel]) -> list[WarpKernel]:
        """The module in its order. Of siblings that are alike, the first and the last stand for all."""
        known = {kernel: self._footprints[kernel] for kernel in module if kernel in self._footprints}
        shared = frozenset().union(*(each.helpers for kernel, each in known.items() if kernel in wanted))
        alike: dict[_Footprint, list[WarpKernel]] = {}
        for kernel, footprint in known.items():
            if kernel not in wanted:
                alike.setdefault(_Footprint(footprint.operations, footprint.helpers & shared), []).append(kernel)
        dropped = {kernel for group in alike.values() for kernel in group[1:-1]}
        return [kernel for kernel in module if kernel not in dropped]


def _footprint(measured: Measured) -> _Footprint:
    kernel = measured.entry.function
    reached, seen = [kernel], {kernel}
    for function in reached:
        unseen = set(function.helpers()) - seen
        seen |= unseen
        reached += unseen
    # A pass counts as an operation: a helper has an adjoint only if some kernel has a backward pass.
    operations: set[Hashable] = {kernel.span, *measured.passes}
    operations |= {(operation.span, operation.name) for function in reached for operation in function.operations}
    return _Footprint(frozenset(operations), frozenset(map(_overload, reached[1:])))


def _overload(helper: Function) -> Hashable:
    tiles = [parameter.tile for parameter in helper.parameters if parameter.tile]
    return helper.symbol, *((tile.dtype, tile.shape) for tile in tiles)
