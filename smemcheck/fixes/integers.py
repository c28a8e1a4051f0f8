"""This module proves things of a Warp function's indices from its text. An answer is False where it proves nothing."""

import ast
import operator
from collections.abc import Callable

from smemcheck.fixes.scope import FunctionScope
from smemcheck.fixes.syntax import argument, bound_in, callee, names_in, reads_memory

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}


def constant(scope: FunctionScope, node: ast.AST, depth: int = 8) -> int | None:
    """Return the value of an expression of literals and of the file's constants."""
    match scope.outer.resolved(node) if depth else None:
        case ast.Constant(int(value)):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return constant(scope, ast.BinOp(ast.Constant(0), ast.Sub(), operand), depth)
        case ast.Call(args=[inner]) as call if scope.builtin(call) in ("constant", "static", "int"):
            return constant(scope, inner, depth - 1)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            one, other = constant(scope, left, depth - 1), constant(scope, right, depth - 1)
            return None if one is None or other is None else _OPERATORS[type(sign)](one, other)
    return None


def range_of(scope: FunctionScope, loop: ast.AST) -> tuple[ast.expr, ast.expr, ast.expr] | None:
    """Return the start, the stop and the step of a loop over a `range`."""
    if isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call) and scope.builtin(loop.iter) == "range":
        match loop.iter.args:
            case [stop]:
                return ast.Constant(0), stop, ast.Constant(1)
            case [start, stop]:
                return start, stop, ast.Constant(1)
            case [start, stop, step]:
                return start, stop, step
    return None


def is_integer(scope: FunctionScope, node: ast.AST, seen: frozenset[str] = frozenset()) -> bool:
    match node:
        case ast.Name(name) if name in scope.parameters:
            return scope.annotation(name).rpartition(".")[2].startswith(("int", "uint"))
        case ast.Name(name) if name in scope.locals:  # Warp lets no variable change its type
            is_counter = any(range_of(scope, scope.source.parents[each]) for each in scope.stores(name))
            values = [] if name in seen else scope.values_of(name)
            return is_counter or any(is_integer(scope, each, seen | {name}) for each in values)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv() | ast.Mod() | ast.LShift(), right):
            return is_integer(scope, left, seen) or is_integer(scope, right, seen)  # nor mix two
    return _is_count(scope, node) or scope.builtin(node) == "int" or constant(scope, node) is not None


def _is_count(scope: FunctionScope, node: ast.AST) -> bool:
    is_length = isinstance(node, ast.Subscript) and not reads_memory(node)
    return is_length or scope.builtin(node) in ("tid", "block_dim", "len")


def is_nonnegative(scope: FunctionScope, node: ast.AST, assumed: frozenset[object] = frozenset()) -> bool:
    """`assumed` are the variables whose proof is under way: each holds if no assignment to it breaks it."""

    def holds(part: ast.AST) -> bool:
        return is_nonnegative(scope, part, assumed)

    if (value := constant(scope, node)) is not None:
        return value >= 0
    match node:
        case ast.Name(name) if name in scope.locals:
            key = (scope.function, name)
            return key in assumed or _stays_nonnegative(scope, name, assumed | {key})
        case ast.Name(name):
            return _is_tile_length(scope, name) or (
                (meaning := scope.outer.resolved(node)) is not node and holds(meaning)
            )
        case ast.BinOp(left, ast.Mod() | ast.RShift() | ast.LShift(), _):
            return holds(left)
        case ast.BinOp(left, ast.BitAnd(), right):
            return holds(left) or holds(right)
        case ast.BinOp(left, ast.Add() | ast.Mult() | ast.FloorDiv() | ast.Div() | ast.BitOr() | ast.BitXor(), right):
            return holds(left) and holds(right)
        case ast.Call(args=[_, *_] as arguments, keywords=[]) if name := scope.builtin(node):
            if name == "max":
                return any(map(holds, arguments))
            if name in ("min", "int", "static", "clamp", "where"):
                return all(map(holds, arguments[name in ("clamp", "where") :]))
    return _is_count(scope, node) or scope.builtin(node) == "abs"


def _is_tile_length(scope: FunctionScope, name: str) -> bool:
    shapes = [each.value for each in ast.walk(scope.function) if isinstance(each, ast.keyword) and each.arg == "shape"]
    return any(getattr(each, "id", "") == name for shape in shapes for each in getattr(shape, "elts", [shape]))


def _stays_nonnegative(scope: FunctionScope, name: str, assumed: frozenset[object]) -> bool:
    values = scope.values_of(name)
    for store in scope.stores(name):
        match scope.source.parents[store]:
            case ast.AugAssign(target, sign, value):
                values.append(ast.BinOp(target, sign, value))
            case ast.For() as loop:
                if not (bounds := range_of(scope, loop)):
                    return False
                start, stop, step = bounds
                counts_down_to_zero = (constant(scope, step) or 0) < 0 and constant(scope, stop) in (-1, 0)
                values += [] if counts_down_to_zero else [start, step]
    if name in scope.parameters and not _is_passed_nonnegative(scope, name, assumed):
        return False
    return all(is_nonnegative(scope, each, assumed) for each in values)


def _is_passed_nonnegative(scope: FunctionScope, parameter: str, assumed: frozenset[object]) -> bool:
    """Say whether the file calls this helper, and always with such an argument."""
    calls = [
        each for each in scope.source.parents if isinstance(each, ast.Call) and callee(each) == scope.function.name
    ]
    for call in calls:
        caller = next((each for each in scope.source.ancestors(call) if isinstance(each, ast.FunctionDef)), None)
        passed = argument(call, parameter, list(scope.parameters).index(parameter))
        if (
            not caller
            or not passed
            or not is_nonnegative(FunctionScope(scope.source, caller, scope.variables), passed, assumed)
        ):
            return False
    return bool(calls) and not scope.is_kernel


def is_uniform(scope: FunctionScope, node: ast.AST, seen: frozenset[str] = frozenset()) -> bool:
    """Say whether all threads agree on it: it has only constants, whole tiles, loop counters and kernel arguments."""
    if isinstance(node, ast.Call) and not scope.builtin(node):
        return False
    if not isinstance(node, ast.Name):
        is_varying = scope.builtin(node) in ("tid", "tile", "untile") or reads_memory(node)
        return not is_varying and all(is_uniform(scope, each, seen) for each in ast.iter_child_nodes(node))
    if node.id in scope.varying:
        return False
    if node.id not in scope.locals or node.id in scope.tiles or node.id in seen:
        return True
    if any(
        isinstance(getattr(scope.source.parents[each], "ctx", None), ast.Store) for each in scope.mentions([node.id])
    ):
        return False  # a part of it is assigned, or it is one of several targets
    match [scope.source.parents[each] for each in scope.stores(node.id)]:
        case []:
            return scope.is_kernel
        case [ast.Assign(value=value) | ast.For(iter=value) as binding] if node.id not in scope.parameters:
            is_guarded = any(isinstance(each, ast.If) for each in scope.source.ancestors(binding))
            return not is_guarded and is_uniform(scope, value, seen | {node.id})
    return False


def is_own_to_thread(scope: FunctionScope, node: ast.AST, depth: int = 6) -> bool:
    """Say whether no two threads have the same value: the thread's index, shifted, mirrored or scaled."""
    match node if depth else None:
        case ast.Name(name) if name in scope.thread_indices:
            return len(scope.stores(name)) + (name in scope.parameters) == 1
        case ast.Name(name):
            match [scope.source.parents[each] for each in scope.stores(name)]:
                case [ast.Assign(value=value)]:
                    return is_own_to_thread(scope, value, depth - 1)
                case [loop] if bounds := range_of(scope, loop):
                    return is_own_to_thread(scope, bounds[0], depth - 1)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.BitXor() as sign, right):
            for own, other in ((left, right), (right, left)):
                is_shift = bool(constant(scope, other)) if isinstance(sign, ast.Mult) else is_uniform(scope, other)
                if is_shift and is_own_to_thread(scope, own, depth - 1):
                    return True
    return False


def only_picks_threads(scope: FunctionScope, test: ast.expr) -> bool:
    """Say whether a condition is made of the thread's index and constants, and so comes out the same in every block."""
    names = names_in(test) & scope.locals
    is_plain = not any(isinstance(each, ast.Call | ast.Subscript) for each in ast.walk(test))
    return is_plain and all(name in scope.thread_indices and scope.is_bound_once(name) for name in names)


def varies_in(scope: FunctionScope, expression: ast.expr, loop: ast.AST) -> bool:
    """Say whether it may have another value on each iteration."""
    return bool(names_in(*scope.sources_of(expression)) & bound_in(loop))
