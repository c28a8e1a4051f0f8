"""This module finds when each of a function's shared tiles is in use."""

from smemcheck.ir.program import Function, Operation, ThreadOperation, TileOperation, changed_by
from smemcheck.ir.values import Value
from smemcheck.model.frames import Life


def lifetimes(function: Function) -> dict[Value, Life]:
    """Return the steps that touch each owning tile, through its views too."""
    loop_ends = {loop: operation.step for operation in function.operations for loop in operation.loops}
    owners: dict[Value, set[Value]] = {value: {value} for value in function.variables if value.owns_shared}
    lives: dict[Value, Life] = {}
    for operation in function.operations:
        read = {owner for operand in operation.operands for owner in owners.get(operand, ())}
        for alias in _aliases(operation):
            owners.setdefault(alias, set()).update(read)
        for owner in read | {result for result in operation.results if result.owns_shared}:
            # A tile from outside a loop is needed again on the loop's next iteration.
            born_in = function.made_by[owner].loops if owner in function.made_by else ()
            needed_until = [loop_ends[loop] for loop in operation.loops if loop not in born_in]
            life = lives.get(owner, Life(operation.step, operation.step))
            lives[owner] = Life(life.first, max(life.last, operation.step, *needed_until))
    return lives


def _aliases(operation: Operation) -> list[Value]:
    """Return the values through which the operation's operands can be reached afterwards."""
    if isinstance(operation, ThreadOperation) and operation.opcode == "tuple":
        return list(operation.results)
    return [each for each in operation.results + changed_by(operation) if each.is_view]


def accumulated_values(function: Function) -> set[Value]:
    """Return the results whose only use is to be added to another tile."""
    uses: dict[Value, list[Operation]] = {}
    for operation in function.operations:
        for operand in operation.operands:
            if operand.owns_shared and function.made_by.get(operand) is not operation:
                uses.setdefault(operand, []).append(operation)
    sums = {each for each in function.operations if isinstance(each, TileOperation) and each.builtin.trait == "adds"}
    return {value for value, found in uses.items() if len(found) == 1 and found[0] in sums}
