"""This module compares the addresses of a launch's sampled programs with the storage behind its arguments."""

import itertools
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from smemcheck.backends.triton.addresses.extents import descriptor_extent, misaligned_part, pointer_extent
from smemcheck.backends.triton.addresses.flow import ACCESSES, address_operands
from smemcheck.backends.triton.addresses.ir import Operation
from smemcheck.backends.triton.addresses.machine import LONG_LOOP, Code, Index, Machine
from smemcheck.backends.triton.addresses.values import Descriptor, Pointer, element_bytes, integer, pointee_bytes
from smemcheck.model.accesses import AccessSite
from smemcheck.model.source import Span, line_span
from smemcheck.model.specialization import Escape, MisalignedDescriptor

# For running every program of a grid: where addresses rise steadily with the program, and where they do not.
_STEPS_IF_REGULAR, _STEPS_IF_IRREGULAR = 3_000, 30_000
_SAMPLED_GRID = "only some programs of its large grid were evaluated"


class Region(NamedTuple):
    """This is a tensor, as a place in its storage.

    With `shape` and `strides` of its own, a descriptor of that tensor.
    """

    offset: int
    storage: int
    layout: str
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    contents: bytes | None = None  # of the storage, where they are known and an address depends on them


class Parameter(NamedTuple):
    """This is one parameter of the compiled function. Its value is None where addresses cannot use it."""

    name: str
    value: Region | int | None


class _Fault(NamedTuple):
    distance: int
    program: Index


def sampled_programs(grid: Index, large: bool) -> list[Index]:
    """Return the corners, and points on the diagonal between them.

    Offsets that wrap can come round to a valid address by the last program, so `large` tensors get more points.
    """
    corners = itertools.product(*({0, size - 1} for size in grid))
    parts = 16 if large else 2
    diagonal = (tuple(size * part // parts for size in grid) for part in range(1, parts))
    return sorted({*corners, *diagonal, tuple(max(0, size - 2) for size in grid)})


def _programs_at_extremes(grid: Index, region: Region, type_name: str) -> Iterator[Index]:
    """Return those that probably read the least and the greatest index of a tensor, if a grid axis runs along it."""
    assert region.contents is not None
    size = pointee_bytes(type_name)
    indices = np.frombuffer(region.contents, f"i{size}", len(region.contents) // size)[region.offset // size :]
    if not indices.size:
        return
    for place, (axis, extent) in itertools.product((indices.argmin(), indices.argmax()), enumerate(grid)):
        for position in (int(place) * extent // indices.size, min(int(place), extent - 1)):
            for corner in ((0, 0, 0), tuple(each - 1 for each in grid)):
                yield (*corner[:axis], position, *corner[axis + 1 :])


class AddressCheck:
    def __init__(self, code: Code, parameters: list[Parameter], grid: Index, library: str) -> None:
        """`library` is Triton's folder, whose lines are no use to the reader of a finding."""
        self._code, self._parameters, self._grid, self._library = code, parameters, grid, library
        self._regions = {index: value for index, (_, value) in enumerate(parameters) if isinstance(value, Region)}
        self._contents = {index: each.contents for index, each in self._regions.items() if each.contents}
        self._unchecked: dict[Operation, str] = {}
        self._sampled: dict[Operation, str] = {}
        self.cut_short: dict[Span, None] = {}  # the accesses in loops that passed the limit
        self.has_run_all = False  # the programs of the grid
        self._reached: dict[Operation, None] = {}
        self._misaligned: dict[Operation, MisalignedDescriptor] = {}
        self.steps = 0
        faults = self._run_samples()
        self.escapes = [self._escape(operation, index, fault) for (operation, index), fault in faults.items()]
        self.unchecked = [(self._spans(operation)[0], reason) for operation, reason in self._unchecked.items()]
        self.misaligned = list(self._misaligned.values())
        doubts = dict.fromkeys(self._reached, "") | self._sampled | self._unchecked
        doubts |= {each: "it is out of range" for each, _ in faults}
        self.accesses = [AccessSite(self._spans(operation)[0], doubt) for operation, doubt in doubts.items()]

    def _run_samples(self) -> dict[tuple[Operation, int], _Fault]:
        faults: dict[tuple[Operation, int], _Fault] = {}
        programs = sampled_programs(self._grid, any(each.storage >= 2**31 for each in self._regions.values()))
        extra = {worker for program in programs for worker in self._run(program, faults).last_workers}
        further = set(sorted(extra.difference(programs))[-8:])
        for index in self._contents:
            type_name = self._code.module.parameter_types[index]
            further.update(_programs_at_extremes(self._grid, self._regions[index], type_name))
        for program in sorted(further.difference(programs)):
            self._run(program, faults)
        self._run_the_rest(further.union(programs), faults)
        return faults

    def _run_the_rest(self, done: set[Index], faults: dict[tuple[Operation, int], _Fault]) -> None:
        """Any program may be the one that looks up a wrong index, or that a remainder or a test singles out."""
        count = math.prod(self._grid)
        is_irregular = bool(self._contents) or self._code.flow.is_irregular_by_program
        allowed = _STEPS_IF_IRREGULAR if is_irregular else _STEPS_IF_REGULAR
        limit = self.steps + allowed
        if not self._contents and self.steps * count > allowed * len(done):
            limit = 0  # a part of a large grid is not worth its time
        for number in range(count):
            if (program := tuple(map(int, np.unravel_index(number, self._grid)))) in done:
                continue
            if self.steps > limit:
                self._sampled |= dict.fromkeys(self._code.flow.accesses if is_irregular else (), _SAMPLED_GRID)
                return
            self._run(program, faults)
        self.has_run_all = True

    def _run(self, program: Index, faults: dict[tuple[Operation, int], _Fault], wide: bool = False) -> Machine:
        def touch(operation: Operation, operands: list[Any]) -> None:
            self._reached[operation] = None
            if isinstance(operands[0], Descriptor):
                self._check_alignment(operation, operands[0], operands[-1])
            if (found := self._distance(operation, operands)) is not None:
                key, distance = (operation, found[0]), found[1]
                if key not in faults or abs(distance) > abs(faults[key].distance):
                    faults[key] = _Fault(distance, program)

        arguments: list[Any] = []
        for index, ((_, value), kind) in enumerate(
            zip(self._parameters, self._code.module.parameter_types, strict=True)
        ):
            if isinstance(value, Region):
                pointer = Pointer(index, np.int64(value.offset))
                arguments.append(Descriptor(pointer, value.shape, value.strides) if "desc" in kind else pointer)
            else:
                arguments.append(None if value is None else integer(value, kind, wide))
        machine = Machine(self._code, self._grid, program, touch=touch, contents=self._contents, wide=wide)
        with np.errstate(all="ignore"):
            machine.call(self._code.module.entry, arguments)
        self._unchecked.update(machine.unchecked)
        self.cut_short |= {self._spans(each)[0]: None for each, why in machine.unchecked.items() if why == LONG_LOOP}
        self._sampled.update(machine.sampled)
        self.steps += machine.steps + 1
        return machine

    def _check_alignment(self, operation: Operation, descriptor: Descriptor, column: Any) -> None:
        element = element_bytes(operation)
        if operation not in self._misaligned and (found := misaligned_part(descriptor, column, element)):
            name = self._parameters[descriptor.base.parameter].name
            self._misaligned[operation] = MisalignedDescriptor(
                self._spans(operation)[0], name, part=found[0], size=found[1], element=element
            )

    def _distance(self, operation: Operation, operands: list[Any]) -> tuple[int, int] | None:
        """Return the parameter for whose storage an access is out of bounds, and by how far."""
        target, *rest = operands
        is_known = all(each is not None for each in rest)
        if isinstance(target, Descriptor) and is_known:
            index, extent = target.base.parameter, descriptor_extent(operation, target, rest)
        elif isinstance(target, Pointer):
            index, extent = target.parameter, pointer_extent(operation, target)
            if extent is None or not extent.distance_outside(self._regions[index].storage):
                return None  # whatever the mask
            if not is_known:
                self._unchecked[operation] = "its mask depends on data or on floating point"
                return None
            extent = pointer_extent(operation, target, *rest)
        else:
            self._unchecked[operation] = "its address depends on data or on floating point"
            return None
        distance = extent.distance_outside(self._regions[index].storage) if extent else 0
        return (index, distance) if distance else None

    def _spans(self, operation: Operation) -> list[Span]:
        module = self._code.module
        lines = module.lines_of(operation)
        own = [line for line in lines if not line[0].startswith(self._library + os.sep)]
        return [line_span(*line) for line in dict.fromkeys(own or lines or module.lines_of(module.entry))]

    def _escape(self, operation: Operation, index: int, fault: _Fault) -> Escape:
        access, region, flow = ACCESSES[operation.name], self._regions[index], self._code.flow
        inputs = flow.behind(address_operands(operation))
        still_outside: dict[tuple[Operation, int], _Fault] = {}
        overflows = self._run(fault.program, still_outside, wide=True).overflows
        cause = next((each for each in overflows if each.results[0] in inputs), None)
        named = zip(self._parameters, flow.parameters, strict=True)
        span, *callers = self._spans(operation)
        rank = max(axis + 1 for axis, size in enumerate(self._grid) if size > 1 or axis == 0)
        has_mask = len(address_operands(operation)) > 1 and not self._is_constant(address_operands(operation)[1])
        return Escape(
            access.kind,
            span,
            tuple(callers),
            self._parameters[index].name,
            region.layout,
            region.storage,
            fault.distance,
            fault.program[:rank],
            self._grid[:rank],
            "descriptor" if access.through_descriptor or region.shape else "mask" if has_mask else "none",
            {name: value for (name, value), number in named if isinstance(value, int) and number in inputs},
            self._spans(cause)[0] if cause and (operation, index) not in still_outside else None,
        )

    def _is_constant(self, value: int) -> bool:
        """An atomic with no mask is given one that is always true."""
        return any(each.name == "arith.constant" and value in each.results for each in self._code.module.entry.nested())
