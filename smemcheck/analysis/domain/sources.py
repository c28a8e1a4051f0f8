"""A value's sources say what it comes from, as bits. Two that share no particular one are taken to be independent."""

from collections.abc import Iterable
from typing import Protocol

LANE = 1  # the thread's place in its block
BLOCK = 2  # the block's place in the grid
DATA = 4
ARGUMENT = 8  # something that a launch would tell
OPAQUE = 16  # native code, and all else of which it is not even known whether threads agree
MIXED = 32  # a vector or struct whose parts may differ in whether threads agree on them
TILE_DATA = 64  # read from a tile, and so from any array
UNREAD = 128  # made by C++ that is not followed
GENERAL = DATA | ARGUMENT | OPAQUE | MIXED
# What is stored in arrays takes most of a kernel to work out, so a run leaves it out until a question turns on it.
STORED_VALUES = "stored values"


class Sources:
    """This hands out one more bit for each loop, helper's parameter, array and value of the launch."""

    def __init__(self) -> None:
        self._bits: dict[object, int] = {}
        self._launch_keys: dict[int, str] = {}
        self._approximations: dict[int, object] = {}
        self.arrays = TILE_DATA
        self.launch = self.parameters = 0

    def bit(self, key: object) -> int:
        return self._bits.setdefault(key, UNREAD << (len(self._bits) + 1))

    def array(self, name: str) -> int:
        bit = self.bit(("array", name))
        self.arrays |= bit
        return bit

    def parameter(self, key: object) -> int:
        bit = self.bit(key)
        self.parameters |= bit
        return bit

    def launch_key(self, key: str) -> int:
        bit = self.bit(("launch", key))
        self._launch_keys[bit] = key
        self.launch |= bit
        return bit

    def launch_keys_in(self, sources: int) -> list[str]:
        return [key for bit, key in self._launch_keys.items() if bit & sources]

    def approximation(self, subject: object) -> int:
        """Return the bit of a value that more work would tell: one that stands for many iterations or blocks, say."""
        bit = self.bit(("approximation", subject))
        self._approximations[bit] = subject
        return bit

    def approximations_in(self, sources: int) -> list[object]:
        return [subject for bit, subject in self._approximations.items() if bit & sources]

    def share_data(self, one: int, other: int) -> bool:
        """Say whether two conditions may imply or exclude each other."""
        through_tile = one & other & DATA and (one | other) & TILE_DATA
        return bool(through_tile or one & other & (self.arrays | self.launch))


class _Sourced(Protocol):
    @property
    def sources(self) -> int: ...


def sources_of(parts: Iterable[_Sourced]) -> int:
    sources = 0
    for part in parts:
        sources |= part.sources
    return sources


def are_related(one: int, other: int) -> bool:
    return bool(one & other & ~GENERAL)


def is_of_data(sources: int) -> bool:
    """Nothing but the contents of arrays is missing to know it."""
    return sources & (DATA | ARGUMENT | OPAQUE) == DATA


def why_unknown(sources: int) -> str:
    if sources & DATA:
        return "it depends on array data"
    if sources & ARGUMENT:
        return "it depends on the launch's grid or arguments"
    if sources & OPAQUE:
        return "it depends on native code, a helper's atomic or a struct"
    return "its bounds could not be worked out"
