"""The tracer watches Warp's front end walk each AST, to learn every call and tile operation at first hand."""

import ast
import threading
from collections.abc import Callable
from typing import Any

from smemcheck.backends.warp.adapter import internals, spans
from smemcheck.backends.warp.adapter.frontend import control_flow, shortcuts
from smemcheck.backends.warp.adapter.frontend.journal import Journal
from smemcheck.backends.warp.adapter.frontend.regions import Trace, TracedCall
from smemcheck.backends.warp.adapter.internals import Adjoint, Function, Tile, TileStack, Var
from smemcheck.backends.warp.reach import builtin_reaches_shared
from smemcheck.support.patching import Patches


class Tracer:
    """Each method named `_on_X` replaces Warp's `X` in this thread, and gets the original as its first argument."""

    def __init__(self, journal: Journal) -> None:
        self.traces: dict[Any, Trace] = {}
        self.promotions: dict[
            int, tuple[Trace, TracedCall]
        ] = {}  # by the id of a tile type, which the journal keeps alive
        self._journal = journal
        self._building: list[Trace] = []
        self._finished = 0

    @property
    def call(self) -> TracedCall:
        return self._building[-1].open_calls[-1]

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
        control = control_flow.ControlFlow(self.traces)
        for name in control_flow.HOOKS:
            divert(patches, Adjoint, name, getattr(control, f"on_{name}"))
        divert(patches, Function, "build", self._on_function_build)
        divert(patches, Tile, "__setattr__", self._on_tile_change)
        shortcuts.answer_for_plain_types(patches)

    def _on_build(self, build: Any, adj: Any, *arguments: Any, **keywords: Any) -> None:
        self._journal.keep_adjoint(adj)
        spans.note_read(adj)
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
        control_flow.before(trace, node)
        trace.nodes.append(node)
        try:
            result = evaluate(adj, node)
        finally:
            trace.nodes.pop()
        control_flow.after(trace, node, result)
        return result

    def _on_add_call(self, add: Any, adj: Any, function: Any, arguments: Any, *rest: Any, **keywords: Any) -> Any:
        trace = self.traces[adj]
        call = TracedCall(function, trace.node, given=tuple(arguments), keywords=dict(rest[0] if rest else {}))
        if function.key in ("int64", "uint64", "float64") and call.given:
            call.literal = getattr(call.given[0], "constant", None)
        for argument in (*arguments, *call.keywords.values()):
            if isinstance(argument, Function):
                self._journal.keep_function(argument)
        return self._follow(trace, call, lambda: add(adj, function, arguments, *rest, **keywords))

    def _on_add_grad_call(self, add: Any, adj: Any, function: Any, arguments: Any, keywords: Any) -> Any:
        trace = self.traces[adj]
        call = TracedCall(function, trace.node, is_grad=True, operands=[*arguments, *keywords.values()])
        return self._follow(trace, call, lambda: add(adj, function, arguments, keywords))

    def _follow(self, trace: Trace, call: TracedCall, add: Callable[[], Any]) -> Any:
        adj = trace.adj
        block = adj.blocks[-1]
        bodies = (block.body_forward, block.body_replay, block.body_reverse)
        starts, first_variable = tuple(map(len, bodies)), len(adj.variables)
        trace.open_calls.append(call)
        try:
            if self._asks_for_mathdx(call.function):
                with internals.mathdx_assumed():
                    result = add()
            else:
                result = add()
        finally:
            trace.open_calls.pop()
        call.results = _results(result, adj.variables[first_variable:])
        if any(isinstance(each.type, (Tile, TileStack)) for each in call.results) or self._matters(call):
            call.lines = [line for body, start in zip(bodies, starts, strict=True) for line in body[start:]]
            self._place(trace, call)
        else:
            trace.block.append(call)
        return result

    @staticmethod
    def _asks_for_mathdx(function: Any) -> bool:
        return function.key.startswith("tile_") and any(
            overload.lto_dispatch_func for overload in getattr(function, "overloads", ())
        )

    @staticmethod
    def _matters(call: TracedCall) -> bool:
        key = call.function.key
        is_external = getattr(call.function, "_external_builtin_contract", None) is not None
        if not call.function.is_builtin() or is_external or call.reserved or builtin_reaches_shared(key):
            return True
        for operand in call.operands or ():
            kind = getattr(operand, "type", operand)
            if isinstance(kind, (Tile, Function)) or any(isinstance(each, Tile) for each in _tuple_types(kind)):
                return True
        return False

    @staticmethod
    def _place(trace: Trace, call: TracedCall) -> None:
        call.matters = True
        call.loops = tuple(int(block.label.rpartition("_")[2]) for block in trace.adj.loop_blocks)
        call.unrolled = sum(isinstance(node, ast.For | ast.While) for node in trace.nodes) > len(call.loops)
        trace.block.append(call)

    def _on_add_return(self, add_return: Any, adj: Any, variables: Any) -> None:
        add_return(adj, variables)
        trace = self.traces[adj]
        self._place(trace, TracedCall(None, trace.node, operands=list(variables or ())))

    def _resolved(self, function: Any) -> Any:
        # Warp also resolves calls just to probe their types, with no call open.
        if self._building and self._building[-1].open_calls:
            self.call.function = function
        return function

    def _on_resolve_func(self, resolve: Any, *arguments: Any, **keywords: Any) -> Any:
        return self._resolved(shortcuts.resolved(resolve, *arguments, **keywords))

    def _on_specialize_callable_func(self, specialize: Any, function: Any, *arguments: Any) -> Any:
        self._journal.keep_function(function)
        return self._resolved(specialize(function, *arguments))

    def _on_format_args(self, format_args: Any, adj: Any, prefix: str, operands: Any, **keywords: Any) -> Any:
        open_calls = self.traces[adj].open_calls
        if open_calls and open_calls[-1].operands is None and any(not isinstance(each, str) for each in operands):
            open_calls[-1].operands = list(operands)
        return format_args(adj, prefix, operands, **keywords)

    def _on_alloc_shared_extra(self, reserve: Any, adj: Any, size: int) -> None:
        open_calls = self.traces[adj].open_calls
        if size and open_calls and open_calls[-1].function.is_builtin():
            open_calls[-1].reserved = size
        reserve(adj, size)

    def _on_codegen_func_reverse(self, emit: Any, adj: Any, *arguments: Any, **keywords: Any) -> Any:
        self.traces[adj].has_adjoint = True
        return emit(adj, *arguments, **keywords)

    def _on_tile_change(self, assign: Any, tile: Any, name: str, value: object) -> None:
        if name in vars(tile) and name == "storage" and tile.storage != value:
            self._journal.keep(vars(tile))
            self._journal.keep({"tile": tile})
            if self._building and self._building[-1].open_calls:
                self.promotions[id(tile)] = (self._building[-1], self.call)
        assign(tile, name, value)


def _results(returned: Any, made: list[Any]) -> list[Any]:
    """Some calls give back more than their variables, and `wp.grad` makes tiles that it does not give back."""
    outputs = [returned] if isinstance(returned, Var) else list(returned or ())
    if (
        outputs
        and isinstance(outputs[0], Var | list | type(None))
        and not all(isinstance(each, Var) for each in outputs)
    ):
        return _results(outputs[0], made)
    tiles = [variable for variable in made if isinstance(variable.type, (Tile, TileStack))]
    return outputs + [tile for tile in tiles if not any(tile is each for each in outputs)]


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
