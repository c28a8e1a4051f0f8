"""This remedy turns element writes that only some threads reach into scatters that all of them do."""

import ast
import itertools

from smemcheck.fixes import branches, integers
from smemcheck.fixes.branches import Branch
from smemcheck.fixes.draft import Draft, EditSite
from smemcheck.fixes.effects import commute, effects_of, is_linear, is_steady, may_touch
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import bound_in
from smemcheck.fixes.writes import Write, scatter_call, scatter_index, write_at
from smemcheck.model.remedies import MaskedWrite


def masked_write(draft: Draft, remedy: MaskedWrite) -> None:
    site = draft.at(remedy.span)
    write = write_at(site, site.statement)
    if write is None:
        raise Unfixable("it is not a plain write of one element")
    branch = branches.as_branch(draft, remedy.span, remedy.guard)
    while True:
        site, guard = branch
        depth = branches.statements_around(site).index(guard)
        is_in_loop = site.loops_around(guard) != site.loops_around(site.statement)
        if cuts := _cuts(branch, write.tile, is_in_loop=is_in_loop):
            branches.split(branch, before=cuts)
        elif is_in_loop:
            branches.swap_with_loop(site, guard)
            depth += 1
        else:
            break
        branch = branches.branch_at(draft, remedy.span, depth)
    _scatter_after(site, guard, write.tile)


def _cuts(branch: Branch, tile: str, *, is_in_loop: bool) -> list[ast.stmt]:
    """Find where to split the branch: around a loop that holds the write, or before what needs the write done."""
    site, body, inner = branch.site, branch.guard.body, branch.inner
    if inner not in body:
        return []
    following = body[body.index(inner) + 1 :]
    if is_in_loop:
        return [each for each in [inner, *following[:1]] if each is not body[0]]
    written = {tile}
    for statement in following:
        write = _tile_write_at(site, statement, tile)
        if may_touch(site.scope, written, write.inputs if write else [statement]):
            return [statement]
        if write:
            written.add(write.tile)
    return []


def _tile_write_at(site: EditSite, statement: ast.stmt, faulty_tile: str) -> Write | None:
    write = write_at(site, statement)
    return write if write and write.tile in site.scope.tiles | {faulty_tile} else None


def _scatter_after(site: EditSite, guard: ast.If, faulty_tile: str) -> None:
    """All of the branch's writes move together, so that they keep their order."""
    statements = sorted((each for each in ast.walk(guard) if isinstance(each, ast.stmt)), key=site.source.start)
    writes = [write for each in statements if (write := _tile_write_at(site, each, faulty_tile))]
    for write in writes:
        _require_deferrable(site, write, guard, writes)
        _doubt_own_order(site, write)
        _doubt_other_side(site, write, guard, writes)
    if _is_only_writes(site, guard, writes):
        mask = site.text(guard.test)
        calls = [
            scatter_call(site, each, [*(scatter_index(site, each, at) for at in each.indices), each.value, mask])
            for each in writes
        ]
        site.replace_statement(guard, calls)
    else:
        site.insert_after(guard, [_deferred(site, write, guard) for write in writes])
    site.commit()


def _require_deferrable(site: EditSite, write: Write, guard: ast.If, writes: list[Write]) -> None:
    if site.loops_around(write.statement) != site.loops_around(guard):
        raise Unfixable("another write is in a loop inside the branch")
    if write.tile in bound_in(guard):
        raise Unfixable("the tile is made inside the branch")
    by_statement = {each.statement: each for each in writes}
    for later in site.run_after(write.statement):
        if guard in site.source.ancestors(later):
            other = by_statement.get(later)
            if may_touch(site.scope, [write.tile], other.inputs if other else [later]):
                raise Unfixable("the branch goes on to use the tile that it wrote")


def _doubt_own_order(site: EditSite, write: Write) -> None:
    """A scatter evaluates its indices first and once, and only an addition of it is atomic."""
    scope, statement = site.scope, write.statement
    if not all(commute(scope, [one], [other]) for one, other in itertools.combinations(write.inputs, 2)):
        site.draft.doubt("working out the index and the value has side effects, whose order matters")
    if isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.BitAnd | ast.BitOr | ast.BitXor):
        site.draft.doubt("the update is atomic, and the scatter is not")
    if isinstance(statement, ast.AugAssign) and write.builtin == "tile_scatter_masked":
        if effects_of(scope, *write.indices).writes:
            site.draft.doubt("the index has side effects, and is now worked out twice")
        elif not any(integers.is_own_to_thread(scope, each) for each in write.indices):
            site.draft.doubt("several threads may update one element")


def _doubt_other_side(site: EditSite, write: Write, guard: ast.If, writes: list[Write]) -> None:
    """The two sides of a branch have no order, and the scatters would give them one."""
    around = list(site.source.ancestors(write.statement))
    branches_around = [each for each in around[: around.index(guard) + 1] if isinstance(each, ast.If)]
    sides = [each.body if set(each.orelse) & set(around) else each.orelse for each in branches_around]
    nodes = [each for side in sides for statement in side for each in ast.walk(statement)]
    others = [each for each in writes if each.statement in nodes]
    simple = [each for each in nodes if isinstance(each, ast.Assign | ast.AugAssign | ast.Expr)]
    used: list[ast.AST] = [each.test for each in nodes if isinstance(each, ast.If | ast.While)]
    used += [each for each in simple if all(each is not other.statement for other in others)]
    used += [each for other in others for each in other.inputs]
    rivals = [each for each in others if each.tile in site.scope.sharing(write.tile)]
    if may_touch(site.scope, [write.tile], used) or not all(_go_together(site, write, each) for each in rivals):
        site.draft.doubt("the other side of the branch may use the same elements")


def _go_together(site: EditSite, one: Write, other: Write) -> bool:
    """Say whether two writes, which different threads make, give the same in either order."""
    if one.builtin == other.builtin != "tile_scatter_masked":
        return True
    for mine, theirs in zip(one.indices, other.indices, strict=False):
        values = {integers.constant(site.scope, mine), integers.constant(site.scope, theirs)}
        is_own = ast.dump(mine) == ast.dump(theirs) and integers.is_own_to_thread(site.scope, mine)
        if is_own or (len(values) == 2 and all(each is not None and each >= 0 for each in values)):
            return one.tile == other.tile
    return False


def _can_leave(site: EditSite, value: ast.expr, guard: ast.If) -> bool:
    """Say whether all threads may evaluate it after the branch. A spare one's NaN must not reach a gradient."""
    has_nonlinear_part = not all(is_linear(site.scope, each) for each in ast.walk(value))
    is_differentiated = site.scope.may_be_differentiated and not integers.is_integer(site.scope, value)
    return is_steady(site.scope, value, guard) and not (has_nonlinear_part and is_differentiated)


def _is_only_writes(site: EditSite, guard: ast.If, writes: list[Write]) -> bool:
    """Say whether the scatters can take the place of the branch, with its condition as their mask."""
    if guard.orelse or guard.body != [each.statement for each in writes] or any(each.mask for each in writes):
        return False
    if len(writes) > 1 and not is_steady(site.scope, guard.test, guard):
        return False
    parts = [part for write in writes for part in write.inputs]
    return _is_boolean(site, guard.test) and all(_can_leave(site, each, guard) for each in parts)


def _deferred(site: EditSite, write: Write, guard: ast.If) -> str:
    """Leave what the write needs in variables, and give the scatter that uses them."""
    defaults, assignments = [], []

    def kept(wanted: str, default: str, value: str) -> str:
        name = site.scope.fresh(wanted)
        defaults.append(f"{name} = {default}")
        assignments.append(f"{name} = {value}")
        return name

    arguments = []
    for index in write.indices:
        text = scatter_index(site, write, index)
        arguments.append(text if is_steady(site.scope, index, guard) else kept("index", "0", text))
    if all(_can_leave(site, each, guard) for each in write.operands):
        arguments.append(write.value)
    else:
        arguments.append(kept("value", f"{write.tile}.dtype(0)", write.value))
    follows_test = write.statement in guard.body and write.mask is None
    if assignments and follows_test and _is_boolean(site, guard.test) and is_steady(site.scope, guard.test, guard):
        arguments.append(site.text(guard.test))
    else:
        arguments.append(kept("has_value", "False", site.text(write.mask) if write.mask else "True"))
    site.insert_before(guard, defaults)
    site.replace_statement(write.statement, assignments)
    return scatter_call(site, write, arguments)


def _is_boolean(site: EditSite, test: ast.expr) -> bool:
    """A mask must be a `bool`, and a condition need not be."""
    values = site.scope.values_of(test.id) if isinstance(test, ast.Name) else [test]
    return bool(values) and all(
        isinstance(each, ast.Compare | ast.BoolOp) or isinstance(getattr(each, "op", None), ast.Not) for each in values
    )
