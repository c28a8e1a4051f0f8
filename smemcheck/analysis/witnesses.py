"""This module tries the sizes that nobody tested, for the values of a launch that are compared with a thread's index.

Any number can break a kernel that was never meant to get it. So each kind of fault counts only at sizes that the test
itself shows the author to expect.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.analysis.record import Key
from smemcheck.model.kernel import Direction
from smemcheck.model.threads import ArrayRace, DivergentBarrier, Fact, OutOfBounds, Race, UnwrittenRead

Facts = dict[Key, tuple[Direction, Fact]]
_TINY = 3
_MOST_ALONE = 3  # values that get a trial of their own


class Compared(NamedTuple):
    """These values of the launch stand in tests on which threads may disagree."""

    with_thread: tuple[str, ...] = ()
    with_grid: tuple[str, ...] = ()  # only against a position that moves with the block, so they bound the whole grid
    may_leave_tile: bool = False  # an index is not proved to be inside its tile, and no data goes into it


def facts_at_other_sizes(
    compared: Compared,
    values: Mapping[str, int],
    block_dim: int,
    facts_given: Callable[[Mapping[str, int], bool], Facts],
) -> Facts:
    """`facts_given` takes the sizes to try, and whether races between blocks count."""
    keys, of_grid = (
        [key for key in group if _is_free(key, values)] for group in (compared.with_thread, compared.with_grid)
    )
    keys += of_grid

    def trial(given: Mapping[str, int], *kinds: type) -> Facts:
        found = facts_given(given, ArrayRace in kinds).items()
        return {key: (side, _given(fact, given)) for key, (side, fact) in found if isinstance(fact, kinds)}

    found = _ragged(keys, block_dim, trial) if keys and block_dim > 1 else {}
    if compared.may_leave_tile and any(not key.startswith("dim[") for key in compared.with_grid):
        found = _in_inner_blocks(of_grid, values, block_dim, trial) | found
    return found


def _ragged(keys: list[str], block_dim: int, trial: Callable[..., Facts]) -> Facts:
    ragged = block_dim * 25 // 32
    found = trial(dict.fromkeys(keys, ragged), DivergentBarrier, UnwrittenRead, Race, ArrayRace)
    races = {key for key, (_, fact) in found.items() if isinstance(fact, Race | ArrayRace)}
    tiny = trial(dict.fromkeys(keys, _TINY), DivergentBarrier, Race, ArrayRace) if races or not found else {}
    # A race that takes many threads may only be one with a size that is too large for the tile.
    found = {key: each for key, each in found.items() if key not in races or key in tiny}
    # Where each warp has a row, it takes an odd number of rows to split the block.
    found = found or {key: each for key, each in tiny.items() if isinstance(each[1], DivergentBarrier)}
    # Where threads go from one value up to another, equal ones let none through.
    for alone in keys[:_MOST_ALONE] if len(keys) > 1 and not found else ():
        found = trial({key: ragged if key == alone else 1 for key in keys}, DivergentBarrier) | found
    return {key: each for key, each in found.items() if not isinstance(each[1], UnwrittenRead) or each[1].site.given}


def _in_inner_blocks(keys: list[str], values: Mapping[str, int], block_dim: int, trial: Callable[..., Facts]) -> Facts:
    """An index counts if it is as far out whatever the size, and so does not come from it."""
    axes = [f"dim[{axis}]" for axis in range(values.get("dim.rank", 1) - 1) if f"dim[{axis}]" not in values]
    if not (keys or axes) or not values.get("dim.tiled"):
        return {}

    def at(blocks: int) -> Facts:
        return trial(dict.fromkeys(keys, blocks * block_dim) | dict.fromkeys(axes, blocks), OutOfBounds)

    def start(found: tuple[Direction, Fact]) -> int | None:
        return found[1].start if isinstance(found[1], OutOfBounds) and found[1].kind != "array" else None

    first = {key: found for key, found in at(4).items() if start(found) is not None}
    second = at(5) if first else {}
    return {key: found for key, found in first.items() if key in second and start(second[key]) == start(found)}


def _is_free(key: str, values: Mapping[str, int]) -> bool:
    if key in values or key.startswith("dim[") or key.endswith((".address", ".sliced")) or ".strides[" in key:
        return False
    # The grid of a plain launch may be just as long as what its threads are tested against.
    is_grid_known = values.get("dim.tiled", 1) or all(f"dim[{n}]" in values for n in range(values.get("dim.rank", 1)))
    return bool(is_grid_known) and f"{key.partition('.')[0]}.pinned" not in values


def _given(fact: Fact, given: Mapping[str, int]) -> Fact:
    """One that needs particular data as well holds at any size, so it names none."""
    if fact.basis == "data" or (isinstance(fact, DivergentBarrier) and fact.arrived is None):
        return fact if fact.basis != "witness" else replace(fact, basis="data")
    basis, named = "data" if fact.basis == "witness" else fact.basis, tuple(given.items())
    if isinstance(fact, Race):
        first, second = (replace(each, site=replace(each.site, given=named)) for each in (fact.first, fact.second))
        return replace(fact, basis=basis, first=first, second=second)
    return replace(fact, basis=basis, site=replace(fact.site, given=named))
