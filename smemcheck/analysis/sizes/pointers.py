"""The pointer analysis follows every shared tile and view to its allocation, across calls and on all paths at once.

This finds layouts that cannot fit their allocation, and views that outlive it, and tells the frames how long each tile
lives. What depends on a path, an index or an offset is left to the interpreter.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.ir.program import Call, Function, Operation, Return, ThreadOperation, TileOperation
from smemcheck.ir.values import Layout, TileType, Value
from smemcheck.ir.views import View, view_of
from smemcheck.model.layouts import DanglingCause, DanglingView, Operand, Overrun, OverrunCause
from smemcheck.model.source import Label

_FOLDED: dict[str, Callable[[int, int], int]] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


class Pointer(NamedTuple):
    owner: Value
    frame: Function
    offset: int | None  # bytes; None where only a run tells
    strides: tuple[int, ...]  # those it really has, which a parameter's annotation may not say
    is_view: bool = False
    is_lost: bool = False  # it overran where it was made, and all that derives from it would say the same

    def byte_range(self, tile: TileType, strides: tuple[int, ...]) -> tuple[int, int]:
        """Return the bytes that a layout addresses from here; at an unknown offset, from where it reaches least far."""
        low, high = (each * tile.itemsize for each in Layout(tile.shape, strides).extent)
        offset = -low if self.offset is None else self.offset
        return offset + low, offset + high

    def holds(self, tile: TileType, strides: tuple[int, ...]) -> bool:
        low, high = self.byte_range(tile, strides)
        return low >= 0 and high <= self.owner.allocated

    def label(self, message: str) -> Label:
        return Label(self.frame.origin_of(self.owner), message)


Pointers = frozenset[Pointer]
Fault = Overrun | DanglingView
Faults = dict[tuple[Function, Operation], Fault]
_NOWHERE: Pointers = frozenset()


class PointsTo(NamedTuple):
    returned: tuple[Pointers, ...]
    faults: Faults
    owners: dict[Value, set[Value]]  # for each tile, view and tuple, the function's own tiles that it may reach


class PointerAnalysis:
    """Each function is followed once for each way it is handed pointers."""

    def __init__(self) -> None:
        self._results: dict[tuple[Function, tuple[Pointers, ...]], PointsTo] = {}

    def follow(self, function: Function, arguments: tuple[Pointers, ...] = ()) -> PointsTo:
        key = (function, arguments if any(arguments) else ())
        if key not in self._results:
            self._results[key] = PointsTo((), {}, {})  # a custom gradient may call its own function
            self._results[key] = _Visitor(self, function, arguments).run()
        return self._results[key]


class _Visitor:
    def __init__(self, analysis: PointerAnalysis, function: Function, arguments: tuple[Pointers, ...]) -> None:
        self.analysis, self.function = analysis, function
        self.pointers = dict(zip(function.parameters, arguments, strict=False))
        self.in_adjoint = {each.operation for each in function.adjoint or ()}
        self.tuples: dict[Value, list[Pointers]] = {}
        self.returned: list[Pointers] = []
        self.faults: Faults = {}

    def run(self) -> PointsTo:
        for operation in self.function.operations:
            self._make_results(operation)
            for callback in operation.callbacks:
                self._follow_into(operation, callback, ())
            if operation in self.in_adjoint:
                self._unbound_in_adjoint(operation)
                self._nulled_in_adjoint(operation)
            self._visit(operation)
        reached = self.pointers | {value: _NOWHERE.union(*parts) for value, parts in self.tuples.items()}
        owners = {
            value: {each.owner for each in found if each.frame is self.function} for value, found in reached.items()
        }
        return PointsTo(tuple(self.returned), self.faults, owners)

    def _visit(self, operation: Operation) -> None:
        match operation:
            case Call(is_grad=True):
                self._missing_gradient(operation)
            case Call():
                self._call(operation)
            case Return():
                self._return(operation)
            case TileOperation() if operation.builtin.is_view:
                self._view(operation)
            case TileOperation() if operation.builtin.bare:
                self._bare_operands(operation)
            case TileOperation(role="rebind"):
                self._rebind(operation)
            case ThreadOperation(opcode="tuple"):
                self.tuples[operation.results[0]] = list(map(self._of, operation.operands))
            case ThreadOperation(opcode="extract"):
                self._extract(operation)
            case _:
                for result in operation.results:
                    self._alias(result, _NOWHERE.union(*map(self._of, operation.operands)))

    def _of(self, value: Value) -> Pointers:
        return self.pointers.get(value, _NOWHERE)

    def _make_results(self, operation: Operation) -> None:
        for result in operation.results:
            if result.owns_shared:
                self._allocate(operation, result)
            elif result.stack is not None and operation.loops and not isinstance(operation, Call):
                # A loop's adjoint clears the adjoint of each variable in its body, and a stack's has no memory.
                self._without_memory("stack-in-adjoint", operation, result.stack)

    def _allocate(self, operation: Operation, value: Value) -> None:
        tile = value.tile
        assert tile is not None
        pointer = Pointer(value, self.function, 0, tile.strides)
        fits = pointer.holds(tile, tile.strides)
        # A helper's result has the layout of the tile that it returns, which is reported there.
        if not fits and not isinstance(operation, Call):
            sources = [
                each
                for each in operation.operands
                if each.tile and each.tile.strides == tile.strides and each is not value
            ]
            overrun = _overrun("inherited-strides", operation, tile, tile.strides, pointer)
            trail: tuple[Label, ...] = ()
            if sources and (maker := self.function.made_by.get(sources[0])) is not None:
                is_view = isinstance(maker, TileOperation) and maker.builtin.is_view
                trail = (Label(maker.span, f"these strides come from this {'view' if is_view else 'tile'}"),)
            self._note(operation, replace(overrun, trail=trail, operands=self._operands(operation, sources)))
        self.pointers[value] = frozenset([pointer._replace(is_lost=not fits)])

    def _alias(self, value: Value, pointers: Pointers) -> None:
        if value.tile is not None and value.is_view:
            strides = value.tile.strides
            self.pointers[value] = self._of(value) | {each._replace(strides=strides, is_view=True) for each in pointers}

    def _extract(self, operation: Operation) -> None:
        parts, index = self.tuples.get(operation.operands[0], []), self._constant(operation.operands[1])
        if index is not None and -len(parts) <= index < len(parts):
            self._alias(operation.results[0], parts[index])

    def _call(self, operation: Call) -> None:
        returned = self._follow_into(operation, operation.callee, tuple(map(self._of, operation.operands)))
        if len(operation.results) == 1 and operation.results[0].tile is None:
            self.tuples[operation.results[0]] = list(returned)
        tiles = [result for result in operation.results if result.tile]
        for result, pointers in zip(tiles, returned, strict=False):
            self._alias(result, pointers)

    def _follow_into(
        self, operation: Operation, callee: Function, arguments: tuple[Pointers, ...]
    ) -> tuple[Pointers, ...]:
        step = Label(operation.span, f"`{self.function.name}` calls `{callee.name}`")
        for function in (callee, *callee.overrides.values()):
            for key, fault in self.analysis.follow(function, arguments).faults.items():
                if isinstance(fault, Overrun):
                    fault = replace(fault, operands=tuple(_as_passed(each, operation) for each in fault.operands))
                self.faults.setdefault(key, replace(fault, trail=(*fault.trail, step)))
        return self.analysis.follow(callee, arguments).returned

    def _view(self, operation: TileOperation) -> None:
        parent, view = operation.operands[0], operation.results[0].tile
        moved = set()
        for pointer in _ordered(self._of(parent)):
            mapping = view_of(operation, pointer.strides)
            if mapping is None or view is None or parent.tile is None:
                continue
            placed = self._moved(pointer, mapping, view.itemsize)
            if not placed.holds(view, view.strides):
                if pointer.strides != parent.tile.strides:
                    self._check("parameter-layout", operation, parent, view, view.strides, placed)
                elif not mapping.extents:
                    self._check("dense-operand", operation, parent, view, view.strides, placed)
                placed = placed._replace(is_lost=True)
            moved.add(placed)
        self._alias(operation.results[0], frozenset(moved))

    def _moved(self, pointer: Pointer, view: View, itemsize: int) -> Pointer:
        offset = pointer.offset
        for index, stride in view.offset:
            if stride and offset is not None:
                coordinate = self._constant(index)
                offset = None if coordinate is None else offset + coordinate * stride * itemsize
        return pointer._replace(offset=offset)

    def _rebind(self, operation: Operation) -> None:
        """A view that is reassigned in a loop points at the new tile and keeps its own strides."""
        view, source = operation.operands
        if view.tile is None or not any(each.is_view for each in self._of(view)):
            return
        strides = _ordered(self._of(view))[0].strides
        for pointer in _ordered(self._of(source)):
            if view.by_reference and pointer.frame is self.function:
                self._dangles("rebound", operation, view.tile, self._freed(pointer))
            elif self._check("rebound-strides", operation, source, view.tile, strides, pointer):
                self.pointers[view] |= {pointer._replace(strides=strides, is_view=True)}

    def _unbound_in_adjoint(self, operation: Operation) -> None:
        """An adjoint skips run-time loops on its way forward, so a view that one binds is still null after it."""
        used = operation.operands
        if operation.role == "rebind" and used[1].tile is not None and used[1].tile.shared:
            used = used[1:]  # it only points the first at the second
        for value in used:
            bound = self.function.made_by.get(value)
            if value.tile and value.is_view and bound and not set(bound.loops) <= set(operation.loops):
                self._dangles("unbound-in-adjoint", operation, value.tile, Label(bound.span, "bound only in this loop"))

    def _nulled_in_adjoint(self, operation: Operation) -> None:
        """The adjoint of a loop-carried assignment of like shared tiles assigns a null tile to the first."""
        if operation.role != "rebind":
            return
        value, source = operation.operands
        old, new = value.tile, source.tile
        if not (old and new and old.shared and new.shared and (old.strides, old.owner) == (new.strides, new.owner)):
            return
        # A view that another loop makes is made again when that loop is replayed.
        if not old.owner and not set(self.function.made_by.get(value, operation).loops) <= set(operation.loops):
            return
        earlier = self.function.operations[: operation.step]
        # An owner is copied from the null tile at once. A view only becomes null, which matters if it is read again.
        if old.owner or any(value in each.operands and each in self.in_adjoint for each in earlier):
            span = self.function.made_by.get(source, operation).span
            self._dangles("nulled-in-adjoint", operation, old, Label(span, "assigned to it on each iteration"))

    def _missing_gradient(self, operation: Call) -> None:
        """`wp.grad` runs an adjoint on tiles of the forward pass, which have no gradient buffers."""
        self._follow_into(operation, operation.callee, tuple(map(self._of, operation.operands)))
        for value in operation.operands:
            if value.tile and self._of(value):
                self._without_memory("no-gradient", operation, value.tile)

    def _bare_operands(self, operation: TileOperation) -> None:
        """MathDx and the sort get a bare pointer, and walk a whole tile from it."""
        for name in operation.builtin.bare:
            value = operation.arguments.get(name)
            if value is not None and value.tile is not None:
                strides = operation.pointer_strides(value.tile)
                for pointer in _ordered(self._of(value)):
                    self._check("dense-operand", operation, value, value.tile, strides, pointer)

    def _return(self, operation: Operation) -> None:
        views: list[tuple[TileType | None, Pointers]] = []
        for value in operation.operands:
            if value in self.tuples:
                views += [(None, pointers) for pointers in self.tuples[value]]
            elif value.tile is not None:
                views.append((value.tile, _NOWHERE if value.owns_shared else self._of(value)))
        self.returned += [_NOWHERE] * (len(views) - len(self.returned))
        for index, (tile, pointers) in enumerate(views):
            own = [each for each in _ordered(pointers) if each.frame is self.function]
            if own:
                shown = tile or own[0].owner.tile
                assert shown is not None
                self._dangles("returned", operation, shown, self._freed(own[0]))
            self.returned[index] |= pointers.difference(own)

    def _check(
        self,
        cause: OverrunCause,
        operation: Operation,
        operand: Value,
        tile: TileType,
        strides: tuple[int, ...],
        pointer: Pointer,
    ) -> bool:
        """Say whether `tile`, walked with `strides` from the operand's `pointer`, stays inside its allocation."""
        if pointer.is_lost or pointer.holds(tile, strides):
            return not pointer.is_lost
        operands = self._operands(operation, [operand])
        if operand in self.function.parameters:
            operands = (Operand(None, position=self.function.parameters.index(operand)),)
        self._note(operation, replace(_overrun(cause, operation, tile, strides, pointer), operands=operands))
        return False

    def _operands(self, operation: Operation, values: list[Value]) -> tuple[Operand, ...]:
        """Find where the source hands these values to the builtin."""
        if not isinstance(operation, TileOperation):
            return ()
        if operation.builtin.trait == "copies":
            return (Operand(operation.span),)
        if operation.builtin.trait == "merges":  # with no call in the source
            return tuple(Operand(self.function.origin_of(each)) for each in values if each in self.function.made_by)
        return tuple(
            Operand(operation.span, name, operation.parameters.index(name), name in operation.builtin.written)
            for name, value in operation.arguments.items()
            if value in values and name in operation.parameters
        )

    def _constant(self, value: Value) -> int | None:
        source = self.function.computed_by.get(value)
        if source is None or source.opcode not in _FOLDED or value in self.function.mutable:
            return value.constant if isinstance(value.constant, int) else None
        left, right = map(self._constant, source.operands)
        return None if left is None or right is None else _FOLDED[source.opcode](left, right)

    def _without_memory(self, cause: OverrunCause, operation: Operation, tile: TileType) -> None:
        fault = Overrun(cause, operation.name, operation.span, tile.shape, tile.strides, 0, tile.dense_bytes, 0)
        self._note(operation, fault)

    def _freed(self, pointer: Pointer) -> Label:
        return pointer.label(f"this tile is freed when `{self.function.name}` returns")

    def _dangles(self, cause: DanglingCause, operation: Operation, tile: TileType, why: Label) -> None:
        self._note(operation, DanglingView(cause, self.function.name, operation.span, tile.shape, tile.dtype, (why,)))

    def _note(self, operation: Operation, fault: Fault) -> None:
        self.faults.setdefault((self.function, operation), fault)


def _overrun(
    cause: OverrunCause, operation: Operation, tile: TileType, strides: tuple[int, ...], pointer: Pointer
) -> Overrun:
    low, high = pointer.byte_range(tile, strides)
    return Overrun(
        cause=cause,
        operation=operation.name,
        span=operation.span,
        shape=tile.shape,
        strides=strides,
        low=low,
        high=high,
        allocated=pointer.owner.allocated,
        trail=(pointer.label(f"the {pointer.owner.allocated:,} B behind it"),),
    )


def _as_passed(operand: Operand, call: Operation) -> Operand:
    """A helper's parameter is mended where the helper is called."""
    return operand if operand.span else replace(operand, span=call.span)


def _ordered(pointers: Pointers) -> list[Pointer]:
    return sorted(pointers, key=lambda each: (each.owner.allocated, each.offset or 0, each.label("").span.line))
