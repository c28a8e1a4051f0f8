"""This module adds the faults that a launch has only on the CPU, where its block is one thread."""

from collections import ChainMap
from collections.abc import Mapping

from msgspec.structs import replace

from smemcheck.analysis.launches import LaunchResult, ThreadAnalysis
from smemcheck.model.threads import OtherBlock, OutOfBounds, UnwrittenRead


def with_one_thread(on_gpu: LaunchResult, threads: ThreadAnalysis, values: Mapping[str, int]) -> LaunchResult:
    # Only `launch_tiled` shortens the grid's last axis with the block.
    on_cpu = threads.at_launch(ChainMap({"dim.tiled": values.get("dim.follows_block", 0)}, values))  # type: ignore[arg-type]
    facts = {}
    for key, (direction, fact) in on_cpu.facts.items():
        if direction == "forward" and isinstance(fact, OutOfBounds | OtherBlock | UnwrittenRead):
            # A test may run a kernel there that is only meant for a GPU. Wrong numbers do no harm then.
            basis = fact.basis if isinstance(fact, OutOfBounds) else "data"
            facts[key] = (direction, replace(fact, basis=basis, site=replace(fact.site, is_on_cpu=True)))
    depends_on = tuple(dict.fromkeys((*on_gpu.depends_on, *on_cpu.depends_on)))
    return on_gpu._replace(facts=facts | on_gpu.facts, depends_on=depends_on)
