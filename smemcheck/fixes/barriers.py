"""These remedies put the accesses of different threads in order."""

import ast
import itertools

from smemcheck.fixes import effects, integers, sweeps
from smemcheck.fixes.definitions import barrier_call, first_thread_call
from smemcheck.fixes.draft import Draft, EditSite
from smemcheck.fixes.effects import is_harmless
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import arguments_of, indices_of, names_in
from smemcheck.fixes.writes import Write, scatter_call, scatter_index, updated_value, write_at
from smemcheck.model.remedies import Barrier, OneThreadAdds, ReadBeforeWrite, SingleUpdate

_ATOMIC = (ast.Add, ast.Sub, ast.BitAnd, ast.BitOr, ast.BitXor)  # as updates of a tile's element
_WRITING_CALLS = ("tile_scatter", "tile_assign")


def barrier(draft: Draft, remedy: Barrier) -> None:
    site = draft.at(remedy.span)
    statement = site.statement
    if remedy.where == "before":
        site.insert_before(statement, [barrier_call(site)])
    elif isinstance(statement, ast.Return):
        _split_return(site, statement)
    else:
        site.insert_after(statement, [barrier_call(site)])
    site.commit()


def read_before_write(draft: Draft, remedy: ReadBeforeWrite) -> None:
    site = draft.at(remedy.write)
    write = write_at(site, site.statement)
    read = site.source.node_at(remedy.read) if remedy.read.file == remedy.write.file else None
    if write and read and _is_shared_element(site, write, read):
        _add_atomically(site, read)
    elif write and read and (sweep := sweeps.sweep_around(site, write)) and sweep in site.source.ancestors(read):
        sweeps.read_from_copy(site, write, read, sweep)
    else:
        if remedy.is_one_element:
            draft.doubt("the update may be meant once for each thread")
        if write:
            _doubt_lost_updates(site, write, read)
        sweeps.doubt_barrier(site, write)
        if read and site.statement_of(read) is site.statement and (write or _is_tile_assign(site)):
            _split_write(site)
        else:
            site.insert_before(site.statement, [barrier_call(site)])
    site.commit()


def _doubt_lost_updates(site: EditSite, write: Write, read: ast.AST | None) -> None:
    """Behind a barrier, threads that update one element all start from its old value."""
    scope = site.scope
    sources = [each for operand in write.operands for each in scope.sources_of(operand)]
    is_update = write.builtin == "tile_scatter_masked" and bool(names_in(*sources) & scope.sharing(write.tile))
    indices = [*write.indices, *(indices_of(read) if isinstance(read, ast.Subscript) else [])]
    if is_update and not any(integers.is_own_to_thread(scope, each) for each in indices):
        site.draft.doubt("several threads may update one element, and only one update would count")


def _is_tile_assign(site: EditSite) -> bool:
    return isinstance(site.statement, ast.Expr) and site.scope.builtin(site.statement.value) == "tile_assign"


def _is_same_element(write: Write, read: ast.AST) -> bool:
    if not isinstance(read, ast.Subscript) or ast.unparse(read.value) != write.tile:
        return False
    return list(map(ast.unparse, indices_of(read))) == list(map(ast.unparse, write.indices))


def _is_shared_element(site: EditSite, write: Write, read: ast.AST) -> bool:
    """Say whether threads each bring something of their own to one element. A barrier would keep only one's part."""
    return _is_same_element(write, read) and any(map(site.scope.follows_thread, write.inputs))


def _add_atomically(site: EditSite, read: ast.AST) -> None:
    """`t[i] = t[i] + x` becomes `t[i] += x`."""
    match site.statement:
        case ast.Assign([target], ast.BinOp(left, ast.Add() | ast.Sub() as operator, right)) if left is read:
            addend = right
        case ast.Assign([target], ast.BinOp(left, ast.Add() as operator, right)) if right is read:
            addend = left
        case _:
            raise Unfixable("several threads update one element, and only a plain addition can be made atomic")
    sign = "+" if isinstance(operator, ast.Add) else "-"
    site.draft.doubt("each thread's part now counts")
    site.replace_statement(site.statement, [f"{site.text(target)} {sign}= {site.text(addend)}"])


def one_thread_adds(draft: Draft, remedy: OneThreadAdds) -> None:
    site = draft.at(remedy.span)
    write = write_at(site, site.statement)
    if write is None or write.builtin != "tile_scatter_add":
        raise Unfixable("it is not an addition to one element")
    draft.doubt("the sum over all threads may be meant")
    scope, index = site.scope, remedy.thread_index
    is_set = all(site.dominates(site.statement_of(each), site.statement) for each in scope.stores(index))
    is_named = index in scope.thread_indices and scope.is_bound_once(index) and is_set
    mask = f"{index} == 0" if is_named else first_thread_call(site)
    if write.mask is not None:
        mask = f"{site.term(write.mask)} and {mask}"
    indices = [scatter_index(site, write, each) for each in write.indices]
    site.replace_statement(site.statement, [scatter_call(site, write, [*indices, write.value, mask])])
    site.commit()


def single_update(draft: Draft, remedy: SingleUpdate) -> None:
    """Every thread reads the old value before any writes, and then all write the same new one."""
    site = draft.at(remedy.span)
    write = write_at(site, site.statement)
    if write is not None and any(map(site.scope.follows_thread, write.inputs)):
        raise Unfixable("the threads do not all make the same update")
    draft.doubt("the update may be meant once for each thread")
    _split_write(site, once=True)
    site.commit()


def _split_return(site: EditSite, statement: ast.Return) -> None:
    if statement.value is None or isinstance(statement.value, ast.Tuple):
        raise Unfixable("nothing can follow this `return`")
    if isinstance(statement.value, ast.Name):
        raise Unfixable("this `return` computes nothing")
    result = site.scope.fresh("result")
    site.insert_before(statement, [f"{result} = {site.text(statement.value)}", barrier_call(site)])
    site.replace(statement.value, result)


def _split_write(site: EditSite, *, once: bool = False) -> None:
    """Read, wait, and then write. With `once`, an update becomes a plain write, which all threads may repeat."""
    statement, value = site.statement, site.scope.fresh("value")
    match statement:
        case ast.AugAssign(ast.Subscript(slice=index) as target, sign, computed) if is_harmless(site.scope, index) and (
            once or not isinstance(sign, _ATOMIC)
        ):
            site.insert_before(statement, [f"{value} = {updated_value(site, statement)}"])
            site.replace_statement(statement, [f"{site.text(target)} = {value}"])
            parts = [index, computed]
        case ast.Assign([ast.Subscript() as target], computed) | ast.AugAssign(
            ast.Subscript() as target, value=computed
        ) if isinstance(statement, ast.Assign) or (isinstance(statement.op, _ATOMIC) and not once):
            site.insert_before(statement, [f"{value} = {site.text(computed)}"])
            site.replace(computed, value)
            _read_first(site, indices_of(target), "index")
            parts = [target.slice, computed]
        case ast.Expr(ast.Call(args=[_, *_]) as call) if site.scope.builtin(call).startswith(_WRITING_CALLS):
            parts = arguments_of(call)[1:]
            _read_first(site, [each for part in parts for each in getattr(part, "elts", [part])], "operand")
        case _:
            raise Unfixable("it is not a plain write of an element")
    if not all(effects.commute(site.scope, [one], [other]) for one, other in itertools.combinations(parts, 2)):
        site.draft.doubt("working out the index and the value has side effects, whose order matters")
    site.insert_before(statement, [barrier_call(site)])


def _read_first(site: EditSite, parts: list[ast.expr], wanted: str) -> None:
    for part in parts:
        if not is_harmless(site.scope, part):
            name = site.scope.fresh(wanted)
            site.insert_before(site.statement, [f"{name} = {site.text(part)}"])
            site.replace(part, name)
