"""This module finds sizes that a block's threads do not divide, for a kernel that is written to take them.

A test such as `lane < n`, or a loop from `lane` to `n`, is only there for such sizes. A barrier behind it is therefore
the kernel's fault. An index that is out of range at those sizes is not: it may only show what the kernel requires.
"""

import ast
import functools
import linecache
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from smemcheck.backends.warp.discovery.probes.call_sites import CallSite, Sizes
from smemcheck.model.kernel import Kernel
from smemcheck.model.source import Span
from smemcheck.model.threads import ThreadFacts
from smemcheck.support import trees

_WAITS = re.compile(r"^(un)?tile(?!_extract)|sync|barrier")
_THREAD = re.compile(r"tid|lane|thread|rank")


def ragged_sizes(sites: Sequence[CallSite], names: Sequence[str], block_dim: int) -> Iterator[Sizes]:
    """Yield values for the named parameters that some call can pass: all of them ragged, and then one at a time."""
    half = block_dim // 2
    # The last two are for a factory that wants a power of two, or a multiple of its tile.
    values = (half + 3, block_dim + half + 3, half, block_dim + half)
    for only in (None, *(names if len(names) > 1 else ())):
        for value in filter(None, values):
            for site in sites:
                found = site.sizes(names if only is None else [only], names, value, block_dim)
                if found and any(size % found.block_dim for size in found.arguments.values()):
                    yield found


def with_ragged_barriers(model: Kernel) -> Kernel:
    """Keep only the barriers that the kernel's own test of the thread keeps some threads from."""
    barriers = tuple(
        replace(each, basis="guessed-sizes")
        for each in model.forward.threads.divergent_barriers
        if each.basis == "witness" and each.cause != "short-block"
    )
    return replace(model, forward=replace(model.forward, threads=ThreadFacts(divergent_barriers=barriers)))


def with_too_few_threads(model: Kernel, size: int) -> Kernel:
    """Keep only the tests that give each of `size` elements a thread of its own."""
    facts = model.forward.threads.other_blocks
    kept = tuple(replace(each, basis="guessed-sizes") for each in facts if (each.kind, each.expected) == ("rows", size))
    return replace(model, forward=replace(model.forward, threads=ThreadFacts(other_blocks=kept)))


def may_lack_threads(model: Kernel) -> bool:
    """Tell whether it tests the thread against a size of its factory, though it asks `wp.block_dim()` for its block.

    One that does not ask may be meant for a block that fits its sizes.
    """
    function = next(
        (_parsed(each.definition) for each in model.forward.variables if each.definition.line == model.span.line), None
    )
    nodes = trees.walk(function) if function else []
    if function is None or not any(getattr(each, "attr", "") == "block_dim" for each in nodes):
        return False
    own = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    own |= {each.arg for each in function.args.args}
    tests = [(each.left, each.comparators[0]) for each in nodes if isinstance(each, ast.Compare)]
    names = [(left.id, right.id) for left, right in tests if isinstance(left, ast.Name) and isinstance(right, ast.Name)]
    return any(left in _from_thread(function) and right not in own for left, right in names)


def guarded_barriers(model: Kernel) -> set[tuple[str, int]]:
    """Find the lines of its source that may hold a barrier behind a test of the thread. None saves a build."""
    accesses = {(each.span.file, each.span.line) for each in model.forward.accesses}
    helpers = frozenset(re.findall(r"def (\w+)", " ".join(each.definition.text for each in model.forward.variables)))
    found = set()
    for variables in model.forward.variables:
        for line, is_store in _guarded_in(variables.definition, variables.tiles, helpers):
            if not is_store or (variables.definition.file, line) in accesses:  # else this variant leaves it out
                found.add((variables.definition.file, line))
    return found


@functools.cache
def _guarded_in(definition: Span, tiles: tuple[str, ...], helpers: frozenset[str]) -> set[tuple[int, bool]]:
    if (function := _parsed(definition)) is None:
        return {(definition.line, False)}
    varying, found = _from_thread(function), set()

    @functools.cache
    def last_barrier_in(node: ast.AST) -> int:
        waiting = (each for each in trees.walk(node) if _may_hold_barrier(each, tiles, helpers))
        return max((getattr(each, "lineno", 0) for each in waiting), default=0)

    def visit(node: ast.AST, loop: ast.AST | None, is_guarded: bool) -> None:
        if is_guarded and isinstance(node, ast.Return | ast.Break | ast.Continue):
            skipped = function if loop is None or isinstance(node, ast.Return) else loop
            if last_barrier_in(skipped) > (0 if skipped is loop else node.lineno):
                found.add((definition.line + node.lineno - 1, False))
        elif is_guarded and isinstance(node, ast.expr) and _may_hold_barrier(node, tiles, helpers):
            found.add((definition.line + node.lineno - 1, isinstance(node, ast.Subscript)))
        if isinstance(node, ast.If | ast.While | ast.For):
            is_guarded = is_guarded or _tests_thread(node, varying)
        for each in trees.children(node):
            visit(each, node if isinstance(node, ast.While | ast.For) else loop, is_guarded)

    visit(function, None, False)
    return found


@functools.cache
def _parsed(definition: Span) -> ast.FunctionDef | None:
    lines = linecache.getlines(definition.file)[definition.line - 1 :]
    indent = len(definition.text) - len(definition.text.lstrip())
    is_outside = re.compile(rf"[ \t]{{0,{indent}}}[^\s#)]").match
    end = next((at for at, line in enumerate(lines) if at and is_outside(line)), len(lines))
    try:
        function = ast.parse(textwrap.dedent("".join(lines[:end]))).body[0]
    except (SyntaxError, IndexError):
        return None
    return function if isinstance(function, ast.FunctionDef) else None


@functools.cache
def _from_thread(function: ast.FunctionDef) -> set[str]:
    """Return the variables that may be computed from the thread's index, going by the names of calls and parameters."""
    found = {each.arg for each in function.args.args if _THREAD.search(each.arg)}
    steps = [each for each in trees.walk(function) if isinstance(each, ast.Assign | ast.AugAssign | ast.For)]
    for step in sorted(steps, key=lambda each: each.lineno):
        source = step.iter if isinstance(step, ast.For) else step.value
        target = step.targets[0] if isinstance(step, ast.Assign) else step.target
        for each in _computed_from(source):
            is_index = isinstance(each, ast.Call) and _THREAD.search(ast.unparse(each.func))
            if is_index or getattr(each, "id", "") in found:
                found.add(getattr(target.elts[-1] if isinstance(target, ast.Tuple) else target, "id", "_"))
    return found


def _computed_from(node: ast.AST) -> list[ast.AST]:
    """List its parts, but those that only pick or make data. A test of data comes out alike at every size."""
    parts = [node]
    for each in parts:
        match each:
            case ast.Subscript(value):
                parts.append(value)
            case ast.Call(func=ast.Attribute(attr=name)) if name.startswith("tile"):
                pass
            case _:
                parts += trees.children(each)
    return parts


def _tests_thread(node: ast.If | ast.While | ast.For, varying: Collection[str]) -> bool:
    match test := node.iter if isinstance(node, ast.For) else node.test:
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant()]):  # the same at every size
            return False
    return any(isinstance(each, ast.Name) and each.id in varying for each in _computed_from(test))


def _may_hold_barrier(node: ast.AST, tiles: Collection[str], helpers: Collection[str]) -> bool:
    match node:
        case ast.Subscript(value=ast.Name(name), ctx=ast.Store()):
            return name in tiles
        case ast.Call(func=ast.Name(name) | ast.Attribute(attr=name)):
            return name in helpers or bool(_WAITS.search(name))
    return False
