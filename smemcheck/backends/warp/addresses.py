"""Following every shared tile and view to the allocation behind it, across calls."""

import dataclasses
import re
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.warp.ir import VIEW_OPERATIONS, Operation, Routine, TileType, Value, aligned
from smemcheck.core.model import DanglingCause, DanglingView, Overrun, OverrunCause
from smemcheck.core.source import Label

_ELEMENT_ACCESS = re.compile(r"assign|tile_(extract|scatter_\w+|(add|sub|bit_\w+)_inplace)")


class Pointer(NamedTuple):
    owner: Value
    frame: Routine
    offset: int  # bytes
    strides: tuple[int, ...]  # those it really has, which a parameter's annotation may not say
    is_view: bool = False
    is_reported: bool = False  # it overran where it was made, and all that derives from it would say the same


Pointers = frozenset[Pointer]
Fault = Overrun | DanglingView
_NOWHERE: Pointers = frozenset()


class Result(NamedTuple):
    returned: tuple[Pointers, ...]
    faults: dict[tuple[Routine, Operation], Fault]


def reach(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The lowest byte that a layout addresses and one past the highest, from its first element."""
    steps = [(length - 1) * stride for length, stride in zip(shape, strides, strict=False)]
    return sum(min(step, 0) for step in steps) * itemsize, (sum(max(step, 0) for step in steps) + 1) * itemsize


class Addresses:
    """Each function is followed once for each way it is handed pointers."""

    def __init__(self) -> None:
        self._results: dict[tuple[Routine, tuple[Pointers, ...]], Result] = {}

    def follow(self, routine: Routine, arguments: tuple[Pointers, ...] = ()) -> Result:
        key = (routine, arguments if any(arguments) else ())
        if key not in self._results:
            self._results[key] = Result((), {})  # a custom gradient may call its own function
            self._results[key] = _Walk(self, routine, arguments).run()
        return self._results[key]


class _Walk:
    def __init__(self, addresses: Addresses, routine: Routine, arguments: tuple[Pointers, ...]) -> None:
        self.addresses, self.routine = addresses, routine
        self.pointers = dict(zip(routine.parameters, arguments, strict=False))
        self.in_adjoint = {operation for operation, _ in routine.adjoint or ()}
        self.tuples: dict[Value, list[Pointers]] = {}
        self.returned: list[Pointers] = []
        self.faults: dict[tuple[Routine, Operation], Fault] = {}

    def run(self) -> Result:
        for operation in self.routine.operations:
            self._step(operation)
        return Result(tuple(self.returned), self.faults)

    def _of(self, value: Value) -> Pointers:
        return self.pointers.get(value, _NOWHERE)

    def _step(self, operation: Operation) -> None:
        operands, name = operation.operands, operation.name
        for result in operation.results:
            if result.owns_shared:
                self._allocate(operation, result)
            elif result.stack is not None and operation.loops and operation.callee is None:
                # A loop's adjoint clears the adjoint of each variable in its body, and a stack's has no memory.
                self._without_memory("stack-in-adjoint", operation, result.stack)
        for callback in operation.callbacks:
            self._call(operation, callback, ())
        if operation in self.in_adjoint:
            self._unbound_in_adjoint(operation)
            self._nulled_in_adjoint(operation)
        if operation.is_grad and operation.callee is not None:
            self._missing_gradient(operation)
        elif operation.callee is not None:
            returned = self._call(operation, operation.callee, tuple(map(self._of, operands)))
            if len(operation.results) == 1 and operation.results[0].tile is None:
                self.tuples[operation.results[0]] = list(returned)
            tiles = [result for result in operation.results if result.tile]
            for result, pointers in zip(tiles, returned, strict=False):
                self._alias(result, pointers)
        elif name in VIEW_OPERATIONS and operation.results:
            self._view(operation)
        elif name == "return":
            self._return(operation)
        elif name == "tuple" and operation.results:
            self.tuples[operation.results[0]] = list(map(self._of, operands))
        elif name == "extract" and operands[0] in self.tuples and operands[1].constant is not None:
            for pointers in self.tuples[operands[0]][operands[1].constant :][:1]:
                self._alias(operation.results[0], pointers)
        elif name == "assign" and len(operands) == 2 and any(each.is_view for each in self._of(operands[0])):
            self._rebind(operation, *operands)
        elif operation.mathdx or name == "tile_sort":
            self._raw_operands(operation)
        elif name == "tile_assign":
            self._write_window(operation)
        elif _ELEMENT_ACCESS.fullmatch(name):
            self._element(operation)
        else:
            for result in operation.results:
                self._alias(result, _NOWHERE.union(*map(self._of, operands)))

    def _allocate(self, operation: Operation, value: Value) -> None:
        assert value.tile is not None
        pointer = Pointer(value, self.routine, 0, value.tile.strides)
        if operation.callee is None:  # a helper's result has the layout of the tile it returns, which is reported there
            sources = [each for each in operation.operands if each.tile and each.tile.strides == value.tile.strides]
            views = [each.made_by for each in sources if each.made_by not in (None, operation)]
            trail = [Label(view.span, f"these strides come from this {_noun(view)}") for view in views[:1] if view]
            self._check(operation, "inherited-strides", value.tile, value.tile.strides, pointer, trail)
        self.pointers[value] = frozenset([pointer._replace(is_reported=_outside(value.tile, pointer.strides, pointer))])

    def _alias(self, value: Value, pointers: Pointers) -> None:
        if value.tile is not None and value.tile.shared and not value.tile.owner:
            strides = value.tile.strides
            self.pointers[value] = self._of(value) | {each._replace(strides=strides, is_view=True) for each in pointers}

    def _call(self, operation: Operation, callee: Routine, arguments: tuple[Pointers, ...]) -> tuple[Pointers, ...]:
        result = self.addresses.follow(callee, arguments)
        stand_ins = filter(None, (callee.custom_grad, callee.custom_replay))
        for each in (result, *(self.addresses.follow(stand_in, arguments) for stand_in in stand_ins)):
            for key, fault in each.faults.items():
                if key not in self.faults:
                    step = Label(operation.span, f"`{self.routine.name}` calls `{callee.name}`")
                    self.faults[key] = replace(fault, trail=(*fault.trail, step))
        return result.returned

    def _view(self, operation: Operation) -> None:
        parent, *coordinates = operation.operands
        view = operation.results[0]
        if view.tile is None or parent.tile is None:
            return
        # An offset that is only known at run time counts as 0, the one that reaches least far.
        known = [each.constant or 0 for each in coordinates] if operation.name == "tile_view" else []
        moved = set()
        for pointer in _ordered(self._of(parent)):
            placed = _moved(pointer, known, view.tile.itemsize)
            if operation.conditional and _outside(view.tile, view.tile.strides, placed):
                placed = pointer  # the condition may be what rules this offset out
            cause: OverrunCause = "window" if pointer.strides == parent.tile.strides else "parameter-layout"
            moved.add(
                placed._replace(is_reported=not self._check(operation, cause, view.tile, view.tile.strides, placed))
            )
        self._alias(view, frozenset(moved))

    def _rebind(self, operation: Operation, view: Value, source: Value) -> None:
        """A view that is reassigned in a loop points at the new tile and keeps its own strides."""
        assert view.tile is not None
        strides = _ordered(self._of(view))[0].strides
        for pointer in _ordered(self._of(source)):
            if view.by_reference and pointer.frame is self.routine:
                self._dangles("rebound", operation, view.tile, self._freed(pointer))
            elif self._check(operation, "window", view.tile, strides, pointer):
                self.pointers[view] |= {pointer._replace(strides=strides, is_view=True)}

    def _unbound_in_adjoint(self, operation: Operation) -> None:
        """An adjoint skips run-time loops on its way forward, so a view that one binds is still null after it."""
        for value in operation.operands:
            bound = value.made_by
            is_view = value.tile and value.tile.shared and not value.tile.owner
            escapes = is_view and bound and not set(bound.loops) <= set(operation.loops)
            if value.tile and bound and escapes:
                self._dangles("unbound-in-adjoint", operation, value.tile, Label(bound.span, "bound only in this loop"))

    def _nulled_in_adjoint(self, operation: Operation) -> None:
        """The adjoint of a loop-carried assignment of like shared tiles assigns a null tile to the first."""
        if operation.name != "assign" or len(operation.operands) != 2:
            return
        value, (old, new) = operation.operands[0], (each.tile for each in operation.operands)
        if not (old and new and old.shared and new.shared and (old.strides, old.owner) == (new.strides, new.owner)):
            return
        earlier = self.routine.operations[: operation.step]
        # An owner is copied from the null tile at once. A view only becomes null, which matters if it is read again.
        if old.owner or any(value in each.operands and each in self.in_adjoint for each in earlier):
            source = operation.operands[1].made_by or operation
            self._dangles("nulled-in-adjoint", operation, old, Label(source.span, "assigned to it on each turn"))

    def _missing_gradient(self, operation: Operation) -> None:
        """`wp.grad` runs an adjoint on tiles of the forward pass, which have no gradient buffers."""
        assert operation.callee is not None
        self._call(operation, operation.callee, tuple(map(self._of, operation.operands)))
        for tile in [each.tile for each in operation.operands if each.tile and self._of(each)]:
            self._without_memory("no-gradient", operation, tile)

    def _without_memory(self, cause: OverrunCause, operation: Operation, tile: TileType) -> None:
        layout = (tile.shape, tile.strides, tile.dtype)
        fault = Overrun(cause, operation.name, operation.span, *layout, 0, tile.dense_bytes, 0, (), tile.shape)
        self.faults.setdefault((self.routine, operation), fault)

    def _element(self, operation: Operation) -> None:
        tile = operation.operands[0].tile if operation.operands else None
        if tile is None or operation.conditional:
            return
        indices = [each.constant for each in operation.operands[1 : 1 + len(tile.shape)] if each.constant is not None]
        for pointer in _ordered(self._of(operation.operands[0])) if len(indices) == len(tile.shape) else ():
            element = dataclasses.replace(tile, shape=(1,) * len(indices))
            self._check(operation, "index", element, pointer.strides, _moved(pointer, indices, tile.itemsize))

    def _freed(self, pointer: Pointer) -> Label:
        return _allocation_label(pointer, f"this tile is freed when `{self.routine.name}` returns")

    def _dangles(self, cause: DanglingCause, operation: Operation, tile: TileType, why: Label) -> None:
        fault = DanglingView(cause, self.routine.name, operation.span, tile.shape, tile.dtype, (why,))
        self.faults.setdefault((self.routine, operation), fault)

    def _raw_operands(self, operation: Operation) -> None:
        """MathDx and the sort get a bare pointer, and walk a whole dense tile from it."""
        tiles = [each for each in operation.operands if each.tile and each not in operation.results]
        if operation.results and operation.name != "tile_matmul":
            tiles = tiles[:-1]  # this input is first copied into the result, element by element
        for value in tiles:
            assert value.tile is not None
            strides = value.tile.strides if operation.mathdx == "strided" else _dense(value.tile.shape)
            for pointer in _ordered(self._of(value)):
                self._check(operation, "dense-operand", value.tile, strides, pointer)

    def _write_window(self, operation: Operation) -> None:
        tiles = [each for each in operation.operands if each.tile]
        offsets = [each.constant or 0 for each in operation.operands if each.tile is None]
        if len(tiles) == 2 and tiles[0].tile and tiles[1].tile and not operation.conditional:
            for pointer in _ordered(self._of(tiles[0])):
                placed = _moved(pointer, offsets, tiles[1].tile.itemsize)
                self._check(operation, "window", tiles[1].tile, pointer.strides, placed)

    def _return(self, operation: Operation) -> None:
        views: list[tuple[TileType | None, Pointers]] = []
        for value in operation.operands:
            if value in self.tuples:
                views += [(None, pointers) for pointers in self.tuples[value]]
            elif value.tile is not None:
                views.append((value.tile, _NOWHERE if value.owns_shared else self._of(value)))
        for index, (tile, pointers) in enumerate(views):
            own = [each for each in _ordered(pointers) if each.frame is self.routine]
            for pointer in own[:1]:
                shown = tile or pointer.owner.tile
                assert shown is not None
                self._dangles("returned", operation, shown, self._freed(pointer))
            self.returned += [_NOWHERE] * (index + 1 - len(self.returned))
            self.returned[index] |= pointers.difference(own)

    def _check(
        self,
        operation: Operation,
        cause: OverrunCause,
        tile: TileType,
        strides: tuple[int, ...],
        pointer: Pointer,
        trail: list[Label] | None = None,
    ) -> bool:
        """Whether the access stays inside its allocation. If not, it is recorded."""
        if pointer.is_reported or not _outside(tile, strides, pointer):
            return not pointer.is_reported
        low, high = (pointer.offset + each for each in reach(tile.shape, strides, tile.itemsize))
        allocated = _allocated(pointer)
        labels = tuple([_allocation_label(pointer, f"the {allocated:,} B behind it")] if trail is None else trail)
        parent = operation.operands[0].tile if cause == "parameter-layout" else None
        layout = (tile.shape, strides, tile.dtype)
        fault = Overrun(
            cause, operation.name, operation.span, *layout, low, high, allocated, labels, (parent or tile).shape
        )
        self.faults.setdefault((self.routine, operation), fault)
        return False


def _moved(pointer: Pointer, coordinates: list[int], itemsize: int) -> Pointer:
    elements = sum(at * stride for at, stride in zip(coordinates, pointer.strides, strict=False))
    return pointer._replace(offset=pointer.offset + elements * itemsize)


def _allocated(pointer: Pointer) -> int:
    assert pointer.owner.tile is not None
    return aligned(pointer.owner.tile.dense_bytes)


def _outside(tile: TileType, strides: tuple[int, ...], pointer: Pointer) -> bool:
    low, high = reach(tile.shape, strides, tile.itemsize)
    return pointer.offset + low < 0 or pointer.offset + high > _allocated(pointer)


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1]
    for length in shape[:0:-1]:
        strides.insert(0, strides[0] * length)
    return tuple(strides)


def _ordered(pointers: Pointers) -> list[Pointer]:
    return sorted(pointers, key=lambda each: (_allocated(each), each.offset, _allocation_label(each, "").span.line))


def _allocation_label(pointer: Pointer, message: str) -> Label:
    return Label(pointer.owner.made_by.span if pointer.owner.made_by else pointer.frame.span, message)


def _noun(operation: Operation) -> str:
    return "view" if operation.name in VIEW_OPERATIONS else "tile"
