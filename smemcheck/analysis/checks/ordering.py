"""This module keeps the barriers that order only some threads: those of a warp, of a mask, or of a named barrier."""

from typing import NamedTuple

import numpy

from smemcheck.analysis.domain.lanes import Vector


class _Kind(NamedTuple):
    groups: bytes
    orders_writes: bool


class PartialBarriers:
    def __init__(self) -> None:
        self.count = 0
        self._latest: dict[_Kind, int] = {}  # the count after the last one of each kind
        self._joined: dict[tuple[bytes, ...], Vector] = {}

    def add(self, groups: Vector, *, orders_writes: bool) -> None:
        self.count += 1
        self._latest[_Kind(groups.astype(numpy.int64).tobytes(), orders_writes)] = self.count

    def groups_since(self, count: int, *, is_write: bool) -> Vector | None:
        """Give each thread the lowest that a chain of the later barriers joins it to, in any order."""
        later = (kind for kind, at in self._latest.items() if at > count)
        key = tuple(kind.groups for kind in later if kind.orders_writes or not is_write)
        if key and key not in self._joined:
            self._joined[key] = _components([numpy.frombuffer(each, numpy.int64) for each in key])
        return self._joined.get(key)


def _components(partitions: list[Vector]) -> Vector:
    lowest, before = partitions[0], None
    while before is None or (lowest != before).any():
        before = lowest
        for groups in partitions:
            least = numpy.full(len(groups), len(groups))
            numpy.minimum.at(least, groups, lowest)
            lowest = least[groups]
    return lowest
