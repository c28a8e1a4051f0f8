"""This module finds when each of a function's shared tiles is in use."""

from smemcheck.ir.program import Function, Operation, TileOperation
from smemcheck.ir.values import Value
from smemcheck.model.frames import Life


def lifetimes(function: Function, owners: dict[Value, set[Value]]) -> dict[Value, Life]:
    """Return the steps that touch each owning tile, through its views too."""
    loop_ends = {loop: operation.step for operation in function.operations for loop in operation.loops}
    lives: dict[Value, Life] = {}
    for operation in function.operations:
        for owner in {each for value in operation.operands + operation.results for each in owners.get(value, ())}:
            # A tile from outside a loop is needed again on the loop's next iteration.
            maker = function.made_by.get(owner, operation)
            needed_until = [loop_ends[loop] for loop in operation.loops if loop not in maker.loops]
            life = lives.get(owner, Life(maker.step, maker.step))
            lives[owner] = Life(life.first, max(life.last, operation.step, *needed_until))
    return lives


def accumulated_values(function: Function) -> set[Value]:
    """Return the results whose only use is to be added to another tile."""
    uses: dict[Value, list[Operation]] = {}
    for operation in function.operations:
        for operand in operation.operands:
            if operand.owns_shared and function.made_by.get(operand) is not operation:
                uses.setdefault(operand, []).append(operation)
    sums = {each for each in function.operations if isinstance(each, TileOperation) and each.builtin.trait == "adds"}
    return {value for value, found in uses.items() if len(found) == 1 and found[0] in sums}
