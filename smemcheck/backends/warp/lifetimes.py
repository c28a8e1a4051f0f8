"""When each of a function's shared tiles is in use."""

from smemcheck.backends.warp.ir import Operation, Routine, Value


def lifetimes(routine: Routine) -> dict[Value, tuple[int, int]]:
    """The first and last step that touch each owning tile, through its views too."""
    loop_ends = {loop: operation.step for operation in routine.operations for loop in operation.loops}
    owners: dict[Value, set[Value]] = {value: {value} for value in routine.variables if value.owns_shared}
    lives: dict[Value, tuple[int, int]] = {}
    for operation in routine.operations:
        read = {owner for operand in operation.operands for owner in owners.get(operand, ())}
        aliases = [*operation.results, *(operation.operands[:1] if operation.name == "assign" else ())]
        for alias in aliases:
            if operation.name == "tuple" or (alias.tile and alias.tile.shared and not alias.tile.owner):
                owners.setdefault(alias, set()).update(read)
        for owner in read | {result for result in operation.results if result.owns_shared}:
            # A tile from outside a loop is needed again on the loop's next turn.
            born_in = owner.made_by.loops if owner.made_by else ()
            last = max([operation.step, *(loop_ends[loop] for loop in operation.loops if loop not in born_in)])
            first, known_last = lives.get(owner, (operation.step, last))
            lives[owner] = (first, max(last, known_last))
    return lives


def accumulated_values(routine: Routine) -> set[Value]:
    """The results whose only use is to be added to another tile."""
    uses: dict[Value, list[Operation]] = {}
    for operation in routine.operations:
        for operand in operation.operands:
            if operand.owns_shared and operand.made_by is not operation:
                uses.setdefault(operand, []).append(operation)
    return {value for value, found in uses.items() if [each.name for each in found] in (["add"], ["add_inplace"])}
