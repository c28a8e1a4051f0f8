"""Copying the traces into the IR, while Warp's objects still hold the build."""

import ast
from collections.abc import Iterable, Sequence
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.frontend import builtins, defects, regions
from smemcheck.backends.warp.adapter.frontend.tracer import Tracer
from smemcheck.backends.warp.adapter.internals import RELEASE, Function, Tile, TileStack, Var
from smemcheck.backends.warp.adapter.spans import definition_span, span_of
from smemcheck.backends.warp.native.snippets import has_block_barrier, lower_snippet, touches_shared
from smemcheck.ir import program as ir
from smemcheck.model.source import Span

# The calls whose result can be where a value starts to differ between threads.
_ORIGINS = ("tid", "address", "atomic_", "rand")
_RENAMED = {} if RELEASE >= (1, 18) else {"floordiv": "div"}  # `//` used to round towards zero


class Lowering:
    def __init__(self, tracer: Tracer) -> None:
        self.routines: dict[Any, ir.Function] = {}
        self.type_sizes: dict[str, int] = {}
        self._tracer = tracer
        self._tiles: dict[int, tuple[Any, ir.TileType]] = {}
        self._unread: list[tuple[Any, ir.Function]] = []

    def entries(self, builder: Any, kernels: Sequence[Any], meta: dict[str, int]) -> list[ir.Entry]:
        built = {kernel.hash: kernel for kernel in builder.kernels}  # identical kernels are built once
        entries = []
        for kernel in kernels:
            twin = built[kernel.hash]
            directions = ("forward", "backward") if internals.has_backward(kernel) else ("forward",)
            symbols = {direction: internals.entry_point(twin, direction) for direction in directions}
            requested = {direction: meta[f"{symbol}_smem_bytes"] for direction, symbol in symbols.items()}
            entries.append(ir.Entry(self.routine(twin), symbols, requested))
        for function in builder.functions:
            self.routine(function)
        while self._unread:
            self._read(*self._unread.pop())
        for key, (trace, site) in self._tracer.promotions.items():
            if key in self._tiles and trace.adj in self.routines:
                promoter = ir.Promoter(self.routines[trace.adj], site.function.key, span_of(trace.adj, site.node))
                self._tiles[key][1].promoted_by = promoter
        return entries

    def routine(self, owner: Any) -> ir.Function:
        adj = owner.adj
        if adj not in self.routines:
            symbol = owner.native_func if isinstance(owner, Function) else owner.key
            self.routines[adj] = ir.Function(adj.fun_name, symbol, definition_span(adj))
            self._unread.append((owner, self.routines[adj]))
        return self.routines[adj]

    def _read(self, owner: Any, routine: ir.Function) -> None:
        if isinstance(owner, Function):
            routine.custom_grad = owner.custom_grad_func and self.routine(owner.custom_grad_func)
            routine.custom_replay = owner.custom_replay_func and self.routine(owner.custom_replay_func)
            if owner.native_snippet is not None:
                code = (owner.native_snippet, owner.replay_snippet or "", owner.adj_native_snippet or "")
                routine.snippets = dict(zip(("forward", "replay", "adjoint"), code, strict=True))
        # One that was never built is not in the source either, and the cross-check reports any call of it.
        if (trace := self._tracer.traces.get(owner.adj)) is not None:
            _Function(self, trace, routine).lower()
        if routine.snippets is not None:
            routine.body = lower_snippet(routine, routine.snippets["forward"])
            routine.has_native_adjoint_barrier = has_block_barrier(routine.snippets["adjoint"])
            in_backward = (routine.snippets["replay"], routine.snippets["adjoint"])
            routine.has_native_adjoint_access = any(touches_shared(routine, each) for each in in_backward)

    def tile_type(self, kind: Any) -> ir.TileType:
        if id(kind) not in self._tiles:
            dtype, itemsize = self.element(kind.dtype)
            tile = ir.TileType(
                dtype=dtype,
                itemsize=itemsize,
                shape=tuple(map(int, kind.shape)),
                strides=tuple(map(int, kind.strides)),
                shared=kind.storage == "shared",
                owner=kind.owner,
                column_major=kind.layout == "colmajor",
            )
            self._tiles[id(kind)] = (kind, tile)
        return self._tiles[id(kind)][1]

    def element(self, dtype: Any) -> tuple[str, int]:
        size = int(internals.warp_types.type_size_in_bytes(dtype))
        self.type_sizes[Var.type_to_ctype(dtype).replace(" ", "")] = size
        return internals.type_name(dtype), size


class _Function:
    def __init__(self, module: Lowering, trace: regions.Trace, routine: ir.Function) -> None:
        self._module, self._trace, self._routine = module, trace, routine
        self._values: dict[Any, ir.Value] = {}
        self._spans: dict[ast.AST, Span] = {}
        self._emitted: dict[str, list[ir.Operation]] = {}

    def lower(self) -> None:
        trace, routine, adj = self._trace, self._routine, self._trace.adj
        routine.finished = trace.finished
        for argument in adj.args:
            if not internals.is_function_parameter(argument.type):
                parameter = self._value(argument)
                parameter.name = argument.label
                is_tile = parameter.tile is not None
                parameter.by_reference = internals.TILES_BY_REFERENCE if is_tile else _is_reference(argument)
                routine.parameters.append(parameter)
        routine.variables = [self._value(each) for each in adj.variables if isinstance(each.type, (Tile, TileStack))]
        routine.body = self._block(trace.body)
        top = adj.blocks[0]
        routine.forward = self._emitted_in(top.body_forward)
        routine.adjoint = self._emitted_in([*top.body_replay, *top.body_reverse]) if trace.has_adjoint else None

    def _emitted_in(self, lines: Iterable[str]) -> list[tuple[ir.Operation, str]]:
        distinct = dict.fromkeys(line.strip() for line in lines)
        return [(operation, line) for line in distinct for operation in self._emitted.get(line, ())]

    def _span(self, node: ast.AST) -> Span:
        if node not in self._spans:
            self._spans[node] = span_of(self._trace.adj, node)
        return self._spans[node]

    def _block(self, entries: list[regions.Entry]) -> list[ir.Statement]:
        return [self._statement(entry) for entry in entries]

    def _statement(self, entry: regions.Entry) -> ir.Statement:
        match entry:
            case regions.Site(matters=True):
                operation = self._operation(entry)
                return self._computation(entry) if _only_computes(operation) else operation
            case regions.Site():
                return self._computation(entry)
            case regions.Inline(name="change" | "set"):
                target, operands = self._value(entry.result), self._all(entry.operands)
                return ir.Change.of(target, operands, is_whole=entry.name == "set", field=entry.field)
            case regions.Inline():
                return ir.Compute.of(
                    entry.name, self._all(entry.operands), [self._value(entry.result)], field=entry.field
                )
            case regions.Branch():
                sides = self._block(entry.then), self._block(entry.otherwise)
                return ir.If(self._value(entry.condition), self._span(entry.node), *sides)
            case regions.Repeat():
                return self._loop(entry)
            case regions.Jump():
                return ir.Jump(self._span(entry.node), leaves_loop=isinstance(entry.node, ast.Break))

    def _loop(self, entry: regions.Repeat) -> ir.Loop:
        loop = ir.Loop(self._span(entry.node), test=self._block(entry.test), body=self._block(entry.body))
        if entry.counter is None:
            loop.condition = self._value(entry.condition)
            return loop
        loop.counter = self._value(entry.counter)
        if isinstance(entry.iterator, Var):
            loop.iterator = self._value(entry.iterator)
        else:
            bounds = [self._value(getattr(entry.iterator, name)) for name in ("start", "stop", "step")]
            loop.iterator = ir.Value()
            loop.start = ir.Compute.of("range", bounds, [loop.iterator])
        return loop

    def _computation(self, site: regions.Site) -> ir.Statement:
        name = site.function.key
        operands = self._all(site.given if site.operands is None else _operands_of(site))
        results = self._all(site.results)
        if name == "assign" and len(operands) == 2:
            return ir.Change.of(operands[0], operands[1:], is_whole=True)
        if (literal := _number(site.literal)) is not None:
            return ir.Compute.of(name, [ir.Value("", ir.INT if type(literal) is int else ir.FLOAT, literal)], results)
        kind = getattr(site.results[0], "type", None) if site.results else None
        if isinstance(kind, internals.codegen.Struct) and name == kind.native_name and len(operands) == len(kind.vars):
            return ir.Compute.of("struct", operands, results, field=" ".join(kind.vars))
        span = self._span(site.node) if name.startswith(_ORIGINS) else None
        operands = [each for each in operands if each not in results]  # several results are passed by reference
        return ir.Compute.of(_RENAMED.get(name, name), operands, results, span=span)

    def _operation(self, site: regions.Site) -> ir.Operation:
        calls_helper = site.function is not None and not site.function.is_builtin()
        operation = ir.Operation(
            name="return" if site.function is None else site.function.key,
            span=self._span(site.node),
            step=len(self._routine.operations),
            operands=self._all(map(_referent, _operands_of(site)) if calls_helper else _operands_of(site)),
            results=self._all(site.results),
            is_grad=site.is_grad,
            unrolled=site.unrolled,
            loops=site.loops,
            mathdx=site.mathdx,
            reserved=site.reserved,
        )
        self._routine.operations.append(operation)
        for result in operation.results:
            result.made_by = result.made_by or operation
        for statement in dict.fromkeys(site.statements):
            if not statement.lstrip().startswith(("//", "#")):
                self._emitted.setdefault(statement.strip(), []).append(operation)
        if site.function is None:
            return operation
        passed = [each for each in site.operands or () if isinstance(each, Function) and not each.is_builtin()]
        operation.callbacks = [self._module.routine(each) for each in passed]
        if calls_helper:
            operation.callee = self._module.routine(site.function)
            operation.name = f"{operation.callee.name}()"
        else:
            self._describe(operation, site)
        return operation

    def _describe(self, operation: ir.Operation, site: regions.Site) -> None:
        parameters = list(site.function.input_types)
        names = [*parameters, *(f"*{at}" for at in range(len(site.given)))]  # for those that `*args` takes
        bound = {**dict(zip(names, site.given, strict=False)), **site.keywords}
        for name, default in (site.function.defaults or {}).items():
            if isinstance(default, bool | int | float):
                bound.setdefault(name, default)
        operation.arguments = {name: self._value(each) for name, each in bound.items()}
        operation.parameters = tuple(parameters)
        has_tiles = any(each.tile for each in (*operation.operands, *operation.results))
        if has_tiles or "tile" in operation.name:
            operation.builtin = builtins.describe(operation.name, parameters, RELEASE, is_mathdx=bool(site.mathdx))
        if operation.builtin is None:
            return
        operation.block_needs = tuple(defects.needs_of(operation, RELEASE))
        if operation.builtin.role == "view":
            operation.sliced_axes = _sliced_axes(bound["offset"])
        elif operation.builtin.role == "axis-reduce" and defects.reuses_scratch(operation):
            operation.scratch_axis = defects.axis_of(operation)
        elif operation.builtin.role == "rebind":
            operation.operands[0].is_mutable = True

    def _all(self, variables: Iterable[Any]) -> list[ir.Value]:
        return [self._value(each) for each in variables]

    def _value(self, variable: Any) -> ir.Value:
        if not isinstance(variable, Var):
            return ir.Value(constant=_number(variable))
        if variable not in self._values:
            self._values[variable] = self._new_value(variable)
        return self._values[variable]

    def _new_value(self, variable: Any) -> ir.Value:
        kind = internals.codegen.strip_reference(variable.type)
        value = ir.Value(self._trace.names.get(variable, ""), _scalar_type(kind), _number(variable.constant))
        value.unrolled_loops = tuple(map(id, self._trace.varies_with.get(variable, ())))
        value.vector_length = internals.vector_length(kind)
        if isinstance(kind, Tile):
            value.tile = self._module.tile_type(kind)
        elif isinstance(kind, TileStack) and isinstance(kind.capacity, int):
            dtype, itemsize = self._module.element(kind.dtype)
            value.stack = ir.TileType(dtype, itemsize, (kind.capacity,), (1,), shared=True, owner=True)
        elif internals.warp_types.is_array(kind):
            value.array_rank = int(getattr(kind, "ndim", 1))
        return value


def _operands_of(site: regions.Site) -> Sequence[Any]:
    """Those of the C++ call, but for a tuple's: C++ gets the index of one as a template argument."""
    name, operands = getattr(site.function, "key", ""), site.operands or ()
    return site.given if name == "tuple" or (name == "extract" and len(operands) == 1) else operands


def _referent(operand: Any) -> Any:
    """The variable that a `wp.ref` argument points into. Warp loads every other reference before a call."""
    origin = getattr(operand, "ref_origin", None)
    if origin is None or not _is_reference(operand) or internals.warp_types.is_array(origin.root.type):
        return operand
    return origin.root


def _only_computes(operation: ir.Operation) -> bool:
    """Such as a query of one thread, or a tuple of tiles."""
    if operation.callee or operation.builtin or operation.name == "return":
        return False
    return operation.name in ("tuple", "extract") or not any(
        each.tile for each in (*operation.operands, *operation.results)
    )


def _is_reference(variable: Any) -> bool:
    return bool(internals.codegen.is_reference(variable.type))


def _scalar_type(kind: Any) -> ir.ScalarType | None:
    return ir.SCALAR_TYPES.get(kind.__name__) if isinstance(kind, type) else None


def _number(constant: Any) -> int | float | None:
    if type(constant).__name__ in ir.SCALAR_TYPES:
        constant = getattr(constant, "value", constant)
    if isinstance(constant, int):
        return int(constant)
    return constant if isinstance(constant, float) else None


def _sliced_axes(offset: Any) -> tuple[int, ...]:
    if isinstance(offset, Var):
        kinds = vars(offset.type).get("types", ())
    else:
        kinds = [getattr(each, "type", None) for each in offset]
    return tuple(axis for axis, kind in enumerate(kinds) if type(kind).__name__ == "slice_t")
