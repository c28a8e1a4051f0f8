"""When each of a function's shared tiles is in use."""

from smemcheck.ir.program import Function, Operation, Value
from smemcheck.model.frames import Life


def lifetimes(function: Function) -> dict[Value, Life]:
    """The steps that touch each owning tile, through its views too."""
    loop_ends = {loop: operation.step for operation in function.operations for loop in operation.loops}
    owners: dict[Value, set[Value]] = {value: {value} for value in function.variables if value.owns_shared}
    lives: dict[Value, Life] = {}
    for operation in function.operations:
        read = {owner for operand in operation.operands for owner in owners.get(operand, ())}
        for alias in _aliases(operation):
            owners.setdefault(alias, set()).update(read)
        for owner in read | {result for result in operation.results if result.owns_shared}:
            # A tile from outside a loop is needed again on the loop's next turn.
            born_in = owner.made_by.loops if owner.made_by else ()
            needed_until = [loop_ends[loop] for loop in operation.loops if loop not in born_in]
            life = lives.get(owner, Life(operation.step, operation.step))
            lives[owner] = Life(life.first, max(life.last, operation.step, *needed_until))
    return lives


def _aliases(operation: Operation) -> list[Value]:
    """The values through which the operation's operands can be reached afterwards."""
    if operation.name == "tuple":
        return operation.results
    written = list(operation.results)
    if operation.name == "assign" and operation.operands:
        written.append(operation.operands[0])
    return [each for each in written if each.tile and each.tile.shared and not each.tile.owner]


def accumulated_values(function: Function) -> set[Value]:
    """The results whose only use is to be added to another tile."""
    uses: dict[Value, list[Operation]] = {}
    for operation in function.operations:
        for operand in operation.operands:
            if operand.owns_shared and operand.made_by is not operation:
                uses.setdefault(operand, []).append(operation)
    return {value for value, found in uses.items() if [each.name for each in found] in (["add"], ["add_inplace"])}
