"""This module gives each function a frame on the allocator's stack for its forward pass, its replay and its adjoint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.analysis.sizes import static_bounds
from smemcheck.analysis.sizes.lifetimes import accumulated_values, lifetimes
from smemcheck.analysis.sizes.pointers import PointerAnalysis
from smemcheck.ir import program as ir
from smemcheck.ir.program import Function, Variant
from smemcheck.ir.values import Value
from smemcheck.model.frames import Buffer, BufferKind, Call, CallKind, Frame, Life, Promotion
from smemcheck.model.kernel import Gap

UNKNOWN_WORKSPACE = "only MathDx knows how much workspace its FFT takes, and this build of Warp has no MathDx"


class NativeMemory(NamedTuple):
    """This is what the C++ of one native snippet takes."""

    buffers: Sequence[Buffer]
    gaps: Sequence[Gap]
    static: int | None  # at most; None is no bound
    calls: Sequence[tuple[Function, Variant]]


@dataclass
class FrameNode:
    """A node is a frame, with what the later passes need of it."""

    key: str
    symbol: str
    function: Function  # whose body it runs
    variant: Variant
    buffers: list[Buffer] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    workspace: int = 0  # the largest that one of its builtins takes
    gaps: list[Gap] = field(default_factory=list)
    static: static_bounds.StaticBounds = field(default_factory=dict)
    passed_tiles: dict[str, set[object]] = field(default_factory=dict)  # by caller, each set of types that it passes

    def frame(self) -> Frame:
        name = self.function.name if self.variant == "forward" else f"{self.variant} of {self.function.name}"
        return Frame(self.key, name, self.function.span, tuple(self.buffers), tuple(dict.fromkeys(self.calls)))


class Frames:
    def __init__(
        self, build: ir.Build, native: Mapping[tuple[Function, Variant], NativeMemory], pointers: PointerAnalysis
    ) -> None:
        self.nodes: dict[str, FrameNode] = {}
        self.workspaces: dict[str, Frame] = {}
        self.roots: list[dict[str, FrameNode]] = [{} for _ in build.entries]  # by direction
        self._block_dim, self._native, self._pointers = build.block_dim, native, pointers
        self._by_origin: dict[tuple[Function, Variant], FrameNode] = {}
        self._unfilled: list[FrameNode] = []
        for entry, roots in zip(build.entries, self.roots, strict=True):
            for direction, symbol in entry.symbols.items():
                roots[direction] = self._node(
                    entry.function, "forward" if direction == "forward" else "adjoint", symbol
                )
                while self._unfilled:
                    self._fill(self._unfilled.pop())

    def _node(self, function: Function, variant: Variant, symbol: str = "") -> FrameNode:
        if (function, variant) not in self._by_origin:
            node = FrameNode(f"f{len(self.nodes)}", symbol or ir.PREFIXES[variant] + function.symbol, function, variant)
            if variant in function.overrides:
                node.function, node.variant = function.overrides[variant], "forward"
            self.nodes[node.key] = self._by_origin[function, variant] = node
            self._unfilled.append(node)
        return self._by_origin[function, variant]

    def _fill(self, node: FrameNode) -> None:
        function, is_adjoint = node.function, node.variant == "adjoint"
        invocations = function.adjoint if is_adjoint else function.forward
        if function.native is not None:
            memory = self._native[function, node.variant]
            node.buffers, node.gaps, node.static = list(memory.buffers), list(memory.gaps), {node.key: memory.static}
            node.calls = [Call(self._node(*each).key, "callback", function.span) for each in memory.calls]
        elif invocations is not None:
            # An adjoint reads its tiles again on the way back, so none of them has a shorter life than the frame.
            has_lives = function.variables and not is_adjoint
            lives = lifetimes(function, self._pointers.follow(function).owners) if has_lives else {}
            node.buffers = _buffers(function, lives, is_adjoint)
            for invocation in invocations:
                self._add_calls(node, invocation)
                self._add_workspace(node, invocation)
            for operation in function.operations:
                node.static |= static_bounds.of(operation, self._block_dim, is_adjoint)
            node.gaps += [*_empty_tiles(function), *_unassignable_tiles(function)][:1]

    def _add_calls(self, node: FrameNode, invocation: ir.Invocation) -> None:
        operation = invocation.operation
        for callee, variant in invocation.calls:
            called, kind = self._node(callee, variant), _call_kind(operation, callee, variant)
            node.calls.append(Call(called.key, kind, operation.span, operation.step))
            if kind != "callback" and (types := static_bounds.tile_types(operation.operands)):
                called.passed_tiles.setdefault(node.key, set()).add(types)

    def _add_workspace(self, node: FrameNode, invocation: ir.Invocation) -> None:
        """A builtin's workspace is a frame of its own: it is freed before the next statement."""
        operation, size = invocation.operation, invocation.workspace
        if invocation.unknown_workspace == "no-mathdx":
            advice = "check this kernel with one of Warp's builds for CUDA; that needs no GPU"
            node.gaps.append(Gap(UNKNOWN_WORKSPACE, operation.span, advice))
        elif invocation.unknown_workspace == "new":
            node.gaps.append(Gap(f"`wp.{operation.name}` takes a workspace that is new to smemcheck", operation.span))
        if size:
            key = f"{node.key}.{operation.step}"
            buffer = Buffer("workspace", "workspace", size, operation.span, operation=operation.name)
            self.workspaces[key] = Frame(key, f"wp.{operation.name}", operation.span, (buffer,))
            node.calls.append(Call(key, "builtin", operation.span, operation.step))
            node.workspace = max(node.workspace, size)


def _empty_tiles(function: Function) -> list[Gap]:
    made = [function.made_by.get(value) for value in function.variables if value.tile and 0 in value.tile.shape]
    advice = "give each axis a length of at least 1, or do not launch the kernel for this size"
    return [Gap("a tile has no elements, which CUDA does not compile", each.span, advice) for each in made if each]


def _unassignable_tiles(function: Function) -> list[Gap]:
    """A parameter is spared, since it has the type of its argument, which may be any."""
    message = "a run-time loop binds a tile's name to a tile of another layout, which does not compile"
    return [
        Gap(message, function.made_by.get(each.operands[1], each).span, "copy into it with `wp.tile_assign`")
        for each in function.operations
        if isinstance(each, ir.TileOperation) and not (each.compiles or set(each.operands) & set(function.parameters))
    ]


def _call_kind(operation: ir.Operation, callee: Function, variant: Variant) -> CallKind:
    if isinstance(operation, ir.Call) and operation.is_grad:
        return "grad"
    if not isinstance(operation, ir.Call) or callee is not operation.callee:
        return "callback"
    if variant == "adjoint":
        return "custom-grad" if variant in callee.overrides else "adjoint"
    return "replay" if variant == "replay" else "helper"


def _buffers(function: Function, lives: dict[Value, Life], is_adjoint: bool) -> list[Buffer]:
    accumulated = accumulated_values(function)
    buffers = []
    for value in function.variables:
        if value.stack is not None:
            buffers.append(_buffer(function, value, "stack"))
        elif value.owns_shared:
            maker, tile = function.made_by.get(value), _buffer(function, value, "tile")
            tile = replace(tile, live=lives.get(value), accumulated=value in accumulated)
            if maker is not None:
                tile = replace(tile, replaces_input=_replaces_input(function, value, lives), unrolled=maker.unrolled)
            buffers += [tile, _buffer(function, value, "gradient")] if is_adjoint else [tile]
    return buffers


def _replaces_input(function: Function, value: Value, lives: dict[Value, Life]) -> bool:
    """Say whether the last tile operand of the operation that makes it is never used again."""
    maker = function.made_by[value]
    inputs = [each for each in maker.operands if each.tile and each is not value]
    if not inputs or inputs[-1] not in lives:
        return False
    return lives[inputs[-1]].last == maker.step and set(maker.loops) <= set(
        function.made_by.get(inputs[-1], maker).loops
    )


def _buffer(function: Function, value: Value, kind: BufferKind) -> Buffer:
    tile, maker = value.tile or value.stack, function.made_by.get(value)
    assert tile is not None
    by = tile.promoted_by
    return Buffer(
        name=value.name,
        kind=kind,
        size=value.allocated,
        span=function.origin_of(value),
        shape=tile.shape,
        dtype=tile.dtype,
        operation=maker.name if maker else "",
        promotion=Promotion(by.operation, by.span, late=by.finished > function.finished) if by else None,
    )
