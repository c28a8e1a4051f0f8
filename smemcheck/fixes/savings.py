"""These rewrites make a kernel take less shared memory."""

import ast
import itertools
from collections.abc import Callable

from smemcheck.fixes import builtins, effects
from smemcheck.fixes.draft import Draft, EditSite
from smemcheck.fixes.rolling import roll_loops
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import argument, arguments_of, assigned_name, names_in
from smemcheck.model.remedies import Saving, Shrink
from smemcheck.model.source import Span

_READ_ONLY_INPUTS = {"tile_matmul", "tile_map"}  # their adjoints do not read the result


def shrink(draft: Draft, remedy: Shrink) -> None:
    saved: dict[Span, int] = {}  # two rewrites of one tile free the same bytes
    most = sum(each.size for each in remedy.savings)
    if most >= remedy.excess:  # else no file need be parsed
        for must_be_safe, saving in itertools.product((True, False), remedy.savings):
            if saving.size > saved.get(saving.span, 0) and _tried(draft, saving, must_be_safe=must_be_safe):
                saved[saving.span] = saving.size
            if sum(saved.values()) >= remedy.excess:
                return
        most = sum(saved.values())
    if not most:
        raise Unfixable("no known rewrite applies")
    raise Unfixable(f"the known rewrites free at most {most:,} B of the {remedy.excess:,} B")


def _tried(draft: Draft, saving: Saving, *, must_be_safe: bool) -> bool:
    trial = draft.copy()
    try:
        site = trial.at(saving.span)
        _REWRITES[saving.kind](site)
        site.commit()
    except Unfixable:
        return False
    if must_be_safe and trial.doubts != draft.doubts:
        return False
    draft.adopt(trial)
    return True


def _solve_in_place(site: EditSite) -> None:
    call, statement = site.call(*builtins.SOLVES), site.statement
    site.require_unconditional(call)
    name = f"{site.scope.builtin(call)}_inplace"
    (operand,) = [argument(call, *each) for each in builtins.WRITTEN[name].items()]
    assert operand is not None
    if site.scope.may_be_differentiated:
        site.draft.doubt("an in-place solve has no gradient")
    result = assigned_name(statement) if getattr(statement, "value", None) is call else ""
    if result and not site.scope.is_bound_once(result) and names_in(operand) != {result}:
        raise Unfixable("the result's name is used for other tiles too")
    others = [each for each in arguments_of(call) if each is not operand]
    if result in names_in(*others):
        raise Unfixable("the result's name is used for other tiles too")
    if result and names_in(operand) != {result}:
        _require_new_for_each_use(site, result)
    if not effects.commute(site.scope, [call], site.beside(call)) or not effects.commute(site.scope, [operand], others):
        site.draft.doubt("the rest of the statement has side effects, whose order matters")
    lines = []
    if isinstance(operand, ast.Name):
        tile = operand.id
        _require_spent(site, operand, rebound=tile == result)
    elif site.scope.may_be_view(operand):
        raise Unfixable("its input is a view")
    else:
        tile = result or site.scope.fresh("solved")
        lines.append(f"{tile} = {site.text(operand)}")
    source = site.source
    before = source.text[source.end(call.func) : source.start(operand)]
    after = source.text[source.end(operand) : source.end(call)]
    lines.append(f"{site.warp}.{name}{before}{tile}{after}")
    if result:
        site.replace_statement(statement, lines)
        _rename(site, result, tile)
    else:
        site.insert_before(statement, lines)
        site.replace(call, tile)


def _require_spent(site: EditSite, tile: ast.Name, *, rebound: bool) -> None:
    """Nothing may need the old contents: not a later line, not a later iteration, not a view."""
    scope, statement = site.scope, site.statement
    views = scope.sharing(tile.id) - {tile.id}
    in_statement = [each for each in scope.mentions([tile.id, *views]) if site.statement_of(each) is statement]
    is_used_twice = any(each is not tile and isinstance(each.ctx, ast.Load) for each in in_statement)
    if scope.may_be_view(tile) or is_used_twice or views & names_in(*site.may_run_after(statement)):
        raise Unfixable("its input is used again")
    if rebound:
        return
    if scope.mentions([tile.id], after=statement):
        raise Unfixable("its input is used again")
    bindings = [site.statement_of(each) for each in scope.stores(tile.id)]
    loops = site.loops_around(statement)
    is_new = any(
        assigned_name(each) and site.loops_around(each) == loops and site.dominates(each, statement)
        for each in bindings
    )
    if not scope.is_bound_once(tile.id) or not is_new:
        raise Unfixable("its input is used again on the next iteration")


def _require_new_for_each_use(site: EditSite, name: str) -> None:
    """The name that this statement binds is dropped, so no use may want the tile of an earlier iteration."""
    statement = site.statement
    uses = [each for each in site.scope.mentions([name]) if site.statement_of(each) is not statement]
    if site.loops_around(statement):
        is_new = all(site.dominates(statement, each) for each in uses)
    else:
        is_new = len(uses) == len(site.scope.mentions([name], after=statement))
    if not is_new:
        raise Unfixable("the tile of one iteration is used on another")


def _rename(site: EditSite, old: str, new: str) -> None:
    for mention in site.scope.mentions([old], after=site.statement):
        site.replace(mention, new)


def _use_first_name(site: EditSite) -> None:
    scope, statement = site.scope, site.statement
    second, first = assigned_name(statement), getattr(statement, "value", None)
    if not second or not isinstance(first, ast.Name) or len(site.block_of(statement)) == 1:
        raise Unfixable("it is not a plain second name")
    if not scope.is_bound_once(second) or not scope.is_bound_once(first.id):
        raise Unfixable("one of the names is used for other tiles too")
    _require_new_for_each_use(site, second)
    if effects.may_write(scope, [first.id, second], site.run_after(statement)):
        _require_spent(site, first, rebound=False)  # else the copy is what keeps the two apart
        if scope.may_be_differentiated:
            site.draft.doubt("the backward pass may read the values that are now overwritten")
    elif scope.may_be_differentiated and _adjoints_may_meet(site, first.id, second):
        site.draft.doubt("an adjoint may disturb the tile, or its gradient, which the copy kept apart")
    if scope.may_be_view(first) and scope.sharing(second) & scope.viewed(ast.Tuple(scope.results)):
        site.draft.doubt("the helper would return a view in place of a copy")
    if any(isinstance(site.source.parents[each], ast.Tuple) for each in scope.mentions([second])):
        site.draft.doubt("the copy goes into a tuple, whose other names may be bound anew")
    site.replace_statement(statement, [])
    _rename(site, second, first.id)


def _adjoints_may_meet(site: EditSite, *names: str) -> bool:
    """The adjoint of a transpose changes the tile, and that of a product adds to both factors with no barrier."""
    scope = site.scope
    for call in (each for each in ast.walk(site.function) if isinstance(each, ast.Call)):
        given = [bool(scope.sharing(name) & scope.viewed(ast.Tuple(arguments_of(call)))) for name in names]
        if (scope.builtin(call) in ("tile_transpose", "") and any(given)) or (
            scope.builtin(call) == "tile_matmul" and all(given)
        ):
            return True
    return False


def _accumulate(site: EditSite) -> None:
    product, statement = site.call("tile_matmul"), site.statement
    if len(product.args) != 2 or any(each.arg != "alpha" for each in product.keywords):
        raise Unfixable("the factors are not given by position")
    addend: ast.expr = product
    if (name := assigned_name(statement)) and getattr(statement, "value", None) is product:
        block, uses = site.block_of(statement), site.scope.mentions([name], after=statement)
        if (
            len(uses) != 1
            or len(site.scope.mentions([name])) != 2
            or block[block.index(statement) + 1 :][:1] != [site.statement_of(uses[0])]
        ):
            raise Unfixable("the product is not added on the next line")
        addend = uses[0]
        site.replace_statement(statement, [])
    addition = site.statement_of(addend)
    total = _total_of(site, addition, addend)
    if site.scope.sharing(total) & names_in(product):
        raise Unfixable("the total is one of the factors")
    _doubt_overwritten_total(site, total, addition)
    arguments = [*map(site.text, product.args), total, *map(site.source.text_of, product.keywords)]
    site.replace_statement(addition, [f"{site.warp}.tile_matmul({', '.join(arguments)})"])


def _doubt_overwritten_total(site: EditSite, total: str, addition: ast.stmt) -> None:
    """The total moves to shared memory, and each sum takes the place of the one before."""
    scope = site.scope
    if scope.may_be_view(ast.Name(total)):
        site.draft.doubt("the total may be another tile's bytes, in any layout")
    later = scope.mentions([total], after=[addition, *site.loops_around(addition)][-1])
    for mention in scope.mentions(scope.sharing(total)):
        user = site.source.parents[mention]
        user = site.source.parents[user] if isinstance(user, ast.keyword) else user
        if isinstance(user, ast.Call) and scope.builtin(user) not in builtins.WRITTEN and scope.builtin(user) != "len":
            site.draft.doubt("the total is passed to code that may need it in registers")
        is_needed = mention not in later and not _adjoint_ignores_value(site, mention, user)
        if is_needed and scope.may_be_differentiated:
            site.draft.doubt("the backward pass may read the old total")


def _adjoint_ignores_value(site: EditSite, tile: ast.Name, user: ast.AST) -> bool:
    scope = site.scope
    match user:
        case ast.Assign(value=value) if isinstance(tile.ctx, ast.Store):  # a solve's adjoint reads its result
            return (
                isinstance(value, ast.BinOp | ast.Name) or scope.builtin(value) in builtins.LINEAR | _READ_ONLY_INPUTS
            )
        case ast.AugAssign(op=ast.Add() | ast.Sub()) | ast.Attribute():
            return True
        case ast.Call(args=[_, _, out]) if scope.builtin(user) == "tile_matmul":
            return out is tile
    return isinstance(user, ast.BinOp | ast.Call) and effects.is_linear(scope, user)


def _total_of(site: EditSite, addition: ast.stmt, addend: ast.expr) -> str:
    match addition:
        case ast.AugAssign(target=ast.Name(id=total), op=ast.Add(), value=value) if value is addend:
            return total
        case ast.Assign(targets=[ast.Name(id=total) as target], value=ast.BinOp(left, ast.Add(), right)):
            other = right if left is addend else left
            # Binding the name anew leaves its views, and a caller's tile, as they were.
            is_alone = site.scope.sharing(total) == {total} and not site.scope.may_be_view(target)
            if addend in (left, right) and isinstance(other, ast.Name) and other.id == total and is_alone:
                return total
    raise Unfixable("the product is not added to a running total")


_REWRITES: dict[str, Callable[[EditSite], None]] = {
    "in-place": _solve_in_place,
    "accumulate": _accumulate,
    "alias": _use_first_name,
    "loop": roll_loops,
}
