"""This module finds what lets a long loop be sampled: its iteration count, and its induction variables."""

from typing import Any

import numpy as np

from smemcheck.backends.triton.addresses.flow import yielded
from smemcheck.backends.triton.addresses.ir import Operation
from smemcheck.backends.triton.addresses.values import Pointer, predicate


def steady_variables(loop: Operation) -> list[bool]:
    """Tell, for each variable that a loop carries, whether every iteration adds the same amount to it."""
    body = loop.regions[-1][0]
    carried = body.arguments[1:] if loop.name == "scf.for" else body.arguments
    varying = set(body.arguments)
    makers = {}
    for operation in body.operations:
        makers.update(dict.fromkeys(operation.results, operation))
        if operation.regions or not varying.isdisjoint(operation.operands):
            varying.update(operation.results)

    def is_step_from(value: int, variable: int) -> bool:
        while value != variable:
            maker = makers.get(value)
            if maker is None or maker.name not in ("arith.addi", "arith.subi", "tt.addptr"):
                return False
            value, step = maker.operands
            if maker.name == "arith.addi" and step in varying:
                value, step = step, value
            if step in varying:
                return False
        return True

    return [is_step_from(value, variable) for value, variable in zip(yielded(loop, -1), carried, strict=False)]


def advanced(before: Any, after: Any, iterations: int) -> Any:
    """Return a steady variable, `iterations` iterations after the one that took it from `before` to `after`."""
    if before is None or after is None:
        return None
    if before is after:
        return after
    if isinstance(after, Pointer):
        return Pointer(after.parameter, advanced(before.offset, after.offset, iterations))
    return None if after.dtype == np.bool_ else after + (after - before) * np.int64(iterations).astype(after.dtype)


def sampled_iterations(count: int) -> list[int]:
    """The last iteration is often masked off in part, so the one before it is taken too."""
    return sorted({iteration for iteration in (0, 1, count // 2, count - 2, count - 1) if 0 <= iteration < count})


def counter_test(loop: Operation) -> Operation | None:
    """Return the comparison of a `while` loop that does nothing before its body but compare two values."""
    head = loop.regions[0][0]
    condition, *passed = yielded(loop, 0)
    test = head.operations[0]
    is_plain = len(head.operations) == 2 and test.name == "arith.cmpi" and test.results == [condition]
    return test if is_plain and passed == head.arguments else None


def iterations_left(test: Operation, before: list[Any], after: list[Any]) -> int | None:
    """Count the iterations left that pass `test`, whose steady operands one took from `before` to `after`."""
    which = predicate(test)
    if which not in ("slt", "sle", "sgt", "sge") or any(value is None for value in (*before, *after)):
        return None
    sign = 1 if which[1] == "l" else -1
    earlier, gap = (sign * (int(right) - int(left)) + (which[2] == "e") for left, right in (before, after))
    if earlier <= gap:
        return None
    iterations = max(0, -(-gap // (earlier - gap)))
    for first, second in zip(before, after, strict=True):
        limits = np.iinfo(second.dtype)
        if not limits.min <= int(second) + (int(second) - int(first)) * iterations <= limits.max:
            return None  # the counter wraps before the test fails
    return iterations
