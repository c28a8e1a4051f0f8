"""The lowering copies the traces into the IR, while Warp's objects still hold the build."""

import ast
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from types import MappingProxyType
from typing import Any

from msgspec.structs import replace

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.compiling import compiler
from smemcheck.backends.warp.adapter.frontend import builtins, computations, defects, native_functions, regions
from smemcheck.backends.warp.adapter.frontend.tracer import Tracer
from smemcheck.backends.warp.adapter.internals import RELEASE, Function, Tile, TileStack, Var
from smemcheck.backends.warp.adapter.spans import definition_span, span_of
from smemcheck.backends.warp.native.allocations import fft_workspace
from smemcheck.backends.warp.native.macros import Target
from smemcheck.ir import program as ir
from smemcheck.ir.builtin import ELEMENT_ROLES, Builtin
from smemcheck.ir.values import FLOAT, INT, SCALAR_TYPES, Promoter, TileType, Value, aligned
from smemcheck.model.source import Span
from smemcheck.support.errors import CannotCheck

_FFT = re.compile(r"\b(?:adj_)?tile_i?fft\b")
_INDEX_PARAMETERS = frozenset("ijklmn")


class Lowering:
    def __init__(self, tracer: Tracer, target: Target) -> None:
        self.functions: dict[Any, ir.Function] = {}
        self.type_sizes: dict[str, int] = {}
        self.is_cuda, self._target = target.arch is not None, target
        self._tracer = tracer
        self._tiles: dict[int, tuple[Any, TileType]] = {}
        self._started: set[Any] = set()
        self._overrides: list[tuple[dict[ir.Variant, ir.Function], Any]] = []

    def entries(self, builder: Any, kernels: Sequence[Any], meta: dict[str, int]) -> Iterator[ir.Entry]:
        built = {kernel.hash: kernel for kernel in builder.kernels}  # identical kernels are built once
        for kernel in kernels:
            twin = built[kernel.hash]
            directions = ("forward", "backward") if internals.has_backward(kernel) else ("forward",)
            symbols = {direction: internals.entry_point(twin, direction) for direction in directions}
            requested = {direction: meta[f"{symbol}_smem_bytes"] for direction, symbol in symbols.items()}
            yield ir.Entry(self.function(twin), symbols, requested)
        for function in builder.functions:
            self.function(function)
        # A custom gradient may call its own function, so it is linked to that only when both exist.
        for overrides, owner in self._overrides:
            if owner.custom_grad_func:
                overrides["adjoint"] = self.function(owner.custom_grad_func)
            if owner.custom_replay_func:
                overrides["replay"] = self.function(owner.custom_replay_func)

    def function(self, owner: Any) -> ir.Function:
        adj = owner.adj
        if adj in self.functions:
            return self.functions[adj]
        if adj in self._started:
            raise CannotCheck(f"`{adj.fun_name}` calls itself, so its stack has no bound")
        self._started.add(adj)
        is_helper, overrides = isinstance(owner, Function), dict[ir.Variant, ir.Function]()
        symbol = owner.native_func if is_helper else owner.key
        function = ir.Function(adj.fun_name, symbol, definition_span(adj), overrides=MappingProxyType(overrides))
        # One that was never built is not in the source either, and the cross-check reports any call of it.
        if (trace := self._tracer.traces.get(adj)) is not None:
            function = _FunctionLowering(self, trace).lower(function)
        if is_helper:
            self._overrides.append((overrides, owner))
        if is_helper and owner.native_snippet is not None:
            function = native_functions.lower(function, owner, self._target)
        self.functions[adj] = function
        return function

    def tile_type(self, kind: Any) -> TileType:
        if id(kind) not in self._tiles:
            promoter = None
            if id(kind) in self._tracer.promotions:
                trace, call = self._tracer.promotions[id(kind)]
                finished = self._tracer.traces[trace.adj].finished
                promoter = Promoter(call.function.key, span_of(trace.adj, call.node), finished)
            shape, strides = tuple(map(int, kind.shape)), tuple(map(int, kind.strides))
            storage = (kind.storage == "shared", kind.owner, kind.layout == "colmajor")
            self._tiles[id(kind)] = (kind, TileType(*self.element(kind.dtype), shape, strides, *storage, promoter))
        return self._tiles[id(kind)][1]

    def element(self, dtype: Any) -> tuple[str, int]:
        size = int(internals.warp_types.type_size_in_bytes(dtype))
        self.type_sizes[Var.type_to_ctype(dtype).replace(" ", "")] = size
        return internals.type_name(dtype), size


class _FunctionLowering:
    def __init__(self, module: Lowering, trace: regions.Trace) -> None:
        self._module, self._trace = module, trace
        self._values: dict[Any, Value] = {}
        self._spans: dict[ast.AST, Span] = {}
        self._computed: dict[Value, ir.Compute] = {}
        self._invocations: dict[str, list[ir.Invocation]] = {}  # by line of C++
        self._steps = 0

    def lower(self, outline: ir.Function) -> ir.Function:
        trace, adj = self._trace, self._trace.adj
        parameters = [each for each in adj.args if not internals.is_function_parameter(each.type)]
        for parameter in parameters:
            value = self._new_value(parameter)
            by_reference = internals.TILES_BY_REFERENCE if value.tile else _is_reference(parameter)
            self._values[parameter] = replace(value, name=parameter.label, by_reference=by_reference)
        top = adj.blocks[0]
        return replace(
            outline,
            finished=trace.finished,
            parameters=self._all(parameters),
            variables=self._all(each for each in adj.variables if isinstance(each.type, (Tile, TileStack))),
            body=self._block(trace.body),
            forward=self._invoked_in(top.body_forward),
            adjoint=self._invoked_in([*top.body_replay, *top.body_reverse]) if trace.has_adjoint else None,
        )

    def _invoked_in(self, lines: Iterable[str]) -> tuple[ir.Invocation, ...]:
        distinct = dict.fromkeys(line.strip() for line in lines)
        return tuple(dict.fromkeys(each for line in distinct for each in self._invocations.get(line, ())))

    def _span(self, node: ast.AST) -> Span:
        if node not in self._spans:
            self._spans[node] = span_of(self._trace.adj, node)
        return self._spans[node]

    def _block(self, nodes: list[regions.Node]) -> ir.Block:
        block: list[ir.Statement] = []
        for node in nodes:
            match node:
                case regions.TracedCall():
                    block.append(self._operation(node) if node.matters else self._computation(node))
                case regions.Assignment(target, operands, is_whole, field):
                    block.append(ir.Assign(self._value(target), self._all(operands), is_whole, field))
                case regions.Inline(opcode, operands, result, labels, written):
                    results, span = (
                        self._all([] if result is None else [result]),
                        self._span(written) if written else None,
                    )
                    block.append(self._define(ir.Compute(opcode, self._all(operands), results, "", labels, span=span)))
                case regions.PartStore():
                    block.append(self._part_store(node))
                case regions.Branch():
                    sides = self._block(node.then), self._block(node.otherwise)
                    block.append(ir.If(self._value(node.condition), self._span(node.node), *sides))
                case regions.TracedLoop():
                    block += self._loop(node)
                case regions.TracedJump():
                    kind: Any = type(node.node).__name__.lower()
                    block.append(ir.Jump(kind, self._span(node.node)))
        return tuple(block)

    def _part_store(self, store: regions.PartStore) -> ir.Compute:
        def spelled(index: re.Match[str]) -> str:
            known = [each.constant for each in self._trace.adj.variables if each.emit() == index[0]]
            return ir.ANY_PART if known in ([], [None]) else str(known[0])

        operands = self._all(store.operands)
        return ir.Compute(
            "other",
            operands,
            (),
            f"atomic_{store.atomic}" if store.atomic else "array_store",
            labels=(re.sub(r"\bvar_\w+", spelled, store.part),),
            effect="atomic" if store.atomic else "write",
            array=self._array_name(operands[0]),
            span=self._span(store.node),
        )

    def _loop(self, node: regions.TracedLoop) -> list[ir.Statement]:
        loop = ir.Loop(self._span(node.node), self._block(node.test), self._block(node.body))
        if node.counter is None:
            return [replace(loop, condition=self._value(node.condition))]
        if isinstance(node.iterator, Var):
            return [replace(loop, counter=self._value(node.counter), iterator=self._value(node.iterator))]
        bounds, iterator = self._all(getattr(node.iterator, name) for name in ("start", "stop", "step")), Value()
        loop = replace(loop, counter=self._value(node.counter), iterator=iterator)
        return [ir.Compute("range", bounds, (iterator,)), loop]

    def _define(self, statement: ir.Compute) -> ir.Compute:
        for result in statement.results:
            self._computed[result] = statement
        return statement

    def _computation(self, call: regions.TracedCall, operation: ir.ThreadOperation | None = None) -> ir.Statement:
        if call.function.key == "array" and isinstance(made := call.results[0], Var):
            self._values[made] = replace(self._new_value(made), element=native_functions.layout_of(made.type.dtype))
        name, results = call.function.key, self._all(call.results)
        operands = self._all(call.given if call.operands is None else _operands_of(call))
        if name == "assign" and len(operands) == 2:
            return ir.Assign(operands[0], operands[1:])
        kind = getattr(call.results[0], "type", None) if call.results else None
        if isinstance(kind, internals.codegen.Struct) and name == kind.native_name and len(operands) == len(kind.vars):
            return self._define(ir.Compute("struct", operands, results, labels=tuple(kind.vars), operation=operation))
        if (literal := _number(call.literal)) is not None:
            operands = (Value("", INT if type(literal) is int else FLOAT, literal),)
        operands = tuple(each for each in operands if each not in results)  # several results are passed by reference
        opcode, effect, may_write, has_span = computations.describe(name, has_results=bool(results))
        if name == "slice" and operands[-1].constant == 0:  # up to 1.16, Warp spells the index of `array[i]` so
            opcode = "copy"
        if opcode == "copy":  # the adjoint of a load gets more
            operands = operands[:1]
        elif opcode == "subarray" and not all(map(self._is_index, operands[1:])):
            opcode = "other"
        statement = ir.Compute(
            opcode,
            operands,
            results,
            name,
            effect=effect,
            array=self._array_name(operands[0]) if effect in ("read", "write", "atomic") else "",
            changes=tuple(filter(self._is_variable, operands)) if may_write else (),
            span=self._span(call.node) if has_span or self._trace.has_adjoint else None,
            operation=operation,
        )
        return self._define(statement)

    def _is_index(self, value: Value) -> bool:
        source = self._computed.get(value)
        return bool(value.scalar or (source and (source.name, source.opcode) == ("slice", "copy")))

    def _is_variable(self, value: Value) -> bool:
        return bool(value.name) and value.constant is None and not value.array_rank and value in self._computed

    def _array_name(self, value: Value) -> str:
        while (source := self._computed.get(value)) is not None and source.operands and source.opcode != "field":
            value = source.operands[0]
        return "".join(source.labels) if source else value.name

    def _operation(self, call: regions.TracedCall) -> ir.Statement:
        function, is_helper = call.function, call.function is not None and not call.function.is_builtin()
        passed = [each for each in call.operands or () if isinstance(each, Function) and not each.is_builtin()]
        operands = self._all(map(_referent, _operands_of(call)) if is_helper else _operands_of(call))
        results = self._all(call.results)
        common: dict[str, Any] = {"span": self._span(call.node), "operands": operands, "results": results}
        common |= {"step": self._steps, "loops": call.loops, "unrolled": call.unrolled}
        common["callbacks"] = tuple(map(self._module.function, passed))
        self._steps += 1
        operation: ir.Operation
        if function is None:
            operation = ir.Return(name="return", **common)
        elif is_helper:
            callee = self._module.function(function)
            operation = ir.Call(name=f"{callee.name}()", callee=callee, is_grad=call.is_grad, **common)
        else:
            operation = self._builtin(call, common, has_tiles=any(each.tile for each in (*operands, *results)))
        for line in dict.fromkeys(each.strip() for each in call.lines):
            if not line.startswith(("//", "#")):
                self._invocations.setdefault(line, []).append(self._invocation(operation, line, call.reserved))
        return self._computation(call, operation) if isinstance(operation, ir.ThreadOperation) else operation

    def _builtin(self, call: regions.TracedCall, common: dict[str, Any], *, has_tiles: bool) -> ir.Operation:
        name, parameters = call.function.key, tuple(call.function.input_types)
        if name not in builtins.TABLE or not (has_tiles or "tile" in name):
            common["static"] = builtins.static_outside_table(name)
            if has_tiles and name not in ("tuple", "extract"):
                return ir.UnknownOperation(name=name, **common)
            return ir.ThreadOperation(name=name, opcode=computations.describe(name, has_results=True).opcode, **common)
        names = [*parameters, *(f"*{at}" for at in range(len(call.given)))]  # for those that `*args` takes
        bound = {**dict(zip(names, call.given, strict=False)), **call.keywords}
        for parameter, default in (call.function.defaults or {}).items():
            if isinstance(default, bool | int | float):
                bound.setdefault(parameter, default)
        arguments = {parameter: self._value(each) for parameter, each in bound.items()}
        if name == "tile_slice_indexed":  # the source gives a tuple of slices, and C++ gets an index tile and its axis
            arguments = dict(zip(("t", "indices", "axis"), common["operands"], strict=True))
        builtin = builtins.describe(name, _form(call, bound, arguments))
        operation = ir.TileOperation(
            name=name,
            builtin=builtin,
            static=builtin.static,
            parameters=parameters,
            arguments=MappingProxyType(arguments),
            mathdx=call.mathdx,
            sliced_axes=_sliced_axes(bound["offset"]) if builtin.role == "view" else (),
            **common,
        )
        return defects.with_defects(replace(operation, indices=_indices(operation, builtin)), RELEASE)

    def _invocation(self, operation: ir.Operation, line: str, reserved: int) -> ir.Invocation:
        """Which variant of a helper a line calls is read from Warp's own text, since its releases differ in that."""
        callees = ((operation.callee,) if isinstance(operation, ir.Call) else ()) + operation.callbacks
        words = set(re.findall(r"\w+", line)) if callees else ()
        prefixes = ir.PREFIXES.items()
        calls = tuple((each, variant) for each in callees for variant, text in prefixes if text + each.symbol in words)
        if "fft" in line and (macro := _FFT.search(line)):
            size = aligned(fft_workspace(line, macro.end()) or 0)
            return ir.Invocation(operation, calls, size, "no-mathdx" if compiler.lacks_workspace_of(line) else "")
        is_new = reserved and self._module.is_cuda and "fft" not in operation.name
        return ir.Invocation(operation, calls, 0, "new" if is_new else "")

    def _all(self, variables: Iterable[Any]) -> tuple[Value, ...]:
        return tuple(map(self._value, variables))

    def _value(self, variable: Any) -> Value:
        if not isinstance(variable, Var):
            return Value(constant=_number(variable), function=variable.key if isinstance(variable, Function) else "")
        if variable not in self._values:
            self._values[variable] = self._new_value(variable)
        return self._values[variable]

    def _new_value(self, variable: Any) -> Value:
        kind, stack = internals.codegen.strip_reference(variable.type), None
        name, constant = self._trace.names.get(variable, ""), _number(variable.constant)
        loops = tuple(map(id, self._trace.varies_with.get(variable, ())))
        if isinstance(kind, type):
            return replace(_of_class(kind), name=name, constant=constant, unrolled_loops=loops)
        if isinstance(kind, TileStack) and isinstance(kind.capacity, int):
            stack = TileType(*self._module.element(kind.dtype), (kind.capacity,), (1,), shared=True, owner=True)
        return Value(
            name=name,
            constant=constant,
            tile=self._module.tile_type(kind) if isinstance(kind, Tile) else None,
            stack=stack,
            array_rank=int(getattr(kind, "ndim", 1)) if internals.warp_types.is_array(kind) else 0,
            unrolled_loops=loops,
        )


@functools.lru_cache
def _of_class(kind: type) -> Value:
    """Return what all the numbers, vectors or matrices of one type have in common."""
    scalar = SCALAR_TYPES.get(kind.__name__)
    return Value(scalar=scalar, vector_length=internals.vector_length(kind), size=internals.value_size(kind))


def _form(call: regions.TracedCall, bound: dict[str, Any], arguments: dict[str, Value]) -> builtins.Form:
    constants = {name: bound.get(name) for name in call.function.input_types}
    constants = {name: each.constant if isinstance(each, Var) else each for name, each in constants.items()}
    tiles = tuple(arguments[name].tile for name in constants if name in arguments)
    is_on_mesh = "query" in bound and "mesh" in bound["query"].type.__name__.lower()
    return builtins.Form(RELEASE, constants, tuple(filter(None, tiles)), bool(call.mathdx), is_on_mesh)


def _indices(operation: ir.TileOperation, builtin: Builtin) -> tuple[Value, ...]:
    if builtin.role in ELEMENT_ROLES:
        return tuple(operation.arguments[name] for name in operation.parameters if name in _INDEX_PARAMETERS)
    if builtin.role in ("load", "store") and "indices" not in operation.arguments:
        return operation.operands[1 : 1 + len(operation.tiles[0].shape)]  # in C++, the offsets follow the array
    return tuple(each for each in operation.operands if not each.tile) if builtin.role in ("view", "window") else ()


def _operands_of(call: regions.TracedCall) -> Sequence[Any]:
    """Return those of the C++ call, but for a tuple's: C++ gets the index of one as a template argument."""
    name, operands = getattr(call.function, "key", ""), call.operands or ()
    return call.given if name == "tuple" or (name == "extract" and len(operands) == 1) else operands


def _referent(operand: Any) -> Any:
    """Return the variable that a `wp.ref` argument points into. Warp loads every other reference before a call."""
    origin = getattr(operand, "ref_origin", None)
    if origin is None or not _is_reference(operand) or internals.warp_types.is_array(origin.root.type):
        return operand
    return origin.root


def _is_reference(variable: Any) -> bool:
    return bool(internals.codegen.is_reference(variable.type))


def _number(constant: Any) -> int | float | None:
    if type(constant).__name__ in SCALAR_TYPES:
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
