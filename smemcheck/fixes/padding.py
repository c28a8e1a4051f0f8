"""This module makes a tile's rows longer, and puts a view of the old shape in its place."""

import ast

from smemcheck.fixes.draft import Draft, EditSite
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import argument, assigned_name, indices_of
from smemcheck.model.remedies import PadRows

_SHAPE_POSITIONS = {"tile_load": 1, "tile_zeros": 0, "tile_ones": 0, "tile_full": 0, "tile_empty": 0}
# The longer rows may leave the array, and are not aligned as the old ones were.
_REPLACED = ("shape", "storage", "bounds_check", "aligned")
_VIEWS = {"tile_view", "tile_transpose", "tile_broadcast"}
# These follow an operand's strides, forward and backward, and their results do not take them over.
_TAKE_ANY_STRIDES = {
    *("tile_matmul", "tile_store", "tile_atomic_add", "tile_map", "tile_astype", "tile_extract", "tile_assign"),
    *("tile_sum", "tile_min", "tile_max", "tile_reduce", "tile_scatter_add", "tile_scatter_masked"),
}


def pad_rows(draft: Draft, remedy: PadRows) -> None:
    site = draft.at(remedy.span)
    call = site.call()
    maker = site.scope.builtin(call)
    if maker not in _SHAPE_POSITIONS:
        raise Unfixable("it is neither loaded nor filled, so its layout is Warp's choice")
    shape = argument(call, "shape", _SHAPE_POSITIONS[maker])
    if shape is None or len(call.args) > _SHAPE_POSITIONS[maker] + 2 or any(each.arg is None for each in call.keywords):
        raise Unfixable("its options are not given by name")
    site.require_unconditional(call)
    name = assigned_name(site.statement) if getattr(site.statement, "value", None) is call else ""
    if name:
        _require_any_strides_do(site, name, remedy.rank)
    else:
        _require_strides_are_followed(site, call, remedy.rank)
    room = site.scope.fresh(f"{name}_padded" if name else "padded")
    padded = _padded_shape(site, shape, remedy)
    arguments = [padded if each is shape else site.text(each) for each in call.args]
    arguments += [
        f"shape={padded}" if each.arg == "shape" else site.source.text_of(each)
        for each in call.keywords
        if each.arg == "shape" or each.arg not in _REPLACED
    ]
    site.insert_before(site.statement, [f'{room} = {site.text(call.func)}({", ".join(arguments)}, storage="shared")'])
    site.replace(call, f"{site.warp}.tile_view({room}, offset={(0,) * remedy.rank}, shape={site.text(shape)})")
    site.commit()


def _padded_shape(site: EditSite, shape: ast.expr, remedy: PadRows) -> str:
    if isinstance(shape, ast.Tuple):
        *outer, last = shape.elts
        if isinstance(last, ast.Constant) and isinstance(last.value, int):
            return f"({', '.join(map(site.text, outer))}, {last.value + remedy.elements})"
        last = last.args[0] if isinstance(last, ast.Call) and site.scope.builtin(last) == "static" else last
        return f"({', '.join(map(site.text, outer))}, {site.warp}.static({site.operand(last)} + {remedy.elements}))"
    if isinstance(shape, ast.Name) and site.scope.is_bound_once(shape.id) and site.scope.values_of(shape.id):
        return _padded_shape(site, site.scope.values_of(shape.id)[0], remedy)
    raise Unfixable("its shape is not written as a tuple in this function")


def _require_any_strides_do(site: EditSite, name: str, rank: int) -> None:
    if not site.scope.is_bound_once(name):
        raise Unfixable(f"the name `{name}` is used for other tiles too")
    for mention in site.scope.mentions([name]):
        if isinstance(mention.ctx, ast.Load):
            _require_strides_are_followed(site, mention, rank)


def _require_strides_are_followed(site: EditSite, tile: ast.expr, rank: int) -> None:
    user = site.source.parents[tile]
    user = site.source.parents[user] if isinstance(user, ast.keyword) else user
    builtin = site.scope.builtin(user)
    if isinstance(user, ast.expr) and (builtin in _VIEWS or _may_be_slice(user, rank)):
        statement = site.statement_of(user)
        if assigned_name(statement) and getattr(statement, "value", None) is user:
            _require_any_strides_do(site, assigned_name(statement), rank)
        else:
            _require_strides_are_followed(site, user, rank)
    elif builtin not in _TAKE_ANY_STRIDES and not _is_arithmetic_or_element(user):
        use = f"`wp.{builtin}`" if builtin else f"its use on line {tile.lineno}"
        raise Unfixable(f"{use} may need a dense tile")


def _may_be_slice(user: ast.AST, rank: int) -> bool:
    if not isinstance(user, ast.Subscript) or not isinstance(user.ctx, ast.Load):
        return False
    indices = indices_of(user)
    return len(indices) < rank or any(isinstance(each, ast.Slice) for each in indices)


def _is_arithmetic_or_element(user: ast.AST) -> bool:
    is_shape = isinstance(user, ast.Attribute) and user.attr in ("shape", "dtype")
    return is_shape or isinstance(user, ast.Subscript | ast.BinOp | ast.UnaryOp | ast.AugAssign)
