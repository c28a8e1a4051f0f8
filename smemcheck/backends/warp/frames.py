"""From the IR to the model's frames, each one compared with the function that Warp emitted for it."""

import linecache
import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from smemcheck.backends.warp import native, static_bounds
from smemcheck.backends.warp.emitted import Emitted
from smemcheck.backends.warp.ir import Build, Operation, Routine, Value, aligned
from smemcheck.backends.warp.lifetimes import accumulated_values, lifetimes
from smemcheck.core.model import Buffer, BufferKind, Call, CallKind, Frame, Gap
from smemcheck.core.source import Span, line_span

Variant = str  # "forward", "replay" or "adjoint"
_PREFIXES = {"forward": "", "replay": "replay_", "adjoint": "adj_"}
_FFT = re.compile(r"\b(?:adj_)?tile_i?fft\b")


@dataclass
class Node:
    """A frame, with what only this back end needs of it."""

    key: str
    symbol: str
    routine: Routine  # whose body it runs
    variant: Variant
    buffers: list[Buffer] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    static: dict[object, int | None] = field(default_factory=dict)  # upper bounds, by what declares the memory

    def frame(self) -> Frame:
        name = self.routine.name if self.variant == "forward" else f"{self.variant} of {self.routine.name}"
        return Frame(self.key, name, self.routine.span, tuple(self.buffers), tuple(dict.fromkeys(self.calls)))


class Frames:
    def __init__(self, build: Build) -> None:
        self.emitted = Emitted(build.source, build.type_sizes, build.block_dim)
        self.nodes: dict[str, Node] = {}
        self.workspaces: dict[str, Frame] = {}
        self._build = build
        self._by_origin: dict[tuple[Routine, Variant], Node] = {}
        self._unfilled: list[Node] = []

    def entry(self, routine: Routine, direction: str, symbol: str) -> Node:
        node = self._node(routine, "forward" if direction == "forward" else "adjoint", symbol)
        while self._unfilled:
            self._fill(self._unfilled.pop())
        return node

    def _node(self, routine: Routine, variant: Variant, symbol: str = "") -> Node:
        if (routine, variant) not in self._by_origin:
            custom = {"replay": routine.custom_replay, "adjoint": routine.custom_grad}.get(variant)
            symbol = symbol or _PREFIXES[variant] + routine.symbol
            node = Node(f"f{len(self.nodes)}", symbol, custom or routine, "forward" if custom else variant)
            self.nodes[node.key] = self._by_origin[routine, variant] = node
            self._unfilled.append(node)
        return self._by_origin[routine, variant]

    def _fill(self, node: Node) -> None:
        routine = node.routine
        workspace = 0
        if routine.snippets is not None:
            self._fill_native(node, routine.snippets[node.variant])
        elif (statements := routine.adjoint if node.variant == "adjoint" else routine.forward) is not None:
            node.buffers = _buffers(routine, adjoint=node.variant == "adjoint")
            for operation, statement in statements:
                self._add_calls(node, operation, statement)
                workspace = max(workspace, self._add_workspace(node, operation, statement))
            for operation in routine.operations:
                node.static |= static_bounds.of(operation, self._build.block_dim, node.variant == "adjoint")
        self._cross_check(node, workspace)

    def _add_calls(self, node: Node, operation: Operation, statement: str) -> None:
        names = set(re.findall(r"\w+", statement))
        for callee in filter(None, (operation.callee, *operation.callbacks)):
            for variant, prefix in _PREFIXES.items():
                if prefix + callee.symbol in names:
                    kind = _call_kind(operation, callee, variant)
                    node.calls.append(Call(self._node(callee, variant).key, kind, operation.span, operation.step))

    def _add_workspace(self, node: Node, operation: Operation, statement: str) -> int:
        """A builtin's workspace is a frame of its own: it is freed before the next statement."""
        macro = _FFT.search(statement)
        size = aligned(native.fft_workspace(statement, macro.end()) or 0) if macro else 0
        if size:
            key = f"{node.key}.{operation.step}"
            buffer = Buffer("workspace", "workspace", size, operation.span, operation=operation.name)
            self.workspaces[key] = Frame(key, f"wp.{operation.name}", operation.span, (buffer,))
            node.calls.append(Call(key, "builtin", operation.span, operation.step))
        elif operation.reserved and self._build.arch and "fft" not in operation.name:
            node.gaps.append(Gap(f"`wp.{operation.name}` takes a workspace that is new to smemcheck", operation.span))
        return size

    def _fill_native(self, node: Node, snippet: str) -> None:
        routine = node.routine
        code, undecided = native.device_code(snippet)
        scope = self.emitted.scope.with_definitions(code)
        reading = native.read_allocations(code, scope)
        for allocation in reading.peak:
            span = _snippet_span(routine, snippet, allocation.position)
            node.buffers.append(Buffer(f"{routine.name}'s scratch", "native", allocation.size, span))
        problems = reading.problems + [(0, "it allocates under an `#if` that depends on the build")] * undecided
        problems += [(0, "the module's preamble uses Warp's allocator")] * (
            bool(code and native.ALLOCATOR.search(self._build.preamble))
        )
        for position, problem in problems:
            message = f"in the native snippet of `{routine.name}`, {problem}"
            advice = "give the snippet a shared tile as an argument, or allocate a constant size and free it"
            node.gaps.append(Gap(message, _snippet_span(routine, snippet, position), advice))
        node.static[node.key] = None if self._build.preamble else native.static_bound(code, scope)
        named = self.emitted.names_in(code)
        for callee in self._build.routines if named else ():
            for variant, prefix in _PREFIXES.items():
                if prefix + callee.symbol in named and callee is not routine:
                    node.calls.append(Call(self._node(callee, variant).key, "callback", routine.span))

    def _cross_check(self, node: Node, workspace: int) -> None:
        if node.gaps:
            return
        sizes = [size for buffer in node.buffers for size in _allocations(buffer)]
        sizes = sorted(sizes + [workspace] * bool(workspace))
        calls = {self.nodes[call.callee].symbol for call in node.calls if call.callee in self.nodes}
        complaint = f"has no function `{node.symbol}`"
        for function in self.emitted.functions(node.symbol):
            if function.problems:
                complaint = f"is not understood in `{node.symbol}`: {function.problems[0]}"
            elif function.oddities and node.routine.snippets is None:
                complaint = f"uses `{function.oddities[0]}` in `{node.symbol}`, which the model cannot explain"
            elif function.sizes != sizes:
                complaint = f"allocates {function.sizes} bytes in `{node.symbol}`, where the model has {sizes}"
            elif differing := sorted(function.calls ^ calls):
                complaint = f"and the model disagree on whether `{node.symbol}` calls `{differing[0]}`"
            else:
                return
        node.gaps.append(Gap(f"the CUDA that Warp emits {complaint}", node.routine.span))


def _allocations(buffer: Buffer) -> list[int]:
    return [buffer.size - aligned(4), aligned(4)] if buffer.kind == "stack" else [buffer.size]


def _call_kind(operation: Operation, callee: Routine, variant: Variant) -> CallKind:
    if operation.is_grad:
        return "grad"
    if callee is not operation.callee:
        return "callback"
    if variant == "adjoint":
        return "custom-grad" if callee.custom_grad else "adjoint"
    return "replay" if variant == "replay" else "helper"


def _buffers(routine: Routine, adjoint: bool) -> list[Buffer]:
    # An adjoint reads its tiles again on the way back, so none of them has a shorter life than the frame.
    lives = {} if adjoint else lifetimes(routine)
    accumulated = accumulated_values(routine)
    buffers = []
    for value in routine.variables:
        if value.stack is not None:
            buffers.append(_buffer(routine, value, "stack"))
        elif value.owns_shared:
            made_by = value.made_by
            source = (
                next(iter([each for each in made_by.operands if each.tile and each is not value][-1:]), None)
                if made_by
                else None
            )
            buffers.append(
                replace(
                    _buffer(routine, value, "tile"),
                    live=lives.get(value),
                    accumulated=value in accumulated,
                    replaces_input=made_by is not None and source in lives and lives[source][1] == made_by.step,
                    unrolled=made_by is not None and made_by.unrolled,
                )
            )
            if adjoint:
                buffers.append(_buffer(routine, value, "gradient"))
    return buffers


def _buffer(routine: Routine, value: Value, kind: BufferKind) -> Buffer:
    tile = value.tile or value.stack
    assert tile is not None
    size = aligned(tile.dense_bytes) + (aligned(4) if kind == "stack" else 0)  # a stack also keeps its count
    span, operation = (value.made_by.span, value.made_by.name) if value.made_by else (routine.span, "")
    promotion = tile.promotion(routine)
    return Buffer(value.name, kind, size, span, tile.shape, tile.dtype, operation, promotion)


def _snippet_span(routine: Routine, snippet: str, position: int) -> Span:
    """The snippet's line in the file that defines the function, if it stands there as it is."""
    wanted = snippet.split("\n")[snippet.count("\n", 0, position)].strip()
    lines = linecache.getlines(routine.span.file) if position and wanted else []
    found = [number for number, line in enumerate(lines, 1) if wanted in line]
    nearest = min(found, key=lambda number: abs(number - routine.span.line), default=None)
    return routine.span if nearest is None else line_span(routine.span.file, nearest)
