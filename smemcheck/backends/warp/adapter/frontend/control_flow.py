"""These hooks watch the front end open and close branches and loops, and write what is no call."""

import ast
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.frontend.regions import (
    Assignment,
    Branch,
    Inline,
    PartStore,
    Trace,
    TracedJump,
    TracedLoop,
)
from smemcheck.backends.warp.adapter.internals import Adjoint, Var

# Before that, `and` and `or` evaluate all their operands.
_SHORT_CIRCUITS = not hasattr(Adjoint, "add_bool_op")
HOOKS: tuple[str, ...] = (
    "begin_if",
    "end_if",
    "begin_else",
    "end_else",
    "begin_for",
    "end_for",
    "begin_while",
    "end_while",
    "add_comp",
)
# Warp resolves the target of a store with these. The last two came with its stores into parts of an element.
HOOKS += tuple(each for each in ("emit_Attribute", "array_slot_reference", "emit_array_slot") if hasattr(Adjoint, each))


class ControlFlow:
    """Each method named `on_X` replaces Warp's `Adjoint.X`, and gets the original as its first argument."""

    def __init__(self, traces: dict[Any, Trace]) -> None:
        self._traces = traces

    def on_begin_if(self, begin: Any, adj: Any, condition: Any) -> None:
        begin(adj, condition)
        trace = self._traces[adj]
        branch = Branch(condition, _test_of(trace))
        trace.block.append(branch)
        trace.open_blocks.append(branch.then)

    def on_begin_else(self, begin: Any, adj: Any, condition: Any) -> None:
        trace = self._traces[adj]
        branch = trace.block[-1]
        # Older releases merge variables between the two sides.
        if not isinstance(branch, Branch) or branch.condition is not condition:
            branch = Branch(condition, _test_of(trace))
            trace.block.append(branch)
        trace.open_blocks.append(branch.otherwise)
        begin(adj, condition)

    def _close(self, end: Any, adj: Any, *arguments: Any) -> None:
        end(adj, *arguments)
        self._traces[adj].open_blocks.pop()

    on_end_if = on_end_else = on_end_for = on_end_while = _close

    def on_begin_for(self, begin: Any, adj: Any, iterator: Any, constant_range: Any = None) -> Any:
        trace = self._traces[adj]
        loop = TracedLoop(getattr(trace.node, "iter", trace.node), iterator=constant_range or iterator)
        trace.block.append(loop)
        trace.open_blocks.append([])  # the call that advances the iterator is part of the loop itself
        loop.counter = begin(adj, iterator) if constant_range is None else begin(adj, iterator, constant_range)
        trace.open_blocks[-1] = loop.body
        return loop.counter

    def on_begin_while(self, begin: Any, adj: Any, test: ast.AST) -> None:
        trace = self._traces[adj]
        loop = TracedLoop(test)
        trace.block.append(loop)
        trace.open_blocks.append(loop.test)
        begin(adj, test)
        loop.condition = trace.results[test]
        trace.open_blocks[-1] = loop.body

    def on_add_comp(self, compare: Any, adj: Any, operators: list[str], left: Any, others: list[Any]) -> Any:
        result = compare(adj, operators, left, others)
        trace = self._traces[adj]
        trace.block.append(Inline("compare", [left, *others], result, tuple(operators), trace.node))
        return result

    def on_emit_Attribute(self, emit: Any, adj: Any, node: ast.Attribute, **keywords: Any) -> Any:
        result = emit(adj, node, **keywords)
        _note_field(self._traces[adj], keywords.get("aggregate"), node, result)
        return result

    def on_array_slot_reference(self, refer: Any, adj: Any, slot: Any, origin: Any) -> Any:
        result = refer(adj, slot, origin)
        self._traces[adj].block.append(Inline("other", [slot.root, *slot.indices], result))
        return result

    def on_emit_array_slot(self, emit: Any, adj: Any, slot: Any, value: Any, operation: str | None = None) -> Any:
        result, trace = emit(adj, slot, value, operation), self._traces[adj]
        trace.block.append(PartStore([slot.root, *slot.indices, value], slot.access, operation, trace.node))
        return result


def _test_of(trace: Trace) -> ast.AST:
    """Return the user's own test behind the branch that is being opened."""
    test = getattr(trace.node, "test", trace.node)
    if hasattr(test, "lineno"):
        return test
    return trace.continues.get(getattr(test, "id", ""), trace.node)


def before(trace: Trace, node: ast.AST) -> None:
    """This is called as the front end starts on a node, whose parent is the innermost of `trace.nodes`."""
    parent = trace.nodes[-1] if trace.nodes else None
    if type(parent) is ast.For and isinstance(node, ast.stmt) and isinstance(parent.target, ast.Name):
        counter = trace.adj.symbols.get(parent.target.id)
        if isinstance(counter, Var) and counter.constant is not None:
            trace.varies_with[counter] = (parent,)
    elif type(parent) is ast.BoolOp and _SHORT_CIRCUITS and node is not parent.values[0]:
        earlier = parent.values[parent.values.index(node) - 1]  # type: ignore[arg-type]
        branch = Branch(trace.results[earlier], earlier)
        trace.block.append(branch)
        trace.open_blocks.append(branch.then if isinstance(parent.op, ast.And) else branch.otherwise)


def after(trace: Trace, node: ast.AST, result: Any) -> None:
    """This is called once the front end has evaluated a node."""
    trace.results[node] = result
    if handler := _AFTER.get(type(node)):
        handler(trace, node, result)


def _after_bool_op(trace: Trace, node: ast.BoolOp, result: Any) -> None:
    if _SHORT_CIRCUITS:
        del trace.open_blocks[1 - len(node.values) :]
    operands = [trace.results[each] for each in node.values]
    trace.block.append(Inline("and" if isinstance(node.op, ast.And) else "or", operands, result))


def _after_attribute(trace: Trace, node: ast.Attribute, result: Any) -> None:
    _note_field(trace, trace.results.get(node.value), node, result)


def _note_field(trace: Trace, whole: Any, node: ast.Attribute, result: Any) -> None:
    if isinstance(whole, Var) and isinstance(result, Var) and result.constant is None and result is not whole:
        trace.block.append(Inline("field", [whole], result, (node.attr,)))


def _after_assert(trace: Trace, node: ast.Assert, result: Any) -> None:
    if isinstance(test := trace.results.get(node.test), Var):
        trace.block.append(Inline("assert", [test], None, node=node))


def _after_jump(trace: Trace, node: ast.Break | ast.Continue, result: Any) -> None:
    trace.block.append(TracedJump(node))


def _after_folding(trace: Trace, node: ast.AST, result: Any) -> None:
    """`wp.static(...)` and `-i` give a new constant on each iteration of an unrolled loop."""
    if (
        isinstance(result, Var)
        and result.constant is not None
        and not isinstance(getattr(node, "operand", 0), ast.Constant)
    ):
        trace.varies_with.setdefault(result, tuple(each for each in trace.nodes if type(each) is ast.For))


def _after_assignment(trace: Trace, node: ast.Assign | ast.AugAssign, result: Any) -> None:
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    if isinstance(target, ast.Attribute | ast.Subscript):
        _note_partial_change(trace, target, node)
    elif isinstance(target, ast.Name) and not hasattr(target, "lineno"):
        tests = [each.test for each in trace.nodes if isinstance(each, ast.If) and hasattr(each.test, "lineno")]
        trace.continues[target.id] = tests[-1] if tests else node
    elif isinstance(node, ast.Assign):
        for name in target.elts if isinstance(target, ast.Tuple) else [target]:
            if isinstance(name, ast.Name) and isinstance(variable := trace.adj.symbols.get(name.id), Var):
                trace.names.setdefault(variable, name.id)


def _note_partial_change(trace: Trace, target: ast.expr, statement: ast.Assign | ast.AugAssign) -> None:
    """Record `v[i] = x` or `state.count += 1`, where that is the thread's own variable and no array or tile."""
    fields, inputs = [], [trace.results.get(statement.value)]
    outermost = innermost = target
    while isinstance(target, ast.Attribute | ast.Subscript):
        innermost = target
        if isinstance(target, ast.Attribute):
            fields.append(target.attr)
        else:
            inputs += [trace.results.get(each) for each in getattr(target.slice, "elts", [target.slice])]
        target = target.value
    variable = trace.adj.symbols.get(getattr(target, "id", None))
    if not isinstance(variable, Var):
        return
    kind = internals.codegen.strip_reference(variable.type)
    for name in reversed(fields):
        if isinstance(kind, internals.codegen.Struct) and name in kind.vars:
            kind = kind.vars[name].type
    is_whole_array_field = isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Attribute)
    is_memory = internals.warp_types.is_array(kind) or isinstance(kind, internals.Tile)
    if is_memory and not (is_whole_array_field and len(inputs) == 1):
        return
    operands = [each for each in inputs if isinstance(each, Var)]
    has_overlapping_parts = internals.warp_types.type_is_transformation(kind)  # `t.p` holds `t[0]`
    part = "" if has_overlapping_parts else _name_of_part(trace, innermost, internals.vector_length(kind))
    sets_part = part and isinstance(statement, ast.Assign) and innermost is outermost and isinstance(inputs[0], Var)
    trace.block.append(Assignment(variable, operands, bool(sets_part), part))


def _name_of_part(trace: Trace, node: ast.expr, vector_length: int) -> str:
    """Return a field's name or a constant index, or nothing if any part may be meant."""
    if isinstance(node, ast.Attribute):
        return node.attr
    index = getattr(trace.results.get(node.slice), "constant", None) if isinstance(node, ast.Subscript) else None
    if type(index) is not int or index < -vector_length:
        return ""
    return str(index + vector_length if index < 0 else index)


_AFTER: dict[type, Any] = {
    ast.BoolOp: _after_bool_op,
    ast.Attribute: _after_attribute,
    ast.Assert: _after_assert,
    ast.Break: _after_jump,
    ast.Continue: _after_jump,
    ast.Call: _after_folding,
    ast.UnaryOp: _after_folding,
    ast.Assign: _after_assignment,
    ast.AugAssign: _after_assignment,
}
