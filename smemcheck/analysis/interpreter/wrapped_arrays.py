"""This module interprets an array that `wp.array(ptr=...)` makes from an address in shared memory."""

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.arithmetic import limited
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.values import AbstractValue, Bundle
from smemcheck.analysis.events import PointerUse
from smemcheck.analysis.interpreter import pointers
from smemcheck.analysis.interpreter.address_space import WrappedArray
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.native import BYTES
from smemcheck.ir.program import FLAT, Compute, Operation

_WORD = 4  # the alignment that a vector or a struct is taken to need


def compute(run: Run, statement: Compute, operands: list[AbstractValue], state: State) -> bool:
    """Interpret a statement that an address in shared memory can get to, and say whether it did."""
    memory, first = run.memory, run.as_number(operands[0])
    operation = Operation(name=statement.name, span=statement.span or run.frame.function.span)
    context = run.context(operation, state.path)
    if statement.effect == "write":
        pointers.lose(run, context, operands[-1], "an address in shared memory is stored, and not followed from there")
    if not first.sources & memory.sources:
        return False
    if statement.opcode == "array":
        array = WrappedArray(first, list(map(run.as_number, operands[1:])), statement.results[0].itemsize)
        key = lanes.key_of(lanes.mix(array.itemsize, *(each.value_hash for each in (first, *array.shape))))
        memory.arrays[f"shared {key}"] = array
        run.write(statement.results[0], Bundle(f"shared {key}", first), state)
        return True
    bundle, kind = operands[0], statement.effect
    writes, found = kind != "read", None
    if not isinstance(bundle, Bundle) or bundle.name not in memory.arrays or kind in ("query", "sample"):
        pointers.lose(run, context, first, "its array is not followed", writes=writes)
    else:
        array, rest = memory.arrays[bundle.name], list(map(run.as_number, operands[1:]))
        count = 1 if FLAT in statement.labels else statement.operands[0].array_rank
        address = _address(array, [*bundle.indices, *rest[:count]], wraps=not run.frame.function.native)
        size = array.itemsize
        if BYTES in statement.labels:
            address, size = numbers.add(address, rest[count]), int(rest[count + 1].offset)
        if kind == "none":
            found = address
        elif set(statement.labels) - {FLAT, BYTES}:
            pointers.lose(run, context, address, "which part of the element it writes is not followed")
        else:
            use = PointerUse(size, min(size & -size, _WORD), False)
            found = pointers.touch(run, context, kind, address, use, rest[-1] if kind == "write" else None)
    for result in statement.results:
        run.write(result, limited(found or run.opaque(), result.scalar), state)
    return True


def _address(array: WrappedArray, indices: list[Number], *, wraps: bool) -> Number:
    """If there are too few indices, the last counts the elements of all the axes that are left."""
    element = exact(0)
    for axis, (index, length) in enumerate(zip(indices, array.shape, strict=False)):
        if wraps and index.is_exact and not lanes.everywhere(index.low >= 0):
            index = numbers.select(numbers.less(index, exact(0)), numbers.add(index, length), index)
        for each in array.shape[axis : None if axis + 1 == len(indices) else axis + 1] if axis else ():
            element = numbers.multiply(element, each)
        element = numbers.add(element, index)
    return numbers.add(array.address, numbers.scaled(element, array.itemsize))


def length(run: Run, array: Bundle, axis: int) -> Number | None:
    """`array` may also be the shape of one."""
    found = run.memory.arrays.get(array.name.removesuffix(".shape"))
    return None if found is None else [*found.shape[len(array.indices) + axis :], exact(0)][0]
