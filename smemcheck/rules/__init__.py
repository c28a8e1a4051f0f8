"""The rules, one file each."""

from smemcheck.rules import (
    argument_mismatch,
    dangling_view,
    local_tensor_map,
    out_of_bounds,
    over_budget,
    over_limit,
    tile_overrun,
    unchecked,
    under_allocation,
    unreached_kernel,
    unused_ignore,
)

RULES = (
    under_allocation.RULE,
    tile_overrun.RULE,
    dangling_view.RULE,
    over_limit.RULE,
    over_budget.RULE,
    local_tensor_map.RULE,
    out_of_bounds.RULE,
    argument_mismatch.RULE,
    unreached_kernel.RULE,
    unused_ignore.RULE,
    unchecked.RULE,
)
