"""This module holds the block_dims at which a kernel is analysed, each with where it comes from."""

from collections.abc import Collection

from msgspec.structs import replace

from smemcheck.backends.warp.adapter.releases import DEFAULT_BLOCK_DIM
from smemcheck.backends.warp.discovery.work import Sites
from smemcheck.model.kernel import WARPS_DEFAULT


def block_dims_of(sites: Sites, given: int | None, launched: Collection[int] = ()) -> dict[int, str]:
    """Return each with its origin. `given` is the option's, and `launched` are those of launches that were seen."""
    found = dict.fromkeys([*sorted(each.block_dim for each in sites if each.block_dim), *launched], "launch site")
    is_open = any(each.block_dim is None or each.overridable for each in sites)
    if given and (not found or (is_open and not launched)):
        found.setdefault(given, "--block-dim")
    return found or {DEFAULT_BLOCK_DIM: WARPS_DEFAULT}


def sites_at(sites: Sites, block_dim: int, origin: str) -> Sites:
    """A launch with a run-time block_dim counts only for one that no launch spells out."""
    is_spelt = origin == "launch site"
    found = [each for each in sites if each.block_dim == block_dim or not (is_spelt or each.block_dim)]
    certain = tuple(each for each in found if each.is_certain)
    return certain or tuple(replace(each.without_sizes(), dim=None, differentiated=False) for each in found)
