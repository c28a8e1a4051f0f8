"""Seeded pairs of programs that differ in one parameter. Which of them are faulty is for the oracle to say."""

import contextlib
import dataclasses
import random

from tests.oracle.threads.generator.scenes import (
    accesses,
    adjoints,
    arrays,
    blocks,
    builtins,
    layouts,
    races,
    ragged,
    snippets,
    unwritten,
)
from tests.oracle.threads.generator.writer import Writer

BLOCK_DIMS = (64, 128, 32, 64, 96, 64, 128)
AS_MEANT = "as meant"
# Each scene, and how often it is drawn.
DIFFERENTIABLE = {
    accesses.reads: 9,
    accesses.block_wide: 14,
    accesses.array_window: 0.5,
    accesses.array_blocks: 0.5,
    accesses.panels: 1.2,
    accesses.first_lane_writes_total: 1,
    layouts.reshaped_view: 2,
    layouts.promised_alignment: 1,
    layouts.flattened: 0.8,
    layouts.broadcast_row: 0.5,
    races.overlapping_views: 1.5,
    races.axis_sums: 1.5,
    unwritten.partial_fill: 4,
    ragged.padded_tile: 1.5,
    ragged.lanes_in_use: 2,
    ragged.items_of_the_grid: 2,
    ragged.rounds: 2,
    blocks.constant_stride: 2,
    blocks.part_of_the_block: 1,
    blocks.runs_of_items: 0.7,
    blocks.one_row_a_lane: 1.5,
}
BACKWARD_ONLY = {
    adjoints.sum_of_numbers: 6,
    adjoints.sum_of_tiles: 6,
    adjoints.recurrence: 5,
    adjoints.walk: 6,
    adjoints.changed_in_place: 8,
    adjoints.transposed: 4,
    adjoints.stored_by_all: 6,
    adjoints.through_an_array: 6,
    adjoints.set_then_added: 4,
    adjoints.two_sums: 3,
    adjoints.at_random: 20,
}
FORWARD_ONLY = {
    accesses.packed_triangle: 0.7,
    accesses.stencil: 1,
    accesses.flat_loop: 1,
    accesses.until_converged: 0.8,
    races.update_in_place: 2,
    races.scale_one_element: 1,
    races.exchange: 2,
    races.tree_sum: 0.7,
    races.plain_scatter_add: 0.7,
    races.refill_after_store: 1,
    races.product: 0.4,
    races.double_buffer: 1,
    races.eliminate: 1,
    races.mirror_triangle: 0.8,
    races.one_lane_tells_all: 0.8,
    races.native_update: 0.8,
    unwritten.filled_when_needed: 0.8,
    unwritten.accumulator: 1,
    unwritten.lower_triangle: 0.8,
    unwritten.recurrence: 0.7,
    unwritten.product_into_empty: 0.4,
    ragged.capacity: 1.5,
    builtins.write_after_builtin: 4,
    builtins.read_before_builtin: 3,
    builtins.builtin_in_a_branch: 3,
    builtins.solver: 1.5,
    builtins.stack: 1,
    builtins.update_of_a_broadcast: 0.7,
    snippets.exchange: 4,
    snippets.tree_sum: 2,
    snippets.sum_of_warps: 3,
    snippets.collective_in_a_branch: 2.5,
    snippets.within_a_warp: 1.5,
    snippets.histogram: 2,
    snippets.vector_read: 1,
    snippets.called_by_some_lanes: 2,
    arrays.store_then_read: 4,
    arrays.relax: 2.5,
    arrays.one_element: 2.5,
    arrays.clear_then_add: 1.5,
    arrays.runs_of_lanes: 1.5,
    arrays.stretches_of_blocks: 2.5,
    arrays.result_of_each_block: 2.5,
    arrays.first_block_clears: 1,
}


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    slip: str
    source: str

    def save(self, folder):
        path = folder / f"{self.name}.py"
        path.write_text(self.source)
        return path


def programs(seed, count):
    """A pair depends only on the seed and its own number. A seed has one block_dim, so that it compiles as one file."""
    block_dim = BLOCK_DIMS[seed // 5 % len(BLOCK_DIMS)]
    pairs = (_pair(f"seed{seed}_{number:04}", block_dim) for number in range((count + 1) // 2))
    return [program for pair in pairs for program in pair][:count]


def _pair(name, block_dim):
    meant = _write(name, block_dim, slip=None)
    labels, rng = meant.slip_labels, random.Random(f"{name} slip")
    # First the kind of slip, since a kernel has many more indices than anything else.
    kind = rng.choice(sorted({label.split(":")[0] for label in labels}))
    slip = rng.choice([number for number, label in enumerate(labels) if label.startswith(kind)])
    slipped = _write(name, block_dim, slip)
    return [
        Program(f"{name}_a", AS_MEANT, meant.source(AS_MEANT)),
        Program(f"{name}_b", labels[slip], slipped.source(labels[slip])),
    ]


def _write(name, block_dim, slip):
    rng = random.Random(name)
    code = Writer(rng, block_dim, slip)
    if not code.backward and code.chance(0.04):
        accesses.plain_launch(code)
    elif not code.backward and code.chance(0.02):
        blocks.spelled_out_launch(code)
    if code.chance(0.04):
        accesses.spare_blocks_return(code)
    weights = DIFFERENTIABLE | (BACKWARD_ONLY if code.backward else FORWARD_ONLY)
    for scene in rng.choices(list(weights), list(weights.values()), k=rng.choice([1, 1, 2, 2, 3])):
        with code.helper() if code.chance(0.15) else contextlib.nullcontext():
            scene(code)
    while not code.slip_labels:
        accesses.reads(code)
    if not code.backward and code.chance(0.04):
        accesses.spare_lanes_return(code)
    return code
