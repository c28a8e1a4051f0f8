"""This module fixes races in a loop that shares a tile's elements out among the threads, where order matters."""

import ast

from smemcheck.fixes import effects, integers
from smemcheck.fixes.copies import copy_lines
from smemcheck.fixes.draft import EditSite
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import indices_of, names_in
from smemcheck.fixes.writes import Write


def sweep_around(site: EditSite, write: Write) -> ast.For | None:
    """Find the loop by which the threads share out a tile's elements."""
    for loop in site.loops_around(write.statement)[:1]:
        if (
            not isinstance(loop, ast.For)
            or not isinstance(loop.iter, ast.Call)
            or not integers.range_of(site.scope, loop)
        ):
            continue
        counter, is_strided = names_in(loop.target), len(loop.iter.args) == 3
        for index in filter(site.scope.follows_thread, write.indices):
            sources = site.scope.sources_of(index)
            products = [each for each in sources if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Mult)]
            if counter & names_in(*(sources if is_strided else products)):
                return loop
    return None


def read_from_copy(site: EditSite, write: Write, read: ast.AST, sweep: ast.For) -> None:
    """With only a barrier, a later iteration would read what an earlier one has written."""
    source, end = site.source, site.source.end(write.statement)
    tile = read.value.id if isinstance(read, ast.Subscript) and isinstance(read.value, ast.Name) else ""
    if not tile or effects.may_write(site.scope, [write.tile, tile], _all_but(write, sweep)):
        raise Unfixable("each iteration of the loop overwrites what other threads read on other iterations")
    uses = [each for part in _all_but(write, sweep) for each in ast.walk(part) if isinstance(each, ast.Name)]
    shared = site.scope.sharing(write.tile, tile)
    if not all(_reads_ahead(site, write, source.parents[each], sweep) for each in uses if each.id in shared):
        site.draft.doubt("a later iteration may be meant to read what an earlier one wrote")
    copy = site.scope.fresh(f"{tile}_before")
    site.insert_above(sweep, copy_lines(site, copy, tile))
    for node in ast.walk(sweep):
        is_read = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load) and source.end(node) <= end
        if is_read and isinstance(node, ast.Subscript) and ast.unparse(node.value) == tile:
            site.replace(node.value, copy)


def _reads_ahead(site: EditSite, write: Write, read: ast.AST, sweep: ast.For) -> bool:
    """Say whether it reads the written element or a later one. Then a block of one thread reads old values too."""
    scope, bounds = site.scope, integers.range_of(site.scope, sweep)
    if not isinstance(read, ast.Subscript) or ast.unparse(read.value) != write.tile or not bounds:
        return False
    names = names_in(*write.indices) & scope.locals
    if not all(len(scope.stores(each)) <= 1 for each in names) or not integers.is_nonnegative(scope, bounds[2]):
        return False
    sources = [each for index in write.indices for each in scope.sources_of(index)]
    only_grows = all(isinstance(each, ast.Add | ast.Mult) for each in sources if isinstance(each, ast.operator))
    if not only_grows or not all(integers.is_nonnegative(scope, each) for each in write.indices):
        return False

    def is_ahead(index: ast.expr, written: ast.expr) -> bool:
        match index:
            case ast.BinOp(left, ast.Add(), right) if integers.is_nonnegative(scope, right) and is_ahead(left, written):
                return True
            case ast.Call(args=[inner, last]) if scope.builtin(index) == "min":
                return is_ahead(inner, written) and ast.unparse(last) == f"{ast.unparse(bounds[1])} - 1"
        return ast.unparse(index) == ast.unparse(written)

    return len(indices_of(read)) == len(write.indices) and all(map(is_ahead, indices_of(read), write.indices))


def doubt_barrier(site: EditSite, write: Write | None) -> None:
    """A barrier before the write at the site lets each iteration see what the ones before it wrote."""
    scope, statement = site.scope, site.statement
    stores = [each for each in ast.walk(statement) if isinstance(getattr(each, "ctx", None), ast.Store)]
    subscripts = [each for store in stores for each in ast.walk(store) if isinstance(each, ast.Subscript)]
    indices = write.indices if write else [each for subscript in subscripts for each in indices_of(subscript)]
    sources = [each for index in indices for each in scope.sources_of(index)]
    passed = set() if scope.is_kernel else names_in(*sources) & set(scope.parameters) - scope.thread_indices
    loops = [loop for loop in site.loops_around(statement) if any(_is_shared_out(site, each, loop) for each in indices)]
    is_read = not write or any(effects.may_touch(scope, [write.tile], _all_but(write, loop)) for loop in loops)
    if passed or (loops and is_read):  # the caller of a helper may have such a loop
        site.draft.doubt("a later iteration may be meant to read the old values, or the new ones")


def _is_shared_out(site: EditSite, index: ast.expr, loop: ast.For | ast.While) -> bool:
    """Say whether an index moves on with both the thread and the loop, other than by one element for each step."""
    bounds = integers.range_of(site.scope, loop)
    is_scaled = any(isinstance(each, ast.Mult | ast.LShift) for each in site.scope.sources_of(index))
    is_stepwise = isinstance(loop, ast.For) and bounds and integers.constant(site.scope, bounds[2]) in (1, -1)
    is_carried = any(
        len(site.scope.stores(each)) > 1
        for each in names_in(*site.scope.sources_of(index)) & effects.effects_of(site.scope, *loop.body).binds
    )
    moves = site.scope.follows_thread(index) and integers.varies_in(site.scope, index, loop)
    return moves and not (is_stepwise and not is_scaled and not is_carried)


def _all_but(write: Write, loop: ast.stmt) -> list[ast.AST]:
    """Return everything that a loop evaluates, but for the store of this write."""
    statements = [each for each in ast.walk(loop) if isinstance(each, ast.stmt) and each is not write.statement]
    parts = [each for statement in statements for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr)]
    return [*parts, *write.inputs]
