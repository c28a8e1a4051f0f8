"""Watching Warp's front end walk each AST, to learn every call and tile operation at first hand."""

import ast
import operator
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from smemcheck.backends.warp import internals
from smemcheck.backends.warp.internals import Adjoint, Function, Tile, TileStack, Var
from smemcheck.backends.warp.journal import Journal
from smemcheck.core.patching import Patches

_FOLDED: dict[str, Callable[[int, int], int]] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


@dataclass(eq=False)
class Site:
    """One call, as it was built."""

    function: Any
    node: ast.AST
    is_grad: bool = False
    conditional: bool = False
    unrolled: bool = False
    loops: tuple[int, ...] = ()
    operands: list[Any] | None = None
    results: list[Any] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    mathdx: str = ""
    reserved: int = 0


@dataclass(eq=False)
class Trace:
    """One function's latest build."""

    adj: Any
    sites: list[Site] = field(default_factory=list)
    names: dict[Any, str] = field(default_factory=dict)
    folded: dict[Any, int] = field(default_factory=dict)
    nodes: list[ast.AST] = field(default_factory=list)
    open_sites: list[Site] = field(default_factory=list)
    finished: int = 0
    has_adjoint: bool = False

    def constant(self, variable: Any) -> int | None:
        value = self.folded.get(variable, getattr(variable, "constant", None))
        return value if type(value) is int else None


class Tracer:
    """Each method named `_on_X` replaces Warp's `X` in this thread, and gets the original as its first argument."""

    def __init__(self, journal: Journal) -> None:
        self.traces: dict[Any, Trace] = {}
        self.promotions: dict[int, tuple[Trace, Site]] = {}  # by the id of a tile type, which the journal keeps alive
        self._journal = journal
        self._building: list[Trace] = []
        self._finished = 0

    @property
    def site(self) -> Site:
        return self._building[-1].open_sites[-1]

    def install(self, patches: Patches) -> None:
        for owner, names in (
            (Adjoint, "build eval add_call add_grad_call add_return resolve_func format_args alloc_shared_extra"),
            (Adjoint, "get_references"),
            (Function, "get_overload"),
            (internals.codegen, "specialize_callable_func codegen_func_reverse"),
        ):
            for name in names.split():
                if name in vars(owner):
                    divert(patches, owner, name, getattr(self, f"_on_{name}"))
        divert(patches, Function, "build", self._on_function_build)
        divert(patches, Tile, "__setattr__", self._on_tile_change)

    def _on_build(self, build: Any, adj: Any, *arguments: Any, **keywords: Any) -> None:
        self._journal.keep_adjoint(adj)
        trace = self.traces[adj] = Trace(adj)
        self._building.append(trace)
        try:
            build(adj, *arguments, **keywords)
        finally:
            self._building.pop()
        self._finished += 1
        trace.finished = self._finished

    def _on_get_references(self, find: Any, adj: Any, *arguments: Any, **keywords: Any) -> Any:
        self._journal.keep_adjoint(adj)  # hashing leaves notes on each function
        return find(adj, *arguments, **keywords)

    def _on_function_build(self, build: Any, function: Any, *arguments: Any, **keywords: Any) -> None:
        self._journal.keep_function(function)
        build(function, *arguments, **keywords)

    def _on_get_overload(self, get_overload: Any, function: Any, *arguments: Any, **keywords: Any) -> Any:
        self._journal.keep_function(function)
        return get_overload(function, *arguments, **keywords)

    def _on_eval(self, evaluate: Any, adj: Any, node: ast.AST) -> Any:
        trace = self.traces[adj]
        trace.nodes.append(node)
        try:
            result = evaluate(adj, node)
        finally:
            trace.nodes.pop()
        if type(node) is ast.Assign:
            target = node.targets[0]
            for name in target.elts if isinstance(target, ast.Tuple) else [target]:
                if isinstance(name, ast.Name) and isinstance(variable := adj.symbols.get(name.id), Var):
                    trace.names.setdefault(variable, name.id)
        return result

    def _on_add_call(self, add: Any, adj: Any, function: Any, arguments: Any, *rest: Any, **keywords: Any) -> Any:
        trace = self.traces[adj]
        site = Site(function, self._node(trace))
        for argument in (*arguments, *(rest[0].values() if rest else ())):
            if isinstance(argument, Function):
                self._journal.keep_function(argument)
        result = self._follow(trace, site, lambda: add(adj, function, arguments, *rest, **keywords))
        if function.key in _FOLDED and len(arguments) == 2 and site.function.is_builtin() and site.results:
            left, right = (trace.constant(each) if isinstance(each, Var) else None for each in arguments)
            if left is not None and right is not None:
                trace.folded[site.results[0]] = _FOLDED[function.key](left, right)
        elif function.key == "assign" and arguments:
            trace.folded.pop(arguments[0], None)
        return result

    def _on_add_grad_call(self, add: Any, adj: Any, function: Any, arguments: Any, keywords: Any) -> Any:
        trace = self.traces[adj]
        site = Site(function, self._node(trace), is_grad=True, operands=[*arguments, *keywords.values()])
        return self._follow(trace, site, lambda: add(adj, function, arguments, keywords))

    def _follow(self, trace: Trace, site: Site, add: Callable[[], Any]) -> Any:
        adj = trace.adj
        block = adj.blocks[-1]
        bodies = (block.body_forward, block.body_replay, block.body_reverse)
        starts, first_variable = [len(body) for body in bodies], len(adj.variables)
        trace.open_sites.append(site)
        try:
            if self._asks_for_mathdx(site.function):
                with internals.mathdx_assumed():
                    result = add()
            else:
                result = add()
        finally:
            trace.open_sites.pop()
        made = adj.variables[first_variable:]
        tiles = [variable for variable in made if isinstance(variable.type, (Tile, TileStack))]
        site.results = tiles or ([result] if isinstance(result, Var) else made[:1])
        if tiles or self._matters(site):
            site.statements = [line for body, start in zip(bodies, starts, strict=True) for line in body[start:]]
            self._place(trace, site)
        return result

    @staticmethod
    def _asks_for_mathdx(function: Any) -> bool:
        return function.key.startswith("tile_") and any(
            overload.lto_dispatch_func for overload in getattr(function, "overloads", ())
        )

    @staticmethod
    def _matters(site: Site) -> bool:
        key = site.function.key
        if not site.function.is_builtin() or site.reserved or "tile" in key or "query" in key:
            return True
        for operand in site.operands or ():
            kind = getattr(operand, "type", operand)
            if isinstance(kind, (Tile, Function)) or any(isinstance(each, Tile) for each in _tuple_types(kind)):
                return True
        return False

    @staticmethod
    def _node(trace: Trace) -> ast.AST:
        node = next(node for node in reversed(trace.nodes) if hasattr(node, "lineno"))
        return node.value if isinstance(node, ast.Expr) else node

    @staticmethod
    def _place(trace: Trace, site: Site) -> None:
        site.conditional = any(isinstance(node, ast.If | ast.IfExp | ast.While) for node in trace.nodes)
        site.loops = tuple(int(block.label.rpartition("_")[2]) for block in trace.adj.loop_blocks)
        site.unrolled = sum(isinstance(node, ast.For | ast.While) for node in trace.nodes) > len(site.loops)
        trace.sites.append(site)

    def _on_add_return(self, add_return: Any, adj: Any, variables: Any) -> None:
        add_return(adj, variables)
        trace = self.traces[adj]
        self._place(trace, Site(None, self._node(trace), operands=list(variables or ())))

    def _resolved(self, function: Any) -> Any:
        # Warp also resolves calls just to probe their types, with no call open.
        if self._building and self._building[-1].open_sites:
            self.site.function = function
        return function

    def _on_resolve_func(self, resolve: Any, *arguments: Any, **keywords: Any) -> Any:
        return self._resolved(resolve(*arguments, **keywords))

    def _on_specialize_callable_func(self, specialize: Any, function: Any, *arguments: Any) -> Any:
        self._journal.keep_function(function)
        return self._resolved(specialize(function, *arguments))

    def _on_format_args(self, format_args: Any, adj: Any, prefix: str, operands: Any, **keywords: Any) -> Any:
        open_sites = self.traces[adj].open_sites
        if open_sites and open_sites[-1].operands is None and any(not isinstance(each, str) for each in operands):
            open_sites[-1].operands = list(operands)
        return format_args(adj, prefix, operands, **keywords)

    def _on_alloc_shared_extra(self, reserve: Any, adj: Any, size: int) -> None:
        open_sites = self.traces[adj].open_sites
        if size and open_sites and open_sites[-1].function.is_builtin():
            open_sites[-1].reserved = size
        reserve(adj, size)

    def _on_codegen_func_reverse(self, emit: Any, adj: Any, *arguments: Any, **keywords: Any) -> Any:
        self.traces[adj].has_adjoint = True
        return emit(adj, *arguments, **keywords)

    def _on_tile_change(self, assign: Any, tile: Any, name: str, value: object) -> None:
        if name in vars(tile) and name == "storage" and tile.storage != value:
            self._journal.keep(vars(tile))
            self._journal.keep({"tile": tile})
            if self._building and self._building[-1].open_sites:
                self.promotions[id(tile)] = (self._building[-1], self.site)
        assign(tile, name, value)


def _tuple_types(kind: object) -> tuple[object, ...]:
    return tuple(vars(kind)["types"]) if type(kind).__name__ == "tuple_t" else ()


def divert(patches: Patches, owner: object, name: str, handler: Callable[..., Any]) -> None:
    """Send this thread's calls of `owner.name` to `handler(original, ...)`. Other threads keep the original."""
    original, thread = getattr(owner, name), threading.get_ident()

    def diverted(*arguments: Any, **keywords: Any) -> Any:
        if threading.get_ident() == thread:
            return handler(original, *arguments, **keywords)
        return original(*arguments, **keywords)

    patches.set(owner, name, diverted)
