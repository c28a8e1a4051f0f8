"""This rewrite keeps Warp from unrolling a loop, so that its iterations share their tiles.

An unrolled loop gives each assignment a new variable. A run-time loop has one variable for each name that it carries,
and copies into them, one after the other, at the end of each iteration.
"""

import ast

from smemcheck.fixes import builtins, integers
from smemcheck.fixes.draft import EditSite
from smemcheck.fixes.effects import effects_of
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import assigned_name, bound_in, names_in, reads_memory


def roll_loops(site: EditSite) -> None:
    """Warp unrolls a `range` of constants, and does not see through `int(...)`."""
    scope = site.scope
    site.require_builtin("int")
    if scope.may_be_differentiated:
        site.draft.doubt("the backward pass does not replay a run-time loop")
    for loop in [each for each in [site.statement, *site.loops_around(site.statement)] if isinstance(each, ast.For)]:
        if not (bounds := integers.range_of(scope, loop)):
            raise Unfixable("the loop is not over a range")
        inside = [node for statement in loop.body for node in ast.walk(statement)]
        if any(scope.builtin(node) == "static" and names_in(node) & names_in(loop.target) for node in inside):
            raise Unfixable("the loop's variable must be a constant")
        if all(_is_constant(site, each) for each in bounds):
            _doubt_control(site, loop, inside)
            for name in sorted(effects_of(scope, *loop.body).binds):
                _doubt_variable(site, loop, name)
            site.replace(bounds[1], f"int({site.text(bounds[1])})")
            site.insert_before(loop, ["# int() keeps Warp from unrolling this, with new tiles for each iteration."])


def _is_constant(site: EditSite, bound: ast.expr) -> bool:
    if site.scope.builtin(bound) == "static":
        return True
    sources = site.scope.sources_of(bound)
    is_computed = any(reads_memory(node) or site.scope.builtin(node) in ("int", "tid") for node in sources)
    return not is_computed and not names_in(*sources) & set(site.scope.parameters)


def _doubt_control(site: EditSite, loop: ast.For, inside: list[ast.AST]) -> None:
    counters = bound_in(loop.target)
    if any(isinstance(each, ast.Continue | ast.Break) for each in inside):
        site.draft.doubt("an iteration can end early")
    for mention in site.scope.mentions(counters):
        around = list(site.source.ancestors(mention))
        loops = [each for each in around if isinstance(each, ast.For) and counters & bound_in(each.target)]
        if len(loops) != 1 or (isinstance(mention.ctx, ast.Store) and mention is not loops[0].target):
            site.draft.doubt("the loop's variable is also used outside it, or assigned")


def _doubt_variable(site: EditSite, loop: ast.For, name: str) -> None:
    """Each name that the loop binds must be new on each iteration, or be carried as a plain copy would carry it."""
    scope, source = site.scope, site.source
    stores = scope.stores(name)
    is_carried = name in scope.parameters or any(source.start(each) < source.start(loop) for each in stores)
    if not is_carried and not _is_new_on_each_iteration(site, loop, name):
        site.draft.doubt(f"`{name}` is made on one iteration and may be used on another")
    if not is_carried and len(stores) == 1:
        return
    # It may also be carried by an inner loop, which becomes a run-time one if its range uses this one's variable.
    if scope.sharing(name) != {name}:
        site.draft.doubt(f"a run-time loop overwrites `{name}` in place, which its views and other names then show")
    elif name in scope.possible_tiles and not _is_dense(site, ast.Name(name), frozenset()):
        site.draft.doubt(f"a run-time loop cannot bind `{name}` to a tile of another layout")


def _is_new_on_each_iteration(site: EditSite, loop: ast.For, name: str) -> bool:
    """After the loop, the name must also stand for what the last iteration made."""
    inside = [each for each in site.scope.mentions([name]) if loop in site.source.ancestors(each)]
    bindings = [site.statement_of(each) for each in inside if isinstance(each.ctx, ast.Store)]
    bindings = [each for each in bindings if not isinstance(each, ast.AugAssign)]
    for mention in inside:
        statement = site.statement_of(mention)
        is_counted = any(each in site.source.ancestors(mention) for each in bindings if isinstance(each, ast.For))
        is_binding = isinstance(mention.ctx, ast.Store) and statement in bindings
        if not (is_binding or is_counted or any(_binds_before(site, each, name, mention) for each in bindings)):
            return False
    is_used_after = any(isinstance(each.ctx, ast.Load) for each in site.scope.mentions([name], after=loop))
    return not is_used_after or any(each in loop.body and assigned_name(each) for each in bindings)


def _binds_before(site: EditSite, binding: ast.stmt, name: str, use: ast.Name) -> bool:
    """It may be so directly, or as one side of a branch whose other side binds the name too."""
    branch = site.source.parents[binding]
    if isinstance(branch, ast.If) and all(name in map(assigned_name, side) for side in (branch.body, branch.orelse)):
        return site.dominates(binding, use) or site.dominates(branch, use)
    return not isinstance(binding, ast.For) and site.dominates(binding, use)


def _is_dense(site: EditSite, tile: ast.expr, seen: frozenset[str]) -> bool:
    """Say whether it owns its data, in row-major order. A second name and a solve keep their operand's strides."""
    match tile:
        case ast.Name(name):
            values = [] if name in seen else site.scope.values_of(name)
            return name not in site.scope.parameters and all(_is_dense(site, each, seen | {name}) for each in values)
        case ast.Call(args=[*_, operand]) if site.scope.builtin(tile) in builtins.SOLVES:
            return _is_dense(site, operand, seen)
    return isinstance(tile, ast.BinOp | ast.UnaryOp) or site.scope.builtin(tile) in builtins.DENSE
