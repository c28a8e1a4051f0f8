"""These remedies bring a block-wide operation to where every thread reaches it."""

import ast

from smemcheck.fixes import branches, builtins, effects, integers
from smemcheck.fixes.branches import Branch
from smemcheck.fixes.draft import Draft, EditSite
from smemcheck.fixes.effects import is_harmless, is_steady
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import assigned_name, base_of, bound_in, indices_of, names_in, reads_memory
from smemcheck.model.remedies import Hoist, ReadEverywhere, Unguard


def hoist(draft: Draft, remedy: Hoist) -> None:
    site = draft.at(remedy.span)
    guard = branches.guard_at(site, remedy.guard)
    if isinstance(guard, ast.For | ast.While):
        site, guard = branches.as_branch(draft, remedy.span, remedy.guard)
    if not isinstance(guard, ast.If) or site.loops_around(guard) != site.loops_around(site.statement):
        raise Unfixable("it is inside a loop that only some threads run")
    moved = _with_element_read(site)
    site.require_unconditional(moved)
    if effects.acts_in_each_thread(site.scope, moved):
        raise Unfixable("it calls code that would then act in every thread")
    _require_independent(site, moved, guard)
    branches.require_set_in_all(site, guard, moved)
    _doubt_running_everywhere(site, moved, guard)
    statement = site.statement
    is_whole = getattr(statement, "value", None) is moved and len(site.block_of(statement)) > 1
    if is_whole and _is_only_value_of_its_name(site, statement):
        site.move_before(statement, guard)
    else:
        name = site.scope.fresh("value")
        site.insert_before(guard, [f"{name} = {site.text(moved)}"])
        site.replace(moved, name)
    site.commit()


def _is_only_value_of_its_name(site: EditSite, statement: ast.stmt) -> bool:
    """Where the branch is not taken, the name may be meant to keep the value of an earlier iteration."""
    name = assigned_name(statement)
    uses = [each for each in site.scope.mentions([name]) if site.statement_of(each) is not statement]
    is_always_new = not site.loops_around(statement) or all(site.dominates(statement, each) for each in uses)
    return bool(name) and site.scope.is_bound_once(name) and is_always_new


def _with_element_read(site: EditSite) -> ast.expr:
    """The `[0]` of `tile_sum(t)[0]` goes along, since reading an element has barriers of its own."""
    node = site.node if isinstance(site.node, ast.expr) else getattr(site.node, "value", None)
    if not isinstance(node, ast.Call | ast.Subscript | ast.BinOp) or isinstance(getattr(node, "ctx", None), ast.Store):
        raise Unfixable("it is not an expression that gives a value")
    parent = site.source.parents[node]
    if isinstance(parent, ast.Expr):
        raise Unfixable("it is there for its effect, which the branch decides on")
    if isinstance(parent, ast.Subscript) and parent.value is node and isinstance(parent.slice, ast.Constant):
        return parent
    return node


def _require_independent(site: EditSite, moved: ast.expr, guard: ast.If) -> None:
    source, scope = site.source, site.scope
    start, end = source.start(guard), source.start(site.statement)
    if end <= start:
        raise Unfixable("it does not follow the branch")
    statements = (each for each in ast.walk(site.function) if isinstance(each, ast.stmt))
    skipped = [each for each in statements if start <= source.start(each) and source.end(each) <= end]
    branches = [each for each in [*skipped, *source.ancestors(site.statement)] if isinstance(each, ast.If)]
    tests = [each.test for each in branches if source.start(each) >= start]
    passed, used = [*skipped, *tests, *site.beside(moved)], names_in(moved) & scope.locals
    if used & bound_in(*passed) or effects.may_write(scope, used, passed):
        raise Unfixable("it uses what the branch computes")
    if any(used & _compared(test) for test in tests):
        raise Unfixable("the branch tests a value that it uses")
    if not effects.commute(scope, [moved], passed):
        site.draft.doubt("it now runs before code that may use the same memory")


def _compared(test: ast.AST) -> set[str]:
    """Return the names of a condition, but for those that only say where to load from."""
    if isinstance(test, ast.Name):
        return {test.id}
    if reads_memory(test):
        return set()
    return {name for child in ast.iter_child_nodes(test) for name in _compared(child)}


def _doubt_running_everywhere(site: EditSite, moved: ast.expr, guard: ast.If) -> None:
    """It now runs in the threads and the blocks that the branch kept from it."""
    scope, nodes = site.scope, list(ast.walk(moved))
    if not all(_is_of_whole_tiles(site, each) for each in nodes) or effects.effects_of(scope, moved).writes:
        site.draft.doubt("the branch may be what keeps it in bounds, or from changing something")
    if not all(integers.is_uniform(scope, each) for each in nodes if isinstance(each, ast.Name)):
        site.draft.doubt("it now takes a value from the threads that the branch left out")
    is_direct = site.statement in [*guard.body, *guard.orelse]
    ran_in_every_block = is_direct and integers.only_picks_threads(scope, guard.test)
    is_linear = all(effects.is_linear(scope, each) for each in nodes)
    if scope.may_be_differentiated and not is_linear and not ran_in_every_block:
        site.draft.doubt("its adjoint may make a NaN of values that the branch kept from it")


def _is_of_whole_tiles(site: EditSite, node: ast.AST) -> bool:
    scope = site.scope
    match node:
        case ast.Subscript(value=tile) if reads_memory(node):
            return scope.is_tile(tile) and all(integers.constant(scope, each) is not None for each in indices_of(node))
        case ast.Call(args=[operation, *_]) if scope.builtin(node) in ("tile_map", "tile_reduce"):
            return builtins.is_pure(scope.outer.in_warp(operation))
        case ast.Call():
            name = scope.builtin(node)
            return name in builtins.OF_WHOLE_TILES - {"tile_map", "tile_reduce"} or name in builtins.HARMLESS
    return not effects.may_divide_by_zero(scope, node)


def read_everywhere(draft: Draft, remedy: ReadEverywhere) -> None:
    """The threads that the branch leaves out read element 0, and drop it."""
    branch = branches.as_branch(draft, remedy.span, remedy.guard)
    if branch.inner is not branch.site.statement or branch.inner not in branch.guard.body:
        raise Unfixable("the read is behind further conditions")
    if branch.inner is not branch.guard.body[0]:  # what comes first may compute the index
        depth = branches.statements_around(branch.site).index(branch.guard)
        branches.split(branch, before=[branch.inner])
        branch = branches.branch_at(draft, remedy.span, depth)
    site, guard = branch
    reads = [each for each in ast.walk(site.statement) if _is_element_read(site, each)]
    reads = [each for each in reads if site.statement_of(each) is site.statement]
    if site.node not in reads or not is_steady(site.scope, guard.test, guard):
        raise Unfixable("it is not a plain read of an element under a plain condition")
    for read in reads:
        assert isinstance(read, ast.Subscript)
        site.require_unconditional(read)
        branches.require_set_in_all(site, guard, read.value)
        indices = indices_of(read)
        if not all(is_harmless(site.scope, each) for each in indices):
            raise Unfixable("its index may only be worked out inside the branch")
        calls = [each for each in site.source.ancestors(read) if isinstance(each, ast.Call)]
        if effects.may_affect(site.scope, [*site.beside(read), *calls], [read]):
            draft.doubt("the statement may change what it reads")
        safe_indices = [f"{site.warp}.where({site.text(guard.test)}, {site.text(each)}, 0)" for each in indices]
        name = site.scope.fresh("element")
        site.insert_before(guard, [f"{name} = {site.text(read.value)}[{', '.join(safe_indices)}]"])
        site.replace(read, name)
    site.commit()


def _is_element_read(site: EditSite, node: ast.AST) -> bool:
    match node:
        case ast.Subscript(value=ast.Name(id=name), ctx=ast.Load()):
            targets = [
                each for each in site.source.ancestors(node) if isinstance(getattr(each, "ctx", None), ast.Store)
            ]
            if any(isinstance(each, ast.expr) and base_of(each) is node.value for each in targets):
                return False  # a part of the element is written
            return not site.scope.is_tile(node) and (name in site.scope.tiles or node is site.node)
    return False


def unguard(draft: Draft, remedy: Unguard) -> None:
    """The statements keep their order: the branch closes before each block-wide one, and opens again after it."""
    draft.doubt("where no thread passed the condition, nothing was done")
    branch = branches.as_branch(draft, remedy.span, remedy.guard)
    site, guard = branch
    if isinstance(guard.test, ast.BoolOp) and not all(map(site.scope.follows_thread, guard.test.values)):
        depth = branches.statements_around(site).index(guard)
        branches.nest_thread_tests(branch, guard.test)
        site, guard = branch = branches.branch_at(draft, remedy.span, depth + 1)
    if not _is_for_all(site, branch.inner, faulty=True):
        raise Unfixable("it is mixed with work that each thread does for itself")
    freed = [each for each in guard.body if each is branch.inner or _is_for_all(site, each, faulty=False)]
    freed = _with_inputs(branch, freed)
    branches.require_set_in_all(site, guard, *freed)
    branches.split(branch, freed=freed)


def _is_for_all(site: EditSite, statement: ast.stmt, *, faulty: bool) -> bool:
    """Say whether it is a block-wide operation and no more, or a loop or a branch of such."""
    if effects.acts_in_each_thread(site.scope, statement):
        return False
    simple = [each for each in ast.walk(statement) if isinstance(each, ast.Assign | ast.AugAssign | ast.Expr)]
    wide = [each for each in simple if _is_block_wide(site, each) or (faulty and each is site.statement)]
    is_plain = all(each in wide or (assigned_name(each) and is_harmless(site.scope, each.value)) for each in simple)
    names = [each for each in ast.walk(statement) if isinstance(each, ast.Name) and each.id not in site.scope.tiles]
    return bool(wide) and is_plain and not any(map(site.scope.follows_thread, names))


def _is_block_wide(site: EditSite, statement: ast.Assign | ast.AugAssign | ast.Expr) -> bool:
    if isinstance(statement, ast.AugAssign):
        return site.scope.is_tile(statement.target)
    return site.scope.is_tile(statement.value)


def _with_inputs(branch: Branch, freed: list[ast.stmt]) -> list[ast.stmt]:
    """Add the plain assignments that they need."""
    freed, needed = list(freed), set[str]()
    for statement in reversed(branch.guard.body):
        if statement not in freed and needed & bound_in(statement):
            is_plain = (
                isinstance(statement, ast.Assign)
                and assigned_name(statement)
                and is_harmless(branch.site.scope, statement.value)
            )
            if not is_plain or not branch.site.scope.is_bound_once(assigned_name(statement)):
                raise Unfixable("it uses what the branch computes")
            freed.append(statement)
        if statement in freed:
            needed |= names_in(statement)
    return freed
