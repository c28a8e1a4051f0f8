"""These remedies change one call."""

import ast
import re

from smemcheck.fixes import builtins
from smemcheck.fixes.draft import Draft
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import assigned_name, names_in
from smemcheck.model.remedies import DropArgument, EnlargeStack, ReuseStack, WrapIndex, ZeroFill


def zero_fill(draft: Draft, remedy: ZeroFill) -> None:
    site = draft.at(remedy.span)
    site.rename_callee(site.call("tile_empty"), "tile_zeros")
    draft.doubt("zeros are a guess at what the unwritten elements should hold")
    site.commit()


def drop_argument(draft: Draft, remedy: DropArgument) -> None:
    site = draft.at(remedy.span)
    keyword = next((each for each in site.call().keywords if each.arg == remedy.parameter), None)
    if keyword is None:
        raise Unfixable(f"`{remedy.parameter}` is not given by name")
    is_store = site.scope.builtin(site.call()) in builtins.STORES and isinstance(site.statement, ast.Expr)
    if remedy.is_out_of_bounds and not (is_store and site.source.parents[site.call()] is site.statement):
        draft.doubt("zeros are a guess at what lies past the end of the array")
    source = site.source
    start, end = source.start(keyword), source.end(keyword)
    before = source.text[:start].rstrip(" \t")
    if before.endswith(","):
        start = len(before) - 1
    elif comma := re.compile(r"[ \t]*,?[ \t]*").match(source.text, end):
        end = comma.end()
        if source.starts_line(keyword) and source.text[end] in "\r\n":
            start, end = len(before), source.line_starts[keyword.end_lineno or keyword.lineno]
    site.splice(start, end, "")
    site.commit()


def wrap_index(draft: Draft, remedy: WrapIndex) -> None:
    site = draft.at(remedy.span)
    call = site.call("tile_extract")
    if call.keywords or len(call.args) <= remedy.axis + 1:
        raise Unfixable("the indices are not given by position")
    tile, *indices = call.args
    sources = site.scope.sources_of(indices[remedy.axis])
    if any(isinstance(each, ast.BinOp) for each in sources):
        raise Unfixable("the index may have become negative by a slip in its arithmetic")
    draft.doubt("the index may not be meant to count from the end")
    site.replace(call, f"{site.term(tile)}[{', '.join(map(site.text, indices))}]")
    site.commit()


def enlarge_stack(draft: Draft, remedy: EnlargeStack) -> None:
    push = draft.at(remedy.push)
    if not push.scope.follows_thread(push.call()):
        raise Unfixable("every thread may be pushing the same value")
    site = draft.at(remedy.span)
    call = site.call("tile_stack")
    capacity, *_ = [each.value for each in call.keywords if each.arg == "capacity"] or call.args
    draft.doubt("dropping what does not fit may be meant")
    site.replace(capacity, str(remedy.capacity))
    site.commit()


def reuse_stack(draft: Draft, remedy: ReuseStack) -> None:
    site = draft.at(remedy.span)
    call, name, loops = site.call("tile_stack"), assigned_name(site.statement), site.loops_around(site.statement)
    if not name or not loops or not site.scope.is_bound_once(name) or names_in(call) & site.scope.locals:
        raise Unfixable("the stack is not made by a plain assignment in a loop")
    uses = [each for each in site.scope.mentions([name]) if isinstance(each.ctx, ast.Load)]
    if not all(
        isinstance(site.source.parents[each], ast.Call) and site.dominates(site.statement, each) for each in uses
    ):
        draft.doubt("the stack of one iteration may be used on another")
    site.insert_above(loops[-1], [f"{name} = {site.text(call)}"])
    site.replace_statement(site.statement, [f"{site.warp}.tile_stack_clear({name})"])
    site.commit()
