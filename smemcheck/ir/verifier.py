"""The verifier checks what the analysis assumes of the IR. A violation is a bug in a front end."""

from collections.abc import Iterator

from smemcheck.ir import program as ir
from smemcheck.ir.builtin import ELEMENT_ROLES

_OPERAND_COUNTS: dict[ir.Opcode, int] = {"copy": 1, "not": 1, "field": 1, "part": 1, "where": 3}
_ARGUMENTS = {"load": {"a"}, "store": {"a", "t"}, "window": {"dst", "src"}, "push": {"s", "has_value"}}


def violations(build: ir.Build) -> Iterator[str]:
    for function in build.functions:
        found = [*_of_function(function), *_of_block(function.body, is_in_loop=False)]
        if not set(function.helpers) <= set(build.functions):
            found.append("it calls a function that its build lacks")
        yield from (f"in `{function.name}`, {each}" for each in found)


def _of_function(function: ir.Function) -> Iterator[str]:
    operations = function.operations
    if [each.step for each in operations] != list(range(len(operations))):
        yield "the steps do not count its operations"
    if not {each.operation for each in (*function.forward, *(function.adjoint or ()))} <= set(operations):
        yield "a pass invokes an operation that its body lacks"
    if any(value.allocated and value not in function.variables for value in function.made_by):
        yield "an operation makes a shared tile that the function does not allocate"
    defined = set(function.parameters)
    later = {value for each in function.statements for value in ir.results_of(each)} - function.mutable
    for statement in function.statements:
        # C++ gets some results as operands, and a loop's condition is computed inside it.
        defined.update(ir.results_of(statement))
        for value in () if isinstance(statement, ir.Loop) else ir.inputs_of(statement):
            if value in later and value not in defined and value.constant is None:
                yield f"`{value.name or 'a value'}` is used before its definition"


def _of_block(block: ir.Block, *, is_in_loop: bool) -> Iterator[str]:
    for statement in block:
        match statement:
            case ir.If():
                yield from _of_block(statement.then + statement.otherwise, is_in_loop=is_in_loop)
            case ir.Loop():
                if (statement.condition is None) != bool(statement.counter and statement.iterator):
                    yield "a loop needs a condition, or else a counter and an iterator"
                yield from _of_block(statement.test + statement.body, is_in_loop=True)
            case ir.Jump() if not is_in_loop:
                yield f"a `{statement.kind}` is outside any loop"
            case ir.Assign() if statement.is_whole and not statement.operands:
                yield "an assignment lacks its value"
            case ir.Compute(opcode, operands) if _OPERAND_COUNTS.get(opcode, len(operands)) != len(operands):
                yield f"`{opcode}` has {len(operands)} operands"
            case ir.TileOperation():
                if lacking := _ARGUMENTS.get(statement.role, set()) - statement.arguments.keys():
                    yield f"`{statement.name}` lacks the argument `{min(lacking)}`"
                needs_tile = statement.builtin.is_view or statement.role in ELEMENT_ROLES
                if needs_tile and not any(each.tile for each in statement.operands[:1]):
                    yield f"the first operand of `{statement.name}` is no tile"
