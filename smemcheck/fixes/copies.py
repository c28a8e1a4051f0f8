"""These remedies copy a view into a tile of its own."""

import ast

from smemcheck.fixes import effects
from smemcheck.fixes.draft import Draft, EditSite
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import assigned_name, bound_in, callee, names_in
from smemcheck.model.remedies import DenseArguments, DenseCopy, ReturnCopy, UpdateInPlace


def dense_copy(draft: Draft, remedy: DenseCopy) -> None:
    site = draft.at(remedy.span)
    if remedy.position is None and _copy_second_name(site):
        return
    _copy_operand(site, _operand(site, remedy), copy_back=remedy.copy_back)
    site.commit()


def dense_arguments(draft: Draft, remedy: DenseArguments) -> None:
    site = draft.at(remedy.span)
    helper = callee(site.call())
    calls = [each for each in ast.walk(site.function) if isinstance(each, ast.Call) and callee(each) == helper]
    for call in calls:
        if remedy.position < len(call.args) and site.scope.may_be_view(view := call.args[remedy.position]):
            _copy_operand(site, view, copy_back=True)
    site.commit()


def _copy_operand(site: EditSite, operand: ast.expr, *, copy_back: bool) -> None:
    statement, user = site.statement_of(operand), _user_of(site, operand)
    site.require_unconditional(operand)
    if any(isinstance(getattr(each, "ctx", None), ast.Store) for each in site.source.ancestors(operand)):
        raise Unfixable("the view is assigned to")
    view = _named(site, operand, "view")
    dense = site.scope.fresh(f"{view}_dense" if isinstance(operand, ast.Name) else "dense")
    site.insert_before(statement, copy_lines(site, dense, view))
    site.replace(operand, dense)
    is_written = isinstance(user, ast.Call) and operand in effects.written_arguments(site.scope, user)
    if is_written and copy_back:
        if not isinstance(statement, ast.Expr | ast.Assign | ast.AugAssign):
            raise Unfixable("there is no place to copy the result back")
        site.insert_after(statement, [f"{site.warp}.tile_assign({view}, {dense})"])
    if is_written and (not copy_back or _may_be_broadcast(site, operand)):
        site.draft.doubt("the view is written, and several of its elements may be the same bytes")
    _doubt_within_statement(site, operand, is_written=is_written)
    _doubt_kept_view(site, operand)


def _user_of(site: EditSite, operand: ast.expr) -> ast.AST:
    user = site.source.parents[operand]
    return site.source.parents[user] if isinstance(user, ast.keyword) else user


def _may_be_broadcast(site: EditSite, view: ast.expr) -> bool:
    sources = site.scope.sources_of(view)
    is_passed = bool(names_in(*sources) & set(site.scope.parameters) & site.scope.possible_tiles)
    calls = [each for each in sources if isinstance(each, ast.Call) and site.scope.may_be_view(each)]
    return is_passed or any(site.scope.builtin(each) in ("tile_broadcast", "") for each in calls)


def _doubt_within_statement(site: EditSite, operand: ast.expr, *, is_written: bool) -> None:
    """The copy is made before the whole statement, and copied back after it."""
    scope, statement, user = site.scope, site.statement_of(operand), _user_of(site, operand)
    viewed, beside = scope.viewed(operand), site.beside(operand)
    others = [each for each in beside if isinstance(each, ast.expr) and _user_of(site, each) is user]
    others += [each.value for each in beside if isinstance(each, ast.keyword) and each in ast.iter_child_nodes(user)]
    around = [each for each in site.source.ancestors(user) if isinstance(each, ast.Call) and each is not user]
    targets = [each for each in ast.iter_child_nodes(statement) if isinstance(getattr(each, "ctx", None), ast.Store)]
    elsewhere = [each for each in beside if each not in ast.iter_child_nodes(user)]
    is_stale = not effects.commute(scope, [operand], beside)
    if is_written:
        is_stale |= effects.may_touch(scope, viewed, [*elsewhere, *targets]) or bool(bound_in(*targets) & viewed)
    elif scope.viewed(user) & viewed:
        is_stale |= any(
            scope.viewed(each) & viewed for call in around for each in effects.written_arguments(scope, call)
        )
    if is_stale:
        site.draft.doubt("the rest of the statement uses the same bytes")
    # A builtin's operands have no order, but a helper can write through one argument and then read through another.
    if isinstance(user, ast.Call) and not scope.builtin(user):
        aliases = [each for each in others if scope.sharing(*viewed) & scope.viewed(each)]
        if aliases and (is_written or set(aliases) & set(effects.written_arguments(scope, user))):
            site.draft.doubt("the helper also gets the same bytes through another argument")


def _doubt_kept_view(site: EditSite, operand: ast.expr) -> None:
    """A view of the copy neither follows writes to the original, nor passes its own on."""
    scope, statement = site.scope, site.statement_of(operand)
    value = getattr(statement, "value", None)
    if value is None or not (value is operand or scope.may_be_view(value)):
        return
    viewed = scope.viewed(operand)
    if value is not operand and not scope.viewed(value) & viewed:
        return
    kept = bound_in(statement)
    if isinstance(statement, ast.Return) or scope.sharing(*kept) & scope.viewed(ast.Tuple(scope.results)):
        site.draft.doubt("a view of the copy is returned")
    elif kept and effects.may_write(scope, kept | viewed, site.may_run_after(statement)):
        site.draft.doubt("a view of the copy is kept, and one of the two is written later")


def _copy_second_name(site: EditSite) -> bool:
    """Warp makes `b = view` a copy too, so only its strides change."""
    name, value = assigned_name(site.statement), getattr(site.statement, "value", None)
    if not name or not isinstance(value, ast.Name) or value.id == name:
        return False
    if not site.scope.is_bound_once(name):
        site.draft.doubt("the name is also given to other tiles, whose layout may differ")
    site.replace_statement(site.statement, copy_lines(site, name, value.id))
    site.commit()
    return True


def _operand(site: EditSite, remedy: DenseCopy) -> ast.expr:
    if remedy.position is None:
        if not isinstance(site.node, ast.expr):
            raise Unfixable("the view has no expression of its own")
        return site.node
    if isinstance(site.node, ast.Subscript) and remedy.position == 0:
        return site.node.value
    call = site.call()
    for keyword in call.keywords:
        if keyword.arg == remedy.parameter:
            return keyword.value
    if remedy.position >= len(call.args) or any(isinstance(each, ast.Starred) for each in call.args):
        raise Unfixable("the view is not a plain argument of the call")
    return call.args[remedy.position]


def return_copy(draft: Draft, remedy: ReturnCopy) -> None:
    site = draft.at(remedy.span)
    returns = [each for each in ast.walk(site.statement) if isinstance(each, ast.Return) and each.value]
    results = []
    for statement in returns:
        match statement.value:
            case ast.Tuple(elts=elements) if site.statement is statement:
                views = [each for each in elements if site.scope.may_be_view(each)]
                results += [each for each in views if not _is_of_caller(site, each)] or views
            case ast.Tuple() | None:
                raise Unfixable("the function has several results")
            case value:
                results.append(value)
    if not results:
        raise Unfixable("no result is plainly a view")
    for result in results:
        _doubt_returned_copy(site, result)
        tile = _named(site, result, "view" if site.scope.may_be_view(result) else "computed")
        copy = site.scope.fresh("result")
        site.insert_before(site.statement_of(result), copy_lines(site, copy, tile))
        site.replace(result, copy)
    site.commit()


def _is_of_caller(site: EditSite, result: ast.expr) -> bool:
    return bool(site.scope.views_of(*site.scope.viewed(result)) & set(site.scope.parameters))


def _doubt_returned_copy(site: EditSite, result: ast.expr) -> None:
    scope, others = site.scope, site.beside(result)
    if _is_of_caller(site, result):
        site.draft.doubt("the result may be a view of the caller's tile, and a copy no longer follows that")
    if any(scope.views_of(*scope.viewed(result)) & scope.viewed(each) for each in others):
        site.draft.doubt("two results may share bytes, and their copies do not")
    if not effects.commute(scope, [result], others):
        site.draft.doubt("the rest of the statement uses the same bytes")


def update_in_place(draft: Draft, remedy: UpdateInPlace) -> None:
    site = draft.at(remedy.span)
    names = set(site.scope.parameters) if remedy.is_parameter else site.scope.locals
    found = [each for each in ast.walk(site.statement) if isinstance(each, ast.Assign) and assigned_name(each) in names]
    if len(found) != 1:
        raise Unfixable("it is not one plain assignment")
    statement, name = found[0], assigned_name(found[0])
    if not remedy.is_parameter and site.scope.may_be_view(statement.targets[0]):
        raise Unfixable("the name is not that of a tile that owns its data")
    draft.doubt("a backward pass sees only the last value of a tile that is overwritten")
    site.replace_statement(statement, [f"{site.warp}.tile_assign({name}, {site.text(statement.value)})"])
    site.commit()


def _named(site: EditSite, expression: ast.expr, wanted: str) -> str:
    if isinstance(expression, ast.Name):
        return expression.id
    name = site.scope.fresh(wanted)
    site.insert_before(site.statement_of(expression), [f"{name} = {site.text(expression)}"])
    return name


def copy_lines(site: EditSite, name: str, tile: str) -> list[str]:
    """It goes by the tile's own shape and dtype, so that it holds for every instance of a factory."""
    return [
        f'{name} = {site.warp}.tile_zeros(shape={tile}.shape, dtype={tile}.dtype, storage="shared")',
        f"{site.warp}.tile_assign({name}, {tile})",
    ]
