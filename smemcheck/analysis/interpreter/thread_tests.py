"""This module finds the tests by which threads share out a range: `lane < n`, or a loop from `lane` to `n`."""

from collections import defaultdict
from collections.abc import Iterable

from smemcheck.ir import program as ir
from smemcheck.ir.program import Assign, Compute, Function, Loop, Statement
from smemcheck.ir.values import Value
from smemcheck.model.gpus import WARP_SIZE

_SHIFTS = ("copy", "cast", "add", "sub", "range")
_ORDERINGS = (("<",), (">",), ("<=",), (">=",))
_CLAMPS = ("min", "max", "clamp", "where", "mul")


def thread_tests(function: Function) -> dict[Statement, Value]:
    """Return each with the position that it tests, if that goes on to index something."""
    if function.native:
        return {}
    users = defaultdict[Value, list[Statement]](list)
    for statement in function.statements:
        for value in ir.inputs_of(statement):
            users[value].append(statement)
    indices = [each.results[-1] for each in function.computed_by.values() if each.opcode == "tid"]
    positions = _spread(indices or [each for each in function.parameters if each.is_integral], users, _SHIFTS)
    found: dict[Statement, Value] = {}
    for each in function.statements if positions else ():
        if type(each) is Loop and each.counter and each.counter in positions:
            found[each] = each.counter
        elif type(each) is Compute and each.labels in _ORDERINGS and all(side.is_integral for side in each.operands):
            found.update((each, position) for position in reversed(each.operands) if position in positions)
    return {
        test: position
        for test, position in found.items()
        if _is_an_index(position, users, _guarded_by(test, users))
        and not any(_fills_in(function, each, position, users) for each in users[position])
    }


def _spread(first: Iterable[Value], users: defaultdict[Value, list[Statement]], through: tuple[str, ...]) -> set[Value]:
    found, pending = set[Value](), list(first)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            for user in users[value]:
                if type(user) in (Assign, Loop) or (type(user) is Compute and user.opcode in through):
                    pending += ir.results_of(user) + ir.changed_by(user)
    return found


def _guarded_by(test: Statement, users: defaultdict[Value, list[Statement]]) -> set[Statement] | None:
    """Return all that a test decides on, if that is just one branch that no thread jumps out of."""
    branches = [each for result in ir.results_of(test) for each in users[result]]
    # Warp merges the variables that a branch sets with a `where` on its test.
    sets_integer = any(each.is_integral for user in branches for each in ir.results_of(user))
    branches = [each for each in branches if not (type(each) is Compute and each.opcode == "where")]
    if type(test) is Loop or sets_integer or len(branches) != 1 or type(branch := branches[0]) is not ir.If:
        return None
    inside = set(ir.walk(branch.then + branch.otherwise))
    return None if any(isinstance(each, ir.Jump | ir.Return | Assign) for each in inside) else inside


def _is_an_index(position: Value, users: defaultdict[Value, list[Statement]], among: set[Statement] | None) -> bool:
    def indexes(user: Statement, value: Value) -> bool:
        if among is not None and user not in among:
            return False
        if isinstance(user, Compute):
            indices = user.operands[1:] if user.effect == "read" else user.operands[1:-1]
            return value in indices if user.effect != "none" else user.opcode == "subarray"
        return isinstance(user, ir.Call) or (isinstance(user, ir.TileOperation) and value in user.indices)

    return any(indexes(user, each) for each in _spread([position], users, _SHIFTS + _CLAMPS) for user in users[each])


def _fills_in(function: Function, user: Statement, position: Value, users: defaultdict[Value, list[Statement]]) -> bool:
    """Say whether it reaches a block's length further on, as a loop does that is unrolled by hand."""
    if type(user) is not Compute or user.opcode != "add":
        return False
    if any(type(each) is Assign and each.target is position for each in users[user.results[0]]):
        return False  # that is the loop's own step
    counters = {each.counter for each in function.statements if type(each) is Loop}

    def leaves(value: Value) -> list[Value | Compute]:
        source = function.computed_by.get(value)
        if source is None or value.constant is not None:
            return [value]
        return (
            [leaf for each in source.operands for leaf in leaves(each)]
            if source.opcode in ("mul", "copy", "cast")
            else [source]
        )

    def is_length(leaf: Value | Compute) -> bool:
        return leaf.opcode == "block_dim" if isinstance(leaf, Compute) else abs(leaf.constant or 0) >= WARP_SIZE

    def is_plain(leaf: Value | Compute) -> bool:
        return is_length(leaf) or (isinstance(leaf, Value) and (leaf in counters or leaf.constant is not None))

    parts = [leaf for each in user.operands if each is not position for leaf in leaves(each)]
    return any(map(is_length, parts)) and all(map(is_plain, parts))
