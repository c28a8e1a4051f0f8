"""Running Warp's front end for its types and shapes, and leaving everything as it was."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

from smemcheck.backends.warp import compiler, internals, ir
from smemcheck.backends.warp.internals import Function, Tile, TileStack, Var
from smemcheck.backends.warp.journal import Journal
from smemcheck.backends.warp.spans import definition_span, span_of
from smemcheck.backends.warp.tracer import Site, Trace, Tracer, divert
from smemcheck.core.errors import CannotCheck, describe
from smemcheck.core.patching import Patches


class FrontEndError(CannotCheck):
    """Warp refuses the code."""


def run_front_end(kernels: Sequence[Any], block_dim: int, arch: int | None, *, pristine: bool, cache: bool) -> ir.Build:
    """Build these kernels of one module together. Nothing is compiled, but for an FFT's workspace size."""
    module = kernels[0].module
    journal = Journal(pristine)
    tracer = Tracer(journal)
    mathdx_calls: list[tuple[str, dict[str, Any]]] = []

    def skip_mathdx(build_lto: Any, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        bound = inspect.signature(build_lto).bind(*arguments, **keywords).arguments
        call = (build_lto.__name__, {name: value for name, value in bound.items() if name != "builder"})
        if call not in mathdx_calls:
            mathdx_calls.append(call)
        symbol = compiler.placeholder(mathdx_calls.index(call))
        if build_lto.__name__ == "build_lto_fft":
            return symbol, b"", compiler.fft_workspace(call[1], cache)
        tracer.site.mathdx = tracer.site.mathdx or ("strided" if "lda" in bound else "dense")
        return symbol, b""

    with internals.front_end_lock, Patches() as patches:
        patches.callback(journal.undo)
        # Tracing adds frames to each level of Warp's recursion, which must not be what runs out.
        patches.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(4 * sys.getrecursionlimit())
        patches.set(internals.codegen, "options", getattr(internals.codegen, "options", {}))
        internals.silence(patches)
        tracer.install(patches)
        for name in ("build_lto_dot", "build_lto_solver", "build_lto_fft"):
            divert(patches, internals.build, name, skip_mathdx)
        for kernel in kernels:
            journal.keep_kernel(kernel)
        try:
            builder = internals.new_builder(module, kernels, block_dim, arch)
            source, meta = builder.codegen("cuda"), builder.build_meta()
        except CannotCheck:
            raise
        except Exception as error:
            raise FrontEndError(f"Warp cannot generate code for it: {describe(error)}") from None
        try:
            reader = _Reader(tracer)
            entries = reader.entries(builder, kernels, meta)
            options = internals.compile_options(builder.options)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise internals.moved(describe(error)) from None
    preamble = builder.options.get("extra_cuda_preamble", "")
    routines = list(reader.routines.values())
    return ir.Build(block_dim, arch, source, entries, routines, reader.type_sizes, mathdx_calls, options, preamble)


class _Reader:
    """Copies the traces into the IR, while Warp's objects still hold the build."""

    def __init__(self, tracer: Tracer) -> None:
        self.routines: dict[Any, ir.Routine] = {}
        self.type_sizes: dict[str, int] = {}
        self._tracer = tracer
        self._tiles: dict[int, tuple[Any, ir.TileType]] = {}
        self._unread: list[tuple[Any, ir.Routine]] = []

    def entries(self, builder: Any, kernels: Sequence[Any], meta: dict[str, int]) -> list[ir.Entry]:
        built = {kernel.hash: kernel for kernel in builder.kernels}  # identical kernels are built once
        entries = []
        for kernel in kernels:
            twin = built[kernel.hash]
            directions = ("forward", "backward") if internals.has_backward(kernel) else ("forward",)
            symbols = {direction: internals.entry_point(twin, direction) for direction in directions}
            requested = {direction: meta[f"{symbol}_smem_bytes"] for direction, symbol in symbols.items()}
            entries.append(ir.Entry(self._routine(twin), symbols, requested))
        for function in builder.functions:
            self._routine(function)
        while self._unread:
            self._read(*self._unread.pop())
        for key, (trace, site) in self._tracer.promotions.items():
            if key in self._tiles and trace.adj in self.routines:
                promoter = (self.routines[trace.adj], site.function.key, span_of(trace.adj, site.node))
                self._tiles[key][1].promoted_by = promoter
        return entries

    def _routine(self, owner: Any) -> ir.Routine:
        adj = owner.adj
        if adj not in self.routines:
            symbol = owner.native_func if isinstance(owner, Function) else owner.key
            self.routines[adj] = ir.Routine(adj.fun_name, symbol, definition_span(adj))
            self._unread.append((owner, self.routines[adj]))
        return self.routines[adj]

    def _read(self, owner: Any, routine: ir.Routine) -> None:
        adj = owner.adj
        if isinstance(owner, Function):
            routine.custom_grad = owner.custom_grad_func and self._routine(owner.custom_grad_func)
            routine.custom_replay = owner.custom_replay_func and self._routine(owner.custom_replay_func)
            if owner.native_snippet is not None:
                code = (owner.native_snippet, owner.replay_snippet or "", owner.adj_native_snippet or "")
                routine.snippets = dict(zip(("forward", "replay", "adjoint"), code, strict=True))
        trace = self._tracer.traces.get(adj)
        if trace is None:  # never built, so not in the source either; the cross-check reports any call of it
            return
        values: dict[Any, ir.Value] = {}

        def value_of(variable: Any) -> ir.Value:
            if not isinstance(variable, Var):
                return ir.Value()
            if variable not in values:
                values[variable] = self._value(trace, variable)
            return values[variable]

        routine.finished = trace.finished
        routine.parameters = [value_of(each) for each in adj.args if not internals.is_function_parameter(each.type)]
        routine.variables = [value_of(each) for each in adj.variables if isinstance(each.type, (Tile, TileStack))]
        emitted: dict[str, list[ir.Operation]] = {}
        for step, site in enumerate(trace.sites):
            operands, results = ([value_of(each) for each in group] for group in (site.operands or (), site.results))
            operation = self._operation(site, ir.Operation("return", span_of(adj, site.node), step, operands, results))
            routine.operations.append(operation)
            for result in results:
                result.made_by = result.made_by or operation
            for statement in dict.fromkeys(site.statements):
                if not statement.lstrip().startswith(("//", "#")):
                    emitted.setdefault(statement.strip(), []).append(operation)

        def statements(*bodies: list[str]) -> list[tuple[ir.Operation, str]]:
            lines = dict.fromkeys(line.strip() for body in bodies for line in body)
            return [(operation, line) for line in lines for operation in emitted.get(line, ())]

        top = adj.blocks[0]
        routine.forward = statements(top.body_forward)
        routine.adjoint = statements(top.body_replay, top.body_reverse) if trace.has_adjoint else None

    def _operation(self, site: Site, operation: ir.Operation) -> ir.Operation:
        operation.is_grad, operation.conditional, operation.loops = site.is_grad, site.conditional, site.loops
        operation.mathdx, operation.reserved, operation.unrolled = site.mathdx, site.reserved, site.unrolled
        if site.function is not None:
            operation.name = site.function.key
            if not site.function.is_builtin():
                operation.callee = self._routine(site.function)
                operation.name = f"{operation.callee.name}()"
            passed = [each for each in site.operands or () if isinstance(each, Function) and not each.is_builtin()]
            operation.callbacks = [self._routine(each) for each in passed]
        return operation

    def _value(self, trace: Trace, variable: Any) -> ir.Value:
        kind = variable.type
        name = trace.names.get(variable) or (variable.label if variable in trace.adj.args else "")
        value = ir.Value(name, constant=trace.constant(variable))
        value.by_reference = internals.TILES_BY_REFERENCE and variable in trace.adj.args
        if isinstance(kind, Tile):
            if id(kind) not in self._tiles:
                shape, strides = tuple(map(int, kind.shape)), tuple(map(int, kind.strides))
                tile = ir.TileType(*self._element(kind.dtype), shape, strides, kind.storage == "shared", kind.owner)
                self._tiles[id(kind)] = (kind, tile)
            value.tile = self._tiles[id(kind)][1]
        elif isinstance(kind, TileStack) and isinstance(kind.capacity, int):
            value.stack = ir.TileType(*self._element(kind.dtype), (kind.capacity,), (1,), True, True)
        return value

    def _element(self, dtype: Any) -> tuple[str, int]:
        size = int(internals.warp_types.type_size_in_bytes(dtype))
        self.type_sizes[Var.type_to_ctype(dtype).replace(" ", "")] = size
        return internals.type_name(dtype), size
