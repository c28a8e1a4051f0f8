"""Which tiles a run-time loop can assign to each other. Warp's front end takes any two of one shape; C++ does not."""

from smemcheck.backends.warp.adapter import internals
from smemcheck.ir.program import TileType

_MIXES_STORAGE_FROM = (1, 14)


def can_rebind(old: TileType, new: TileType) -> bool:
    if old.shared != new.shared:
        return internals.RELEASE >= _MIXES_STORAGE_FROM
    return not old.shared or (old.strides, old.owner) == (new.strides, new.owner)
