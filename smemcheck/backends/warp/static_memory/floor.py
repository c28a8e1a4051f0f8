"""Static memory that is certain without a compile. Linking a large Cholesky's adjoint takes minutes."""

from collections.abc import Iterator

from smemcheck.backends.warp.adapter.compiling import compiler
from smemcheck.ir.program import Function, Operation, walk


def in_backward(kernel: Function) -> int:
    """The adjoint of a Cholesky has two static matrices. Calls can share them, so only the largest counts."""
    if not compiler.CHOLESKY_HAS_ADJOINT:
        return 0
    factors = [each.results[0].tile for each in _always_differentiated(kernel) if each.name == "tile_cholesky"]
    return max((2 * tile.dense_bytes for tile in factors if tile), default=0)


def _always_differentiated(kernel: Function) -> Iterator[Operation]:
    reached = [kernel]
    for function in reached:
        if function.custom_grad is None and function.adjoint is not None:
            for operation in _unconditional(function):
                yield operation
                if operation.callee and not operation.is_grad and operation.callee not in reached:
                    reached.append(operation.callee)


def _unconditional(function: Function) -> Iterator[Operation]:
    """The compiler drops what a constant condition leads around, so nothing counts in a branch or after a return."""
    for statement in function.body:
        if any(isinstance(each, Operation) and each.name == "return" for each in walk([statement])):
            return
        if isinstance(statement, Operation):
            yield statement
