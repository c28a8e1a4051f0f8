"""This module finds, from the IR alone, the accesses to global arrays that can take part in a race.

Those are all stores and atomics, and the loads from an array that something writes.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from smemcheck.ir.program import Assign, Call, Compute, Function, Statement, TileOperation
from smemcheck.ir.values import Value
from smemcheck.support.call_graph import CallGraph


class Root(NamedTuple):
    """An array goes back to a parameter or a variable of its function, through these fields of structs."""

    value: Value
    fields: tuple[str, ...] = ()


def root_of(function: Function, value: Value) -> Root:
    fields: tuple[str, ...] = ()
    while (source := function.computed_by.get(value)) and source.opcode in ("copy", "subarray", "field"):
        value, fields = source.operands[0], (*source.labels, *fields)
    return Root(value, fields)


def is_array_access(statement: Statement) -> bool:
    return type(statement) is Compute and statement.effect in ("read", "write", "atomic")


class ArrayUses:
    def __init__(self, call_graph: CallGraph[Function], also_written: Collection[Value] = ()) -> None:
        """`also_written` are parameters of a kernel that another of its parameters writes."""
        functions = [each for group in call_graph.groups_callees_first() for each in group]
        self._written: dict[Function, set[Root]] = {each: set() for each in functions}
        for function in functions:
            self._written[function] = set(self._writes_of(function))
            self._written[function] |= {Root(each) for each in function.parameters if each in also_written}
        # A helper's load matters as soon as one of its callers passes it an array that is written.
        for function in reversed(functions):
            for call, parameter, passed in _passed_by(function):
                length = len(passed.fields)
                self._written[call.callee].update(
                    Root(parameter, each.fields[length:])
                    for each in list(self._written[function])
                    if each.value is passed.value and each.fields[:length] == passed.fields
                )
        self._accesses: dict[Function, list[Statement]] = {each: [] for each in functions}
        for function in functions:
            self._accesses[function] = [each for each in function.statements if self._matters(function, each)]

    def is_written(self, function: Function, parameter: Value) -> bool:
        return Root(parameter) in self._written[function]

    def accesses_in(self, function: Function) -> list[Statement]:
        """Return those of its own that matter, and the calls that lead to more."""
        return self._accesses.get(function, [])  # the graph lacks the adjoint of a snippet

    def _writes_of(self, function: Function) -> Iterator[Root]:
        for each in function.statements:
            if type(each) is Assign and each.target.array_rank:  # two buffers that take turns are both written
                yield from (root_of(function, value) for value in (each.target, *each.operands))
            elif type(each) is Compute and each.effect in ("write", "atomic"):
                yield root_of(function, each.operands[0])
            elif isinstance(each, TileOperation) and each.role == "store" and "a" in each.arguments:
                yield root_of(function, each.arguments["a"])
        for call, parameter, passed in _passed_by(function):
            inner = (each for each in self._written[call.callee] if each.value is parameter)
            yield from (Root(passed.value, passed.fields + each.fields) for each in inner)

    def _matters(self, function: Function, statement: Statement) -> bool:
        if isinstance(statement, Call):
            return bool(self._accesses[statement.callee])
        if type(statement) is not Compute or not is_array_access(statement):
            return False
        return root_of(function, statement.operands[0]) in self._written[function]


def _passed_by(function: Function) -> Iterator[tuple[Call, Value, Root]]:
    for call in function.operations:
        if isinstance(call, Call):
            for parameter, operand in zip(call.callee.parameters, call.operands, strict=False):
                if parameter.scalar is None and parameter.tile is None:
                    yield call, parameter, root_of(function, operand)
