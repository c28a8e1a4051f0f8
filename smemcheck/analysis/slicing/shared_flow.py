"""This module finds, from the IR alone, the statements that an address in shared memory can get to.

Only those need to be interpreted as possible accesses to it. A helper is judged once, for all its callers.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from smemcheck.ir import program as ir
from smemcheck.ir.native import PointerAccess, SharedAddress, TileAddress, Unfollowed
from smemcheck.ir.values import Value


def statements_reached(functions: Iterable[ir.Function]) -> set[ir.Statement]:
    """Return those that access memory through such an address, wrap it in an array, or hand it to unknown code."""
    every = [
        each
        for function in functions
        for each in (function, *(function.native.bodies.values() if function.native else ()))
    ]
    natives = (each for function in every if function.native for each in function.statements)
    pending = [each.results[0] for each in natives if isinstance(each, SharedAddress | TileAddress)]
    if not pending:
        return set()
    targets = defaultdict[Value, list[Value]](list)
    for source, target in (edge for function in every for each in function.statements for edge in _edges(each)):
        targets[source].append(target)
    reached = set(pending)
    while pending:
        new = set(targets[pending.pop()]) - reached
        reached |= new
        pending += new
    return {each for function in every for each in function.statements if not reached.isdisjoint(_addresses(each))}


def _edges(statement: ir.Statement) -> Iterator[tuple[Value, Value]]:
    if isinstance(statement, ir.Compute):
        is_carried = statement.effect == "none" and statement.opcode not in ("compare", "len")
        if is_carried and statement.labels != ("shape",):
            yield from ((source, target) for source in statement.operands for target in statement.results)
    elif isinstance(statement, ir.Assign):
        yield from ((source, statement.target) for source in statement.operands)
    elif isinstance(statement, ir.Loop) and statement.iterator and statement.counter:
        yield statement.iterator, statement.counter
    elif isinstance(statement, ir.Call):
        callee = statement.callee
        for parameter, operand in zip(callee.parameters, statement.operands, strict=False):
            yield operand, parameter
            yield from [(parameter, operand)] * parameter.by_reference
        returned = (value for each in callee.statements if isinstance(each, ir.Return) for value in each.operands)
        yield from ((source, target) for source in returned for target in statement.results)


def _addresses(statement: ir.Statement) -> tuple[Value, ...]:
    if isinstance(statement, ir.Compute):
        if statement.effect == "write":  # an address that is stored is out of sight from then on
            return statement.operands[0], statement.operands[-1]
        is_use = statement.effect != "none" or statement.opcode in ("array", "element_address")
        return statement.operands[:is_use]
    if isinstance(statement, ir.TileOperation):
        return tuple(each for each in statement.arguments.values() if each.array_rank)
    return statement.operands if isinstance(statement, PointerAccess | Unfollowed) else ()
