"""A build can do without some siblings, so that a factory's hundredth kernel costs no more than its third.

A sibling matters only by what it does to the tile types of a shared helper. Kernels that carry out the same operations
of the source, on the same overloads of those helpers, do the same to them.
"""

import weakref
from collections.abc import Container, Hashable, Mapping
from typing import NamedTuple

from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.pipeline import BuiltKernel
from smemcheck.ir.program import Function


class _Signature(NamedTuple):
    operations: frozenset[Hashable]
    helpers: frozenset[Hashable]


class Siblings:
    """This remembers what each kernel did in its latest build."""

    def __init__(self) -> None:
        self._signatures: weakref.WeakKeyDictionary[WarpKernel, _Signature] = weakref.WeakKeyDictionary()

    def learn(self, built: Mapping[WarpKernel, object]) -> None:
        for kernel, found in built.items():
            if isinstance(found, BuiltKernel):
                self._signatures[kernel] = _signature(found)

    def that_matter(self, module: list[WarpKernel], wanted: Container[WarpKernel]) -> list[WarpKernel]:
        """Return the module in its order. Of siblings that are alike, the first and the last stand for all."""
        known = {kernel: self._signatures[kernel] for kernel in module if kernel in self._signatures}
        shared = frozenset().union(*(each.helpers for kernel, each in known.items() if kernel in wanted))
        alike: dict[_Signature, list[WarpKernel]] = {}
        for kernel, signature in known.items():
            if kernel not in wanted:
                alike.setdefault(_Signature(signature.operations, signature.helpers & shared), []).append(kernel)
        dropped = {kernel for group in alike.values() for kernel in group[1:-1]}
        return [kernel for kernel in module if kernel not in dropped]


def _signature(found: BuiltKernel) -> _Signature:
    kernel = found.entry.function
    reached = found.build.call_graph.reachable(kernel)
    # A pass counts as an operation: a helper has an adjoint only if some kernel has a backward pass.
    operations: set[Hashable] = {kernel.span, *found.entry.symbols}
    operations |= {(operation.span, operation.name) for function in reached for operation in function.operations}
    return _Signature(frozenset(operations), frozenset(map(_overload, reached[1:])))


def _overload(helper: Function) -> Hashable:
    tiles = [parameter.tile for parameter in helper.parameters if parameter.tile]
    return helper.symbol, *((tile.dtype, tile.shape) for tile in tiles)
