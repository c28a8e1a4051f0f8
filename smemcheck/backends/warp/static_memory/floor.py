"""Some static memory is certain without a compile. Linking a large Cholesky's adjoint takes minutes."""

from collections.abc import Iterator

from smemcheck.backends.warp.adapter.compiling import compiler
from smemcheck.ir.program import Call, Function, Operation, Return, walk
from smemcheck.support.call_graph import CallGraph


def in_backward(kernel: Function) -> int:
    """The adjoint of a Cholesky has two static matrices. Calls can share them, so only the largest counts."""
    if not compiler.CHOLESKY_HAS_ADJOINT:
        return 0
    reached = CallGraph.explore(kernel, _always_called).reachable(kernel)
    operations = [each for function in reached for each in _always_differentiated(function)]
    factors = [each.results[0].tile for each in operations if each.name == "tile_cholesky"]
    return max((2 * tile.dense_bytes for tile in factors if tile), default=0)


def _always_called(function: Function) -> list[Function]:
    return [each.callee for each in _always_differentiated(function) if isinstance(each, Call) and not each.is_grad]


def _always_differentiated(function: Function) -> Iterator[Operation]:
    """The compiler drops what a constant condition leads around, so nothing counts in a branch or after a return."""
    for statement in () if "adjoint" in function.overrides or function.adjoint is None else function.body:
        if any(isinstance(each, Return) for each in walk((statement,))):
            return
        if isinstance(statement, Operation):
            yield statement
