"""This module reshapes divergent control flow, so that one plain `if` decides who reaches a statement."""

import ast
from collections.abc import Collection
from typing import NamedTuple

from smemcheck.fixes import integers
from smemcheck.fixes.draft import Draft, EditSite
from smemcheck.fixes.effects import is_harmless, is_steady, may_affect
from smemcheck.fixes.scope import updates_in_place
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import bound_in, names_in, reads_memory
from smemcheck.model.source import Span

_OPPOSITES = {ast.Lt: ">=", ast.LtE: ">", ast.Gt: "<=", ast.GtE: "<", ast.Eq: "!=", ast.NotEq: "=="}


class Branch(NamedTuple):
    site: EditSite
    guard: ast.If  # around the site

    @property
    def inner(self) -> ast.stmt:
        """This is the guard's own statement that holds the site."""
        around = statements_around(self.site)
        return around[around.index(self.guard) + 1]


def guard_at(site: EditSite, span: Span) -> ast.stmt:
    guard = site.statement_of(site.source.node_at(span))
    while site.is_elif(guard):
        guard = site.statement_of(site.source.parents[guard])
    return guard


def statements_around(site: EditSite) -> list[ast.stmt]:
    """The outermost comes first. An edit that keeps the nesting keeps each one's place in this list."""
    return [each for each in site.source.ancestors(site.statement) if isinstance(each, ast.stmt)][::-1]


def as_branch(draft: Draft, span: Span, guard_span: Span) -> Branch:
    """An early exit or a strided loop becomes an `if` around the statement at `span`."""
    site = draft.at(span)
    guard, around = guard_at(site, guard_span), statements_around(site)
    if guard is site.statement:
        raise Unfixable("it is part of a condition")
    if guard not in around:
        _nest_after_exit(site, guard)
        depth = around.index(site.statement_of(site.source.parents[guard])) + 1
    elif isinstance(guard, ast.For):
        _even_out(site, guard)
        depth = around.index(guard) + 1
    elif isinstance(guard, ast.While):
        _even_out_while(site, guard)
        depth = around.index(guard) + 1
    else:
        depth = around.index(guard)
    return branch_at(draft, span, depth)


def branch_at(draft: Draft, span: Span, depth: int) -> Branch:
    site = draft.at(span)
    guard = statements_around(site)[depth]
    assert isinstance(guard, ast.If)
    if _leaves(guard):
        raise Unfixable("threads can leave the branch early")
    if not all(map(site.scope.is_bound_once, bound_in(guard) & site.scope.possible_tiles)):
        draft.doubt("the branch binds a tile anew, which Warp merges by a copy")
    return Branch(site, guard)


def require_set_in_all(site: EditSite, guard: ast.If, *used: ast.AST) -> None:
    """What an earlier branch on the same condition has set is undefined in the other threads."""
    test = ast.unparse(guard.test)
    ifs = (each for each in ast.walk(site.function) if isinstance(each, ast.If) and each is not guard)
    inside = {node for each in ifs if ast.unparse(each.test) == test and not each.orelse for node in ast.walk(each)}
    for name in names_in(*used) - set(site.scope.parameters):
        stores = {each for each in site.scope.mentions([name]) if isinstance(each.ctx, ast.Store)}
        if stores and stores <= inside:
            raise Unfixable("it uses what the branch computes")


def _leaves(statement: ast.AST) -> bool:
    if isinstance(statement, ast.For | ast.While):
        return any(isinstance(each, ast.Return) for each in ast.walk(statement))
    return isinstance(statement, ast.Return | ast.Break | ast.Continue) or any(
        map(_leaves, ast.iter_child_nodes(statement))
    )


def _nest_after_exit(site: EditSite, guard: ast.stmt) -> None:
    """`if c: continue` becomes `if not c:`, around the rest of its block."""
    block, parent = site.block_of(guard), site.source.parents[guard]
    rest = block[block.index(guard) + 1 :]
    match guard, parent:
        case ast.If(test, [ast.Return(value=None) as way_out], []), ast.FunctionDef():
            pass
        case ast.If(test, [ast.Continue() as way_out], []), ast.For() | ast.While():
            pass
        case ast.If(ast.Compare(ops=[ast.Gt() | ast.GtE()]) as test, [ast.Break() as way_out], []), ast.For() if (
            _is_of_indices(site, test)
        ):
            site.draft.doubt("it takes an index that has passed its bound to stay past it")
        case _:
            raise Unfixable("the threads diverge by more than a plain `return`, `continue` or `break`")
    if not set(rest) & set(statements_around(site)):
        raise Unfixable("it comes before the branch, on a later iteration")
    site.replace(test, _negation(site, test))
    if site.source.starts_line(way_out):
        site.replace_statement(way_out, [])
    else:
        site.splice(site.source.text.index(":", site.source.end(test)) + 1, site.source.end(way_out), "")
    site.indent(range((guard.end_lineno or 0) + 1, (rest[-1].end_lineno or 0) + 1))
    site.commit()


def _is_of_indices(site: EditSite, test: ast.expr) -> bool:
    """Say whether it compares integers. With a NaN, a comparison and its opposite are both false."""
    return isinstance(test, ast.Compare) and any(
        integers.is_integer(site.scope, each) for each in [test.left, *test.comparators]
    )


def _negation(site: EditSite, test: ast.expr) -> str:
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return site.text(operand)
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPPOSITES and _is_of_indices(site, test):
            return f"{site.operand(left)} {_OPPOSITES[type(comparison)]} {site.operand(right)}"
    return f"not {site.term(test)}"


def _require_counting_up(site: EditSite, first: ast.expr, step: ast.expr) -> None:
    for bound in (first, step):
        if not integers.is_nonnegative(site.scope, bound):
            sources = site.scope.sources_of(bound)
            if any(reads_memory(each) or isinstance(each, ast.USub | ast.Sub) for each in sources):
                raise Unfixable("the loop may start below 0, or count down")
            site.draft.doubt("the loop may start below 0, or count down")


def _is_used_outside(site: EditSite, index: str, loop: ast.stmt) -> bool:
    """Say whether the value that the loop leaves in its index may be read."""
    for mention in site.scope.mentions([index]):
        around = list(site.source.ancestors(mention))
        is_counted_anew = any(isinstance(each, ast.For) and index in bound_in(each.target) for each in around)
        may_follow = not set(around).isdisjoint(site.may_run_after(loop))
        if may_follow and isinstance(mention.ctx, ast.Load) and loop not in around and not is_counted_anew:
            return True
    return False


def _doubt_extra_iterations(site: EditSite, loop: ast.For) -> None:
    """Every thread now runs every iteration, if only to skip its body."""
    scope, counters = site.scope, bound_in(loop.target)
    if any(_is_used_outside(site, each, loop) for each in counters):
        site.draft.doubt("the loop's index is used after it")
    for name in bound_in(*loop.body) - counters if scope.may_be_differentiated else ():
        inside = [each for each in scope.mentions([name]) if loop in site.source.ancestors(each)]
        is_sum = all(updates_in_place(site.source.parents[each]) and isinstance(each.ctx, ast.Store) for each in inside)
        is_carried = name in scope.parameters or any(each not in inside for each in scope.stores(name))
        if is_carried and not is_sum:
            site.draft.doubt(f"the backward pass does not replay `{name}`, which the loop carries")


def _even_out(site: EditSite, loop: ast.For) -> None:
    """`for i in range(lane, n, step)` becomes whole rounds, with a test of `i` inside."""
    match loop:
        case ast.For(target=ast.Name(id=index), iter=ast.Call(args=[first, stop, step])) if integers.range_of(
            site.scope, loop
        ) and all(is_steady(site.scope, each, loop) for each in (first, stop)):
            pass
        case _:
            raise Unfixable("the loop does not stride over a range")
    _require_counting_up(site, first, step)
    _doubt_extra_iterations(site, loop)
    base = site.scope.fresh("base")
    site.replace(loop.target, base)
    site.replace(first, "0")
    site.insert_before(loop.body[0], [f"{index} = {base} + {site.term(first)}", f"if {index} < {site.operand(stop)}:"])
    site.indent(range(loop.body[0].lineno, (loop.end_lineno or 0) + 1))
    site.commit()


def _even_out_while(site: EditSite, loop: ast.While) -> None:
    """Do the same for `i = lane`, `while i < n:` and a closing `i += step`."""
    block = site.block_of(loop)
    match block[: block.index(loop)][-1:], loop.test, loop.body:
        case (
            [ast.Assign([ast.Name(index)], first)],
            ast.Compare(ast.Name(tested), [ast.Lt()], [stop]),
            [start, *_, ast.AugAssign(ast.Name(stepped), ast.Add(), step) as advance],
        ) if index == tested == stepped and all(is_steady(site.scope, each, loop) for each in (stop, step)):
            pass
        case _:
            raise Unfixable("threads run this `while` loop different numbers of times")
    _require_counting_up(site, first, step)
    if _is_used_outside(site, index, loop) or may_affect(site.scope, loop.body[:-1], [loop.test]):
        raise Unfixable("the loop's index is also used for something else")
    site.require_builtin("range")
    if site.scope.may_be_differentiated:
        site.draft.doubt("the backward pass does not replay an index that a run-time loop counts up")
    site.splice(
        site.source.start(loop),
        site.source.end(loop.test),
        f"for {site.scope.fresh('base')} in range(0, {site.text(stop)}, {site.text(step)})",
    )
    site.insert_before(start, [f"if {site.text(loop.test)}:"])
    site.indent(range(start.lineno, advance.lineno))
    site.commit()


def swap_with_loop(site: EditSite, guard: ast.If) -> None:
    """`if c: for ...:` becomes `for ...: if c:`."""
    match guard:
        case ast.If(body=[ast.For(iter=ast.Call() as iterations) as loop], orelse=[]) if integers.range_of(
            site.scope, loop
        ) and all(is_steady(site.scope, each, loop) for each in [guard.test, *iterations.args]):
            pass
        case _:
            raise Unfixable("the write is in a loop inside the branch")
    require_set_in_all(site, guard, iterations)
    _doubt_extra_iterations(site, loop)
    source = site.source
    branch_header = (source.start(guard), source.text.index(":", source.end(guard.test)))
    loop_header = (source.start(loop), source.text.index(":", source.end(iterations)))
    site.splice(*branch_header, source.text[slice(*loop_header)])
    site.splice(*loop_header, source.text[slice(*branch_header)])
    site.commit()


def nest_thread_tests(branch: Branch, test: ast.BoolOp) -> None:
    """`if lane == 0 and b < n:` becomes `if b < n:` around `if lane == 0:`."""
    site, guard = branch
    of_thread = [each for each in test.values if site.scope.follows_thread(each)]
    others = [each for each in test.values if each not in of_thread]
    if guard.orelse or not of_thread or isinstance(test.op, ast.Or) or not is_harmless(site.scope, test):
        raise Unfixable("the condition tests more than the thread")

    def joined(parts: list[ast.expr]) -> str:
        return " and ".join(site.term(each) if isinstance(each, ast.BoolOp) else site.text(each) for each in parts)

    site.replace(test, joined(others))
    site.insert_before(guard.body[0], [f"if {joined(of_thread)}:"])
    site.indent(range(guard.body[0].lineno, (guard.end_lineno or 0) + 1))
    site.commit()


def split(branch: Branch, *, before: Collection[ast.stmt] = (), freed: Collection[ast.stmt] = ()) -> None:
    """The branch starts again `before` some of its statements, and all threads run the `freed` ones."""
    site, guard = branch
    source, test = site.source, site.text(guard.test)
    if guard.orelse or site.is_elif(guard):
        raise Unfixable("the branch has another side")
    if not all(map(source.starts_line, guard.body)):
        raise Unfixable("the branch has several statements on one line")
    is_header_kept = guard.body[0] not in freed
    if len(freed) < len(guard.body) and not is_steady(site.scope, guard.test, guard):
        test = site.scope.fresh("is_active")
        site.insert_before(guard, [f"{test} = {site.text(guard.test)}"])
        if is_header_kept:
            site.replace(guard.test, test)
    line = (guard.test.end_lineno or 0) + 1
    while source.lines[line - 1].lstrip().startswith(")"):  # it closes the condition
        line += 1
    if not is_header_kept:
        site.drop_header(guard, range(guard.lineno, line))
    is_open = is_header_kept
    for statement in guard.body:
        lines = range(line, (statement.end_lineno or 0) + 1)
        if statement in freed:
            site.dedent(lines, source.indentation(statement), source.indentation(guard))
        elif statement in before or not is_open:
            first = next(each for each in lines if source.lines[each - 1].strip())
            site.insert_at(first - 1, guard, [f"if {test}:"])
        line, is_open = lines.stop, statement not in freed
    site.commit()
