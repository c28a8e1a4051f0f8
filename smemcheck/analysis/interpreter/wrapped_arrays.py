"""This module interprets an array that `wp.array(ptr=...)` makes from an address in shared memory."""

import functools
import re
from collections.abc import Mapping

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.arithmetic import limited
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.values import AbstractValue, Bundle, part_key
from smemcheck.analysis.events import Context, PointerUse
from smemcheck.analysis.interpreter import pointers
from smemcheck.analysis.interpreter.address_space import WrappedArray
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.native import BYTES
from smemcheck.ir.program import FLAT, Compute, Function, Operation, inputs_of
from smemcheck.ir.values import Value

_ONE_PART = re.compile(r"^(?:\.component_ref\((\d+)\)|\.(\w+))$")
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
    if statement.opcode == "array" and (element := statement.results[0].element):
        array = WrappedArray(first, list(map(run.as_number, operands[1:])), element)
        key = lanes.key_of(lanes.mix(repr(element), *(each.value_hash for each in (first, *array.shape))))
        memory.arrays[f"shared {key}"] = array
        run.write(statement.results[0], Bundle(f"shared {key}", first), state)
        return True
    bundle, found = operands[0], None
    if isinstance(bundle, Bundle) and bundle.name in memory.arrays and statement.effect not in ("query", "sample"):
        found = _access(run, context, statement, bundle, list(map(run.as_number, operands[1:])))
    else:
        pointers.lose(run, context, first, "its array is not followed", writes=statement.effect != "read")
    for result in statement.results:
        run.write(result, limited(found or run.opaque(), result.scalar), state)
    return True


def _access(run: Run, context: Context, statement: Compute, bundle: Bundle, rest: list[Number]) -> Number | None:
    array, kind, function = run.memory.arrays[bundle.name], statement.effect, run.frame.function
    count = 1 if FLAT in statement.labels else statement.operands[0].array_rank
    address = _address(array, [*bundle.indices, *rest[:count]], wraps=not function.native)
    parts, named = [range(array.element.size)], array.element.parts
    if kind not in ("read", "write", "atomic"):
        return address
    if BYTES in statement.labels:
        address, parts = numbers.add(address, rest[count]), [range(int(rest[count + 1].offset))]
    elif label := "".join(set(statement.labels) - {FLAT}):
        if (name := _part_named(named, _ONE_PART.sub(r"\1\2", label))) is None:
            pointers.lose(run, context, address, "which part of the element it writes is not followed")
            return None
        parts = [name]
    elif kind == "read" and named:
        used = [_part_named(named, each) for each in _parts_used(function, statement.results[0])]
        parts = parts if None in used or not used else list(dict.fromkeys(filter(None, used)))
    for part in parts:
        use = PointerUse(len(part), min(len(part) & -len(part), _WORD), False)
        start = numbers.add(address, exact(part.start))
        found = pointers.touch(run, context, kind, start, use, rest[-1] if kind == "write" else None)
    return found


def _part_named(parts: Mapping[str, range], name: str) -> range | None:
    return parts.get(name) or parts.get(part_key(name))


@functools.lru_cache(maxsize=256)
def _parts_used(function: Function, element: Value) -> tuple[str, ...]:
    """Warp spells `a[i].x` as a load of the whole element. An empty name stands for any other use."""
    names: list[str] = []
    for user in (each for each in function.statements if element in inputs_of(each)):
        opcode = user.opcode if isinstance(user, Compute) and user.operands[0] is element else None
        if not isinstance(user, Compute) or opcode not in ("copy", "field", "extract"):
            names.append("")
        elif opcode == "copy":
            names += _parts_used(function, user.results[0])
        else:
            names.append("".join(user.labels) or ",".join(str(each.constant) for each in user.operands[1:]))
    return tuple(names)


def _address(array: WrappedArray, indices: list[Number], *, wraps: bool) -> Number:
    """If there are too few indices, the last counts the elements of all the axes that are left."""
    element = exact(0)
    for axis, (index, length) in enumerate(zip(indices, array.shape, strict=False)):
        if wraps and index.is_exact and not lanes.everywhere(index.low >= 0):
            index = numbers.select(numbers.less(index, exact(0)), numbers.add(index, length), index)
        for each in array.shape[axis : None if axis + 1 == len(indices) else axis + 1] if axis else ():
            element = numbers.multiply(element, each)
        element = numbers.add(element, index)
    return numbers.add(array.address, numbers.scaled(element, array.element.size))


def length(run: Run, array: Bundle, axis: int) -> Number | None:
    """`array` may also be the shape of one."""
    found = run.memory.arrays.get(array.name.removesuffix(".shape"))
    return None if found is None else [*found.shape[len(array.indices) + axis :], exact(0)][0]
