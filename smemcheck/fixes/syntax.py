"""This module answers small questions about syntax trees, which need no context."""

import ast
import itertools


def callee(node: ast.AST | None) -> str:
    """Return the last part of a callee's name, or nothing. `FunctionScope.builtin` knows whether that is Warp's."""
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return name
    return ""


def is_kernel(function: ast.FunctionDef) -> bool:
    return any("kernel" in ast.unparse(getattr(each, "func", each)) for each in function.decorator_list)


def names_in(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def bound_in(*nodes: ast.AST) -> set[str]:
    found = (each for node in nodes for each in ast.walk(node))
    return {each.id for each in found if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def arguments_of(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def argument(call: ast.Call, name: str, position: int) -> ast.expr | None:
    by_name = (each.value for each in call.keywords if each.arg == name)
    return call.args[position] if position < len(call.args) else next(by_name, None)


def indices_of(subscript: ast.Subscript) -> list[ast.expr]:
    return subscript.slice.elts if isinstance(subscript.slice, ast.Tuple) else [subscript.slice]


def base_of(node: ast.expr) -> ast.expr:
    """Return the `a` of `a.b[i].c`."""
    return base_of(node.value) if isinstance(node, ast.Subscript | ast.Attribute) else node


def assigned_name(statement: ast.AST) -> str:
    """Return the `name` of `name = value`, or nothing."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return ""


def reads_memory(node: ast.AST) -> bool:
    """Say whether it is a subscript, other than of a shape."""
    if not isinstance(node, ast.Subscript):
        return False
    return not (isinstance(node.value, ast.Attribute) and node.value.attr == "shape")


def unused_name(wanted: str, taken: set[str]) -> str:
    candidates = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    return next(name for name in candidates if name not in taken)
