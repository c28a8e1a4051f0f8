"""This module reads a statement that writes one element of a tile, in whichever way it is spelled."""

import ast
from typing import NamedTuple

from smemcheck.fixes import builtins, integers
from smemcheck.fixes.draft import EditSite
from smemcheck.fixes.syntax import indices_of


class Write(NamedTuple):
    statement: ast.stmt
    builtin: str
    tile: str
    indices: list[ast.expr]
    value: str
    operands: list[ast.expr]  # what the value is computed from
    condition: ast.expr | None = None  # of one that is a scatter already
    options: str = ""

    @property
    def mask(self) -> ast.expr | None:
        """Return the condition, unless it is plain `True`."""
        return None if getattr(self.condition, "value", None) is True else self.condition

    @property
    def inputs(self) -> list[ast.expr]:
        return [*self.indices, *self.operands, *filter(None, [self.condition])]


def write_at(site: EditSite, statement: ast.stmt) -> Write | None:
    match statement:
        case ast.Expr(value=ast.Call() as call) if site.scope.builtin(call) in builtins.SCATTERS:
            return _scatter_at(site, statement, call)
        case ast.Assign(targets=[target], value=value) | ast.AugAssign(target=target, value=value):
            pass
        case _:
            return None
    if not isinstance(target, ast.Subscript) or not isinstance(target.value, ast.Name):
        return None
    indices = indices_of(target)
    if any(isinstance(each, ast.Slice) for each in indices):
        return None
    write = Write(statement, "tile_scatter_masked", target.value.id, indices, site.text(value), [value])
    match statement:
        case ast.AugAssign(op=ast.Add()):
            return write._replace(builtin="tile_scatter_add")
        case ast.AugAssign(op=ast.Sub()):
            return write._replace(builtin="tile_scatter_add", value=f"-{site.term(value)}")
        case ast.AugAssign():
            return write._replace(value=updated_value(site, statement), operands=[target, value])
    return write


def _scatter_at(site: EditSite, statement: ast.stmt, call: ast.Call) -> Write | None:
    options = [each for each in call.keywords if each.arg == "atomic"]
    match [*call.args, *(each.value for each in call.keywords if each not in options)]:
        case [ast.Name(id=tile), *indices, value, condition] if _has_usual_order(call):
            text = "".join(f", {site.source.text_of(each)}" for each in options)
            return Write(statement, site.scope.builtin(call), tile, indices, site.text(value), [value], condition, text)
    return None


def _has_usual_order(call: ast.Call) -> bool:
    return [each.arg for each in call.keywords if each.arg != "atomic"] in ([], ["has_value"], ["value", "has_value"])


def updated_value(site: EditSite, update: ast.AugAssign) -> str:
    """Return `t[i] * x` for `t[i] *= x`."""
    operator = ast.unparse(ast.BinOp(ast.Name(""), update.op, ast.Name(""))).strip()
    return f"{site.text(update.target)} {operator} {site.term(update.value)}"


def scatter_index(site: EditSite, write: Write, index: ast.expr) -> str:
    """A subscript counts a negative index from the end, and a scatter does not."""
    if write.condition is not None:
        return site.text(index)
    if isinstance(index, ast.UnaryOp) and isinstance(index.op, ast.USub) and isinstance(index.operand, ast.Constant):
        site.require_builtin("len")
        # Warp cannot index a tile's `shape`, so a later axis is measured on a view.
        zeros = ", ".join(["0"] * write.indices.index(index))
        along = f"{write.tile}[{zeros}]" if zeros else write.tile
        return f"len({along}) - {site.text(index.operand)}"
    if not integers.is_nonnegative(site.scope, index):
        site.draft.doubt("the index may be negative, which a scatter does not count from the end")
    return site.text(index)


def scatter_call(site: EditSite, write: Write, arguments: list[str]) -> str:
    return f"{site.warp}.{write.builtin}({', '.join([write.tile, *arguments])}{write.options})"
