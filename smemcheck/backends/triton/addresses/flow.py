"""This module works out which values each address is computed from."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from smemcheck.backends.triton.addresses.ir import Module, Operation
from smemcheck.model.specialization import AccessKind


class Access(NamedTuple):
    kind: AccessKind
    mask: int | None = None  # its place among the operands; the pointer or descriptor is always first
    through_descriptor: bool = False


ACCESSES = {
    "tt.load": Access("load", 1),
    "tt.store": Access("store", 2),
    "tt.atomic_rmw": Access("atomic", 2),
    "tt.atomic_cas": Access("atomic"),
    "tt.descriptor_load": Access("load", through_descriptor=True),
    "tt.descriptor_gather": Access("load", through_descriptor=True),
    "tt.descriptor_store": Access("store", through_descriptor=True),
    "tt.descriptor_scatter": Access("store", through_descriptor=True),
    "tt.descriptor_reduce": Access("atomic", through_descriptor=True),
}
CONTROL = ("scf.", "cf.", "tt.call", "tt.return")
_MOVES_POINTERS = (
    *CONTROL,
    *("arith.select", "tt.addptr", "tt.splat", "tt.unsplat", "tt.broadcast", "tt.expand_dims", "tt.reshape"),
    *("tt.trans", "tt.join", "tt.split", "tt.bitcast", "tt.int_to_ptr", "tt.ptr_to_int", "tt.make_tensor_descriptor"),
    *("tt.print", "ttg.convert_layout", "ub.poison"),
)


def address_operands(operation: Operation) -> list[int]:
    """Return the operands of an access that decide where it goes."""
    access = ACCESSES[operation.name]
    if access.through_descriptor:
        return operation.operands[: 1 + operation.text.partition("]")[0].partition("[")[2].count("%")]
    return operation.operands[:1] + (operation.operands[access.mask : access.mask + 1] if access.mask else [])


def touches_memory(operation: Operation) -> bool:
    """Return True too for an operation that takes a pointer and that smemcheck does not know."""
    if operation.name in ACCESSES:
        return True
    takes_pointer = "!tt.ptr" in operation.text or "!tt.tensordesc" in operation.text
    return takes_pointer and not operation.name.startswith(_MOVES_POINTERS)


def _is_irregular(operation: Operation) -> bool:
    if operation.name in ("arith.andi", "arith.ori", "arith.xori"):
        return not re.search(r"[ x]i1\b", operation.text)  # else it joins masks
    if operation.name == "arith.cmpi":
        return operation.text.lstrip().startswith(("eq", "ne"))
    return operation.name in ("arith.remsi", "arith.remui", "arith.select")


class Flow:
    def __init__(self, module: Module) -> None:
        self._sources: dict[int, set[int]] = defaultdict(set)
        self._conditions: set[int] = set()
        self.parameters = module.entry.regions[0][0].arguments
        self.accesses: list[Operation] = []
        self._programs: set[int] = set()  # the program's ids
        self._irregular: set[int] = set()  # results that do not rise or fall steadily with their operands
        for function in module.functions.values():
            for operation in function.nested():
                self._connect(operation, function, module)
        known = [each for each in self.accesses if each.name in ACCESSES]
        self.needed = self.behind([*self._conditions, *(value for each in known for value in address_operands(each))])
        # The loads that an address or a branch depends on, and the values that their own pointers come from.
        self.index_loads = {each for each in known if each.name == "tt.load" and each.results[0] in self.needed}
        self.needed |= self.behind(value for each in self.index_loads for value in each.operands)
        self.indexing = self.behind(each.operands[0] for each in self.index_loads)
        self._behind_irregular = self.behind(self._irregular & self.needed)

    @property
    def is_irregular_by_program(self) -> bool:
        """Tell whether a program in the middle of the grid may go further than those at its corners."""
        return not self._programs.isdisjoint(self._behind_irregular)

    def is_irregular_by_iteration(self, loop: Operation) -> bool:
        return not self._behind_irregular.isdisjoint(loop.regions[-1][0].arguments)

    def behind(self, values: Iterable[int]) -> set[int]:
        """Return these values and all that they are computed from."""
        seen, waiting = set(), list(values)
        while waiting:
            if (value := waiting.pop()) not in seen:
                seen.add(value)
                waiting += self._sources.get(value, ())
        return seen

    def written(self) -> set[int]:
        """Return the values that a store may take its pointer from."""
        pointers: list[int] = []
        for each in self.accesses:
            if each.name not in ACCESSES:
                pointers += each.operands
            elif ACCESSES[each.name].kind != "load":
                pointers += each.operands[:1]
        return self.behind(pointers)

    def _pass(self, sources: list[int], destinations: list[int]) -> None:
        for source, destination in zip(sources, destinations, strict=False):
            self._sources[destination].add(source)

    def _connect(self, operation: Operation, function: Operation, module: Module) -> None:
        name, operands = operation.name, operation.operands
        bodies = [region[0] for region in operation.regions]
        if touches_memory(operation):
            self.accesses.append(operation)
        elif name == "scf.for":
            self._conditions.update(operands[:3])
            self._sources[bodies[0].arguments[0]].update(operands[:3])
            self._pass(bodies[0].arguments[1:], operation.results)
            for values in (operands[3:], yielded(operation, 0)):
                self._pass(values, bodies[0].arguments[1:])
        elif name == "scf.while":
            condition, *passed = yielded(operation, 0)
            self._conditions.add(condition)
            for values in (operands, yielded(operation, 1)):
                self._pass(values, bodies[0].arguments)
            for destinations in (bodies[1].arguments, operation.results):
                self._pass(passed, destinations)
        elif name == "scf.if":
            self._conditions.update(operands)
            for index in range(len(bodies)):
                self._pass(yielded(operation, index), operation.results)
        elif name.startswith("cf."):
            self._conditions.update(operands[:1] if name == "cf.cond_br" else ())
            blocks = {block.label: block for block in function.regions[0]}
            for label, values in operation.targets:
                self._pass(values, blocks[label].arguments)
        elif name == "tt.call":
            callee = module.functions[operation.symbol]
            self._pass(operands, callee.regions[0][0].arguments)
            for each in callee.nested():
                if each.name == "tt.return":
                    self._pass(each.operands, operation.results)
        else:
            if name == "tt.get_program_id":
                self._programs.update(operation.results)
            elif _is_irregular(operation):
                self._irregular.update(operation.results)
            for result in operation.results:
                self._sources[result].update(operands)


def yielded(operation: Operation, region: int) -> list[int]:
    """Return what a region hands back. The text leaves out a `scf.yield` of nothing."""
    last = operation.regions[region][0].operations[-1:]
    return last[0].operands if last and last[0].name in ("scf.yield", "scf.condition") else []
