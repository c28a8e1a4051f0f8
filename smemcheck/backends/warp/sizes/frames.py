"""From the IR to the model's frames, each one compared with the function that Warp emitted for it."""

import functools
import linecache
import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from smemcheck.analysis.sizes.lifetimes import accumulated_values, lifetimes
from smemcheck.backends.warp.adapter.compiling import compiler
from smemcheck.backends.warp.adapter.frontend.extensions import external_builtins
from smemcheck.backends.warp.adapter.frontend.rebinding import can_rebind
from smemcheck.backends.warp.native import allocations as native
from smemcheck.backends.warp.native.cpp import code_only
from smemcheck.backends.warp.native.emitted import Emitted, EmittedFunction
from smemcheck.backends.warp.native.headers import included_code
from smemcheck.backends.warp.native.preprocessor import device_code
from smemcheck.backends.warp.sizes import static_bounds
from smemcheck.ir.program import Build, Function, Operation, Value, aligned
from smemcheck.model.frames import Buffer, BufferKind, Call, CallKind, Frame, Life
from smemcheck.model.kernel import Gap
from smemcheck.model.source import Span, line_span

Variant = str  # "forward", "replay" or "adjoint"
_PREFIXES = {"forward": "", "replay": "replay_", "adjoint": "adj_"}
_FFT = re.compile(r"\b(?:adj_)?tile_i?fft\b")
_SNIPPET_ADVICE = "give the snippet a shared tile as an argument, or allocate a constant size and free it"
UNKNOWN_WORKSPACE = "only MathDx knows how much workspace its FFT takes, and this build of Warp has no MathDx"


@dataclass
class Node:
    """A frame, with what only this back end needs of it."""

    key: str
    symbol: str
    function: Function  # whose body it runs
    variant: Variant
    buffers: list[Buffer] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    static: static_bounds.Bounds = field(default_factory=dict)
    passed_tiles: dict[str, set[object]] = field(default_factory=dict)  # by caller, each set of types that it passes

    def frame(self) -> Frame:
        name = self.function.name if self.variant == "forward" else f"{self.variant} of {self.function.name}"
        return Frame(self.key, name, self.function.span, tuple(self.buffers), tuple(dict.fromkeys(self.calls)))


class Frames:
    def __init__(self, build: Build) -> None:
        self.emitted = Emitted(build.source, build.type_sizes, build.block_dim)
        self.nodes: dict[str, Node] = {}
        self.workspaces: dict[str, Frame] = {}
        self._build = build
        self._by_origin: dict[tuple[Function, Variant], Node] = {}
        self._unfilled: list[Node] = []
        self._external_builtins = external_builtins()

    def entry(self, function: Function, direction: str, symbol: str) -> Node:
        node = self._node(function, "forward" if direction == "forward" else "adjoint", symbol)
        while self._unfilled:
            self._fill(self._unfilled.pop())
        return node

    def _node(self, function: Function, variant: Variant, symbol: str = "") -> Node:
        if (function, variant) not in self._by_origin:
            symbol = symbol or _PREFIXES[variant] + function.symbol
            node = Node(key=f"f{len(self.nodes)}", symbol=symbol, function=function, variant=variant)
            custom = {"replay": function.custom_replay, "adjoint": function.custom_grad}.get(variant)
            if custom is not None:
                node.function, node.variant = custom, "forward"
            self.nodes[node.key] = self._by_origin[function, variant] = node
            self._unfilled.append(node)
        return self._by_origin[function, variant]

    def _fill(self, node: Node) -> None:
        function, is_adjoint = node.function, node.variant == "adjoint"
        statements = function.adjoint if is_adjoint else function.forward
        workspace = 0
        if function.snippets is not None:
            self._fill_native(node, function.snippets[node.variant])
        elif statements is not None:
            node.buffers = _buffers(function, is_adjoint)
            for operation, statement in statements:
                self._add_calls(node, operation, statement)
                workspace = max(workspace, self._add_workspace(node, operation, statement))
            for operation in function.operations:
                node.static |= static_bounds.of(operation, self._build.block_dim, is_adjoint)
            self._add_external_builtins(node)
            node.gaps += [*_empty_tiles(function), *_unassignable_tiles(function)][:1]
        if not node.gaps:
            self._cross_check(node, workspace)

    def _add_calls(self, node: Node, operation: Operation, statement: str) -> None:
        names = set(re.findall(r"\w+", statement))
        for callee in filter(None, (operation.callee, *operation.callbacks)):
            for variant, prefix in _PREFIXES.items():
                if prefix + callee.symbol in names:
                    called, kind = self._node(callee, variant), _call_kind(operation, callee, variant)
                    node.calls.append(Call(called.key, kind, operation.span, operation.step))
                    if callee is operation.callee and (types := static_bounds.tile_types(operation.operands)):
                        called.passed_tiles.setdefault(node.key, set()).add(types)

    def _add_workspace(self, node: Node, operation: Operation, statement: str) -> int:
        """A builtin's workspace is a frame of its own: it is freed before the next statement."""
        size = 0
        if macro := _FFT.search(statement):
            size = aligned(native.fft_workspace(statement, macro.end()) or 0)
            if compiler.lacks_workspace_of(statement):
                advice = "check this kernel with one of Warp's builds for CUDA; that needs no GPU"
                node.gaps.append(Gap(UNKNOWN_WORKSPACE, operation.span, advice))
        if size:
            key = f"{node.key}.{operation.step}"
            buffer = Buffer("workspace", "workspace", size, operation.span, operation=operation.name)
            self.workspaces[key] = Frame(key, f"wp.{operation.name}", operation.span, (buffer,))
            node.calls.append(Call(key, "builtin", operation.span, operation.step))
        elif operation.reserved and self._build.arch and "fft" not in operation.name:
            node.gaps.append(Gap(f"`wp.{operation.name}` takes a workspace that is new to smemcheck", operation.span))
        return size

    @functools.cached_property
    def _preamble(self) -> str:
        """The module's own C++."""
        return f"{code_only(self._build.preamble)}\n{self._headers_of(self._build.preamble)}"

    def _headers_of(self, text: str) -> str:
        return included_code(text, self._build.compile_options["extra_include_dirs"])

    def _add_external_builtins(self, node: Node) -> None:
        """Their C++ is somewhere in the module's preamble, and may call any other part of it."""
        for native_name, name in self._external_builtins.items():
            if not any(emitted.mentions(native_name) for emitted in self.emitted.functions(node.symbol)):
                continue
            code = f"{native_name}\n{self._preamble}"
            # A template's variables exist once for each instantiation, so any at all take a compile.
            node.static[native_name] = 0 if native.static_bound(code, self.emitted.scope) == 0 else None
            if native.TAKES_DYNAMIC.search(code):
                spans = [operation.span for operation in node.function.operations if operation.name == name]
                message = (
                    f"the C++ behind the external builtin `{name}` can take shared memory that Warp does not request"
                )
                advice = (
                    "pass it a shared tile through a `wp.func_native`, or use a `__shared__` array of constant size"
                )
                node.gaps.append(Gap(message, spans[0] if spans else node.function.span, advice))

    def _fill_native(self, node: Node, snippet: str) -> None:
        function = node.function
        code, undecided = device_code(snippet)
        scope = self.emitted.scope.with_definitions(code)
        reading = native.read_allocations(code, scope)
        for allocation in reading.peak:
            span = _snippet_span(function, snippet, allocation.position)
            node.buffers.append(Buffer(f"{function.name}'s scratch", "native", allocation.size, span))
        problems = list(reading.problems)
        if native.ALLOCATOR.search(undecided):
            problems.append(native.Problem(0, "it allocates under an `#if` that depends on the build"))
        if code and native.TAKES_DYNAMIC.search(self._preamble):
            problems.append(native.Problem(0, "the module's preamble uses Warp's allocator"))
        if native.TAKES_DYNAMIC.search(self._headers_of(snippet)):
            problems.append(native.Problem(0, "a header that it includes uses Warp's allocator"))
        for position, problem in problems:
            message = f"in the native snippet of `{function.name}`, {problem}"
            span = _snippet_span(function, snippet, position)
            node.gaps.append(Gap(message, span, _SNIPPET_ADVICE, yields_to_execution=True))
        node.static[node.key] = None if self._build.preamble else native.static_bound(code, scope)
        self._add_named_helpers(node, self.emitted.names_in(code))

    def _add_named_helpers(self, node: Node, named: frozenset[str]) -> None:
        """A snippet can call any of the module's helpers by its C++ name."""
        if not named:
            return
        for callee in self._build.functions:
            for variant, prefix in _PREFIXES.items():
                if prefix + callee.symbol in named and callee is not node.function:
                    node.calls.append(Call(self._node(callee, variant).key, "callback", node.function.span))

    def _cross_check(self, node: Node, workspace: int) -> None:
        """One of the emitted functions of that name must be the node's."""
        sizes = [size for buffer in node.buffers for size in _allocations(buffer)]
        if workspace:
            sizes.append(workspace)
        complaint = f"has no function `{node.symbol}`"
        for emitted in self.emitted.functions(node.symbol):
            complaint = self._difference(node, sorted(sizes), emitted)
            if not complaint:
                return
        node.gaps.append(Gap(f"the CUDA that Warp emits {complaint}", node.function.span))

    def _difference(self, node: Node, sizes: list[int], emitted: EmittedFunction) -> str:
        if emitted.problems:
            return f"is not understood in `{node.symbol}`: {emitted.problems[0]}"
        if emitted.oddities and node.function.snippets is None:
            return f"uses `{emitted.oddities[0]}` in `{node.symbol}`, which the model cannot explain"
        if emitted.sizes != sizes:
            return f"allocates {emitted.sizes} bytes in `{node.symbol}`, where the model has {sizes}"
        calls = {self.nodes[call.callee].symbol for call in node.calls if call.callee in self.nodes}
        if emitted.calls != calls:
            return f"and the model disagree on whether `{node.symbol}` calls `{min(emitted.calls ^ calls)}`"
        return ""


def _empty_tiles(function: Function) -> list[Gap]:
    made = [value.made_by for value in function.variables if value.tile and 0 in value.tile.shape]
    advice = "give each axis a length of at least 1, or do not launch the kernel for this size"
    return [Gap("a tile has no elements, which CUDA does not compile", each.span, advice) for each in made if each]


def _unassignable_tiles(function: Function) -> list[Gap]:
    """A parameter has the type of its argument, which may be any."""
    message = "a run-time loop binds a tile's name to a tile of another layout, which does not compile"
    gaps = []
    for operation in function.operations:
        if operation.role == "rebind" and not set(operation.operands) & set(function.parameters):
            old, new = operation.operands
            if old.tile and new.tile and not can_rebind(old.tile, new.tile):
                gaps.append(Gap(message, (new.made_by or operation).span, "copy into it with `wp.tile_assign`"))
    return gaps


def static_bound(reached: list[Node]) -> int | None:
    """Of the builtins and snippets in a pass that reaches these nodes. None is no bound."""
    by_key = {node.key: node for node in reached}

    @functools.cache
    def instantiations(key: str) -> int:
        """A helper is a template, with static variables of its own for each set of tile types that it is given."""
        passed = by_key[key].passed_tiles
        return max(1, sum(len(passed[caller]) * instantiations(caller) for caller in passed.keys() & by_key.keys()))

    largest: dict[object, int] = {}
    for node in reached:
        for variables, size in node.static.items():
            if size is None:
                return None
            largest[variables] = max(largest.get(variables, 0), size * instantiations(node.key))
    return sum(largest.values())


def _allocations(buffer: Buffer) -> list[int]:
    if buffer.kind == "stack":
        counter = aligned(native.STACK_COUNTER)
        return [buffer.size - counter, counter]
    return [buffer.size]


def _call_kind(operation: Operation, callee: Function, variant: Variant) -> CallKind:
    if operation.is_grad:
        return "grad"
    if callee is not operation.callee:
        return "callback"
    if variant == "adjoint":
        return "custom-grad" if callee.custom_grad else "adjoint"
    return "replay" if variant == "replay" else "helper"


def _buffers(function: Function, adjoint: bool) -> list[Buffer]:
    # An adjoint reads its tiles again on the way back, so none of them has a shorter life than the frame.
    lives = {} if adjoint else lifetimes(function)
    accumulated = accumulated_values(function)
    buffers = []
    for value in function.variables:
        if value.stack is not None:
            buffers.append(_buffer(function, value, "stack"))
        elif value.owns_shared:
            buffers.append(
                replace(
                    _buffer(function, value, "tile"),
                    live=lives.get(value),
                    accumulated=value in accumulated,
                    replaces_input=_replaces_input(value, lives),
                    unrolled=value.made_by is not None and value.made_by.unrolled,
                )
            )
            if adjoint:
                buffers.append(_buffer(function, value, "gradient"))
    return buffers


def _replaces_input(value: Value, lives: dict[Value, Life]) -> bool:
    """Whether the last tile operand of the operation that makes it is never used again."""
    if value.made_by is None:
        return False
    inputs = [each for each in value.made_by.operands if each.tile and each is not value]
    return bool(inputs) and inputs[-1] in lives and lives[inputs[-1]].last == value.made_by.step


def _buffer(function: Function, value: Value, kind: BufferKind) -> Buffer:
    tile = value.tile or value.stack
    assert tile is not None
    size = aligned(tile.dense_bytes)
    if kind == "stack":
        size += aligned(native.STACK_COUNTER)
    return Buffer(
        name=value.name,
        kind=kind,
        size=size,
        span=value.made_by.span if value.made_by else function.span,
        shape=tile.shape,
        dtype=tile.dtype,
        operation=value.made_by.name if value.made_by else "",
        promotion=tile.promotion(function),
    )


def _snippet_span(function: Function, snippet: str, position: int) -> Span:
    """The snippet's line in the file that defines the function, if it stands there as it is."""
    wanted = snippet.split("\n")[snippet.count("\n", 0, position)].strip()
    if not position or not wanted:
        return function.span
    found = [number for number, line in enumerate(linecache.getlines(function.span.file), 1) if wanted in line]
    nearest = min(found, key=lambda number: abs(number - function.span.line), default=None)
    return function.span if nearest is None else line_span(function.span.file, nearest)
