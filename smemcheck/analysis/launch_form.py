"""This module finds a kernel that is written for one block a row, and gets a plain launch whose blocks are no rows.

It needs no run, only the IR and the grid.
"""

from collections.abc import Iterator

from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.slicing.dependence import Dependence
from smemcheck.analysis.slicing.slicer import Slicer
from smemcheck.ir import program as ir
from smemcheck.ir.values import Value
from smemcheck.model.threads import OtherBlock, Site


def rows_that_are_no_blocks(kernel: ir.Function, slicer: Slicer, launch: Launch) -> Iterator[OtherBlock]:
    extents = launch.extents
    indices = next((each for each in kernel.computed_by.values() if each.opcode == "tid" and each.results[1:]), None)
    if launch.is_tiled or not extents or indices is None or launch.block_dim == 1:
        return
    lane = indices.results[-1]
    if lane not in kernel.used:
        return
    shared = next((each for each in kernel.operations if _spans_the_block(each, slicer)), None)
    if shared is None:
        return
    site = Site(shared.span, shared.name)
    if len(indices.results) > len(extents):  # so the thread's index is 0 in all
        yield OtherBlock(site, "witness", "rank", launch.block_dim, len(extents), indices.span)
    elif (row := extents[len(indices.results) - 1]) not in (None, launch.block_dim) and _has_leader(kernel, lane):
        yield OtherBlock(site, "witness", "row-length", launch.block_dim, row or 0, indices.span)


def _spans_the_block(operation: ir.Operation, slicer: Slicer) -> bool:
    if isinstance(operation, ir.Call):
        return any(each.role == "lanes" for f in slicer.call_graph.reachable(operation.callee) for each in f.operations)
    return operation.role == "lanes"


def _has_leader(kernel: ir.Function, lane: Value) -> bool:
    """Say whether the first thread of each row stores what came of a tile, which is then the row's result."""
    dependence = Dependence(kernel)
    for branch in (each for each in kernel.statements if isinstance(each, ir.If)):
        test = kernel.computed_by.get(branch.condition)
        if (
            test
            and test.labels == ("==",)
            and lane in test.operands
            and any(each.constant == 0 for each in test.operands)
        ):
            stores = [each.span for each in ir.walk(branch.then) if isinstance(each, ir.Compute) and each.span]
            if any(map(dependence.stores_from_a_tile, stores)):
                return True
    return False
