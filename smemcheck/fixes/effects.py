"""This module says what code may read and write. Every fix that moves, repeats or drops code asks here.

It reads the text, and not the IR: an edit changes every instance of a function, with the branches that `wp.static` left
out of those that were analysed.
"""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field

from smemcheck.fixes import builtins
from smemcheck.fixes.scope import FunctionScope, updates_in_place
from smemcheck.fixes.syntax import argument, arguments_of, base_of, callee, names_in, reads_memory

MEMORY = "<memory>"  # every array, since any two may overlap, and the program's output
_FIXED_ATTRIBUTES = ("shape", "dtype", "ndim")


@dataclass
class Effects:
    """The names are those of one function. `FunctionScope.sharing` gives the others for the same bytes."""

    names: set[str] = field(default_factory=set)  # all that it mentions
    reads: set[str] = field(default_factory=set)  # their contents, and not just a shape
    writes: set[str] = field(default_factory=set)  # changed in place: an element, a field, a component, or all
    binds: set[str] = field(default_factory=set)


def effects_of(scope: FunctionScope, *nodes: ast.AST) -> Effects:
    effects = Effects(names=names_in(*nodes))
    for node in (each for root in nodes for each in ast.walk(root)):
        match node:
            case ast.Name(name, ast.Store()):
                _add_binding(scope, effects, node)
            case ast.Name(name) if not _is_only_measured(scope, node):
                effects.reads.add(name)
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                effects.writes |= _places(scope, node)
            case ast.Subscript() if reads_memory(node):
                effects.reads |= _places(scope, node)
            case ast.Call():
                _add_call(scope, effects, node)
    return effects


def _add_binding(scope: FunctionScope, effects: Effects, target: ast.Name) -> None:
    name, statement = target.id, scope.source.parents[target]
    if isinstance(statement, ast.AugAssign):
        effects.reads.add(name)
    if name not in scope.tiles or not updates_in_place(statement):
        effects.binds.add(name)
    # A run-time loop binds a tile anew by copying into the old one, which its views then show.
    is_in_loop = any(isinstance(each, ast.For | ast.While) for each in scope.source.ancestors(statement))
    is_rebound = isinstance(statement, ast.AugAssign) or (is_in_loop and not scope.is_bound_once(name))
    is_reference = name in scope.parameters and "ref" in scope.annotation(name)
    if is_reference or (is_rebound and name in scope.possible_tiles):
        effects.writes.add(name)


def _is_only_measured(scope: FunctionScope, name: ast.Name) -> bool:
    user = scope.source.parents[name]
    return getattr(user, "attr", "") in _FIXED_ATTRIBUTES or (callee(user) == "len" == scope.builtin(user))


def _places(scope: FunctionScope, node: ast.expr) -> set[str]:
    """Return what an expression is, or is a part of."""
    base = base_of(node)
    is_indexed = any(isinstance(each, ast.Subscript) for each in ast.walk(node))
    return scope.viewed(base) | ({MEMORY} if is_indexed and not scope.is_tile(base) else set())


def _add_call(scope: FunctionScope, effects: Effects, call: ast.Call) -> None:
    name = scope.builtin(call)
    if builtins.is_pure(name) or scope.is_constructor(call):
        return
    if name in builtins.WRITTEN:
        effects.reads |= {MEMORY} if name in builtins.LOADS | builtins.STORES else set()
        effects.writes |= {MEMORY} if name in builtins.STORES else set()
        if name in ("tile_map", "tile_reduce") and (operation := argument(call, "op", 0)):
            _add_callee(scope, effects, operation)
    elif name not in builtins.RANDOM:
        _add_callee(scope, effects, call.func)
    for each in written_arguments(scope, call):
        effects.writes |= _places(scope, each)


def _add_callee(scope: FunctionScope, effects: Effects, function: ast.expr) -> None:
    """Add what it does besides writing its arguments."""
    if helper := scope.helper(function):
        inner = effects_of(helper, *helper.function.body)
        effects.reads |= inner.reads & {MEMORY}
        effects.writes |= inner.writes & {MEMORY}
    elif not builtins.is_pure(scope.outer.in_warp(function)):
        effects.reads.add(MEMORY)
        effects.writes.add(MEMORY)


def written_arguments(scope: FunctionScope, call: ast.Call) -> list[ast.expr]:
    name = scope.builtin(call)
    if builtins.is_pure(name) or scope.is_constructor(call):
        return []
    if name in builtins.WRITTEN:
        return [found for each in builtins.WRITTEN[name].items() if (found := argument(call, *each))]
    if name.startswith("atomic_") or name in builtins.RANDOM:
        return arguments_of(call)[:1] if call.args else arguments_of(call)
    if helper := scope.helper(call):
        return helper.passed(call, helper.views_of(*effects_of(helper, *helper.function.body).writes))
    return arguments_of(call)


def may_write(scope: FunctionScope, names: Iterable[str], region: Iterable[ast.AST]) -> bool:
    """Say whether the bytes of any of these may change there, under any name."""
    return bool(scope.sharing(*names) & effects_of(scope, *region).writes)


def may_touch(scope: FunctionScope, names: Iterable[str], region: Iterable[ast.AST]) -> bool:
    """Say whether the bytes of any of these may be read or written there, under any name."""
    effects = effects_of(scope, *region)
    return bool(scope.sharing(*names) & (effects.reads | effects.writes))


def may_affect(scope: FunctionScope, first: Iterable[ast.AST], second: Iterable[ast.AST]) -> bool:
    """Say whether `first` may change something that `second` uses."""
    one, other = effects_of(scope, *first), effects_of(scope, *second)
    return bool(one.binds & other.names or scope.sharing(*one.writes) & (other.reads | other.writes))


def commute(scope: FunctionScope, first: Iterable[ast.AST], second: Iterable[ast.AST]) -> bool:
    """Say whether the two give the same in either order."""
    first, second = list(first), list(second)
    return not may_affect(scope, first, second) and not may_affect(scope, second, first)


def is_harmless(scope: FunctionScope, expression: ast.expr) -> bool:
    """Say whether any thread may evaluate it, any number of times."""
    for node in ast.walk(expression):
        if reads_memory(node) or (isinstance(node, ast.Call) and scope.builtin(node) not in builtins.HARMLESS):
            return False
        if may_divide_by_zero(scope, node):
            return False
    return True


def may_divide_by_zero(scope: FunctionScope, node: ast.AST) -> bool:
    match node:
        case ast.BinOp(_, ast.Div() | ast.FloorDiv() | ast.Mod(), divisor):
            constant = scope.outer.resolved(divisor)
            return not (isinstance(constant, ast.Constant) and constant.value)
    return False


def is_steady(scope: FunctionScope, expression: ast.expr, region: ast.AST) -> bool:
    """Say whether it is harmless, and means the same before, in and after a region."""
    return is_harmless(scope, expression) and not may_affect(scope, [region], [expression])


def is_linear(scope: FunctionScope, node: ast.AST) -> bool:
    """Say whether this one operation's adjoint reads no values, so that a zero gradient stays zero beside a NaN too."""
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            return not names_in(left) & scope.locals or not names_in(right) & scope.locals
        case ast.BinOp(_, ast.Div(), right):
            return not names_in(right) & scope.locals
        case ast.BinOp(op=ast.Pow() | ast.Mod() | ast.MatMult()):
            return False
        case ast.Call():
            return scope.builtin(node) in builtins.LINEAR | builtins.HARMLESS
    return True


def acts_in_each_thread(scope: FunctionScope, node: ast.AST) -> bool:
    """Say whether code is seen to do something that would happen more often if more threads ran it."""
    for each in ast.walk(node):
        name = scope.builtin(each)
        is_element_write = isinstance(each, ast.Subscript) and isinstance(each.ctx, ast.Store)
        if is_element_write or name.startswith(("atomic_", "print", "volume_store", "tile_scatter", "tile_stack_p")):
            return True
        if (
            isinstance(each, ast.Call)
            and (helper := scope.helper(each))
            and acts_in_each_thread(helper, helper.function)
        ):
            return True
    return False
