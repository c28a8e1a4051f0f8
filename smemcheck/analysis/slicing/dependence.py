"""This module tells what a kernel's stored values are computed from, tiles and branches included."""

from collections import defaultdict
from collections.abc import Set

from smemcheck.ir import program as ir
from smemcheck.ir.values import Value
from smemcheck.model.source import Span

_ELEMENTWISE = ("load", "map", "fill")
_IN_PLACE = ("write", "update", "window", "push", "opaque")


class Dependence:
    def __init__(self, kernel: ir.Function) -> None:
        self._kernel = kernel
        self._inputs = defaultdict[Value, set[Value]](set)
        self._mixed: set[Value] = set()  # the tiles with an element that comes from other places than its own
        self._stored = defaultdict[Span, list[Value]](list)
        self._note(kernel.body, ())

    def stores_depend_on(self, statement: Span, axes: Set[int]) -> bool:
        """Say whether what the statement stores can change with these indices of `wp.tid()`."""
        return self._depend_on(self._stored[statement], axes)

    def is_elementwise(self, statement: Span, axes: Set[int]) -> bool:
        """Say whether it stores a tile whose elements each come from the same element of windows that move with it."""
        behind, made_by = self._behind(self._stored[statement]), self._kernel.made_by
        arrays = [made_by[each].arguments["a"] for each in behind if each in made_by and made_by[each].role == "load"]
        is_tile = any(each.tile for each in self._stored[statement])
        return is_tile and behind.isdisjoint(self._mixed) and not self._depend_on(arrays, axes)

    def stores_from_a_tile(self, statement: Span) -> bool:
        return any(each.tile for each in self._behind(self._stored[statement]))

    def _depend_on(self, values: list[Value], axes: Set[int]) -> bool:
        indices = [each.results for each in self._kernel.computed_by.values() if each.opcode == "tid"]
        return not self._behind(values).isdisjoint(each[axis] for each in indices for axis in axes if axis < len(each))

    def _behind(self, values: list[Value]) -> set[Value]:
        found, pending = set[Value](), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self._inputs[value]
        return found

    def _note(self, block: ir.Block, conditions: tuple[Value, ...]) -> None:
        for statement in block:
            inputs, outputs = ir.inputs_of(statement), [*ir.results_of(statement), *ir.changed_by(statement)]
            if isinstance(statement, ir.If):
                self._note(statement.then + statement.otherwise, (*conditions, *inputs))
            elif isinstance(statement, ir.Loop):
                self._note(statement.test + statement.body, (*conditions, *inputs))
            elif isinstance(statement, ir.Compute) and statement.effect == "write" and statement.span:
                self._stored[statement.span].append(statement.operands[-1])
            elif isinstance(statement, ir.Operation):
                outputs += self._changed_tiles(statement)
            is_lasting = not isinstance(statement, ir.Compute)  # else it is used only under the same conditions
            for output in outputs:
                self._inputs[output].update(inputs, conditions if is_lasting else ())

    def _changed_tiles(self, operation: ir.Operation) -> list[Value]:
        tiles = [each for each in operation.operands if each.tile]
        if isinstance(operation, ir.Call):
            self._stored[operation.span] += operation.operands
        elif operation.role == "store":
            self._stored[operation.span] += tiles
            return []
        if isinstance(operation, ir.TileOperation) and operation.builtin.is_view:
            self._inputs[tiles[0]].update(operation.results)  # what is written through a view is in its tile
            return []
        if isinstance(operation, ir.TileOperation) and operation.role not in _IN_PLACE:
            tiles = [operation.arguments[name] for name in operation.builtin.written if name in operation.arguments]
        if (
            not isinstance(operation, ir.TileOperation)
            or operation.role not in _ELEMENTWISE
            or operation.static != "none"
        ):
            self._mixed.update(tiles, operation.results)
        return tiles
