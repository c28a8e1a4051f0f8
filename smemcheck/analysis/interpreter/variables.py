"""This module finds, for the fixes, which of the source's variables are tiles, and which follow the thread."""

from collections import defaultdict

import numpy

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.sources import Sources
from smemcheck.analysis.domain.values import AbstractValue, Fields
from smemcheck.analysis.interpreter import machine
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.analysis.slicing.slicer import Slicer
from smemcheck.ir.program import Function
from smemcheck.ir.values import Value
from smemcheck.model.variables import Variables


class _WatchedRun(Run):
    def __init__(self, kernel: Function, slicer: Slicer, launch: Launch) -> None:
        super().__init__(kernel, slicer, launch, Sources(), lambda event: None, frozenset())
        self.is_index = defaultdict[Function, dict[str, bool]](dict)  # by name, for every value that it has had
        self.varying = defaultdict[Function, set[str]](set)

    def write(self, value: Value, found: AbstractValue, state: State) -> None:
        super().write(value, found, state)
        if value.name and isinstance(found, Number | Fields):
            found = self.as_number(found)
            known = self.is_index[self.frame.function]
            is_index = value.is_integral and found.is_exact and numpy.array_equal(found.offset, self.threads)
            known[value.name] = known.get(value.name, True) and is_index
            if not lanes.is_uniform(found.value_hash):
                self.varying[self.frame.function].add(value.name)


def variables_of(kernel: Function, slicer: Slicer, launch: Launch | None) -> tuple[Variables, ...]:
    """With no launch, only the tiles are found."""
    run = _WatchedRun(kernel, slicer, launch) if launch else None
    is_complete = run is not None and machine.run_kernel(run, has_adjoint=True)
    found = []
    for function in slicer.call_graph.reachable(kernel):
        if slicer.summaries[function].cooperates and not function.native:
            tiles = {each.name for each in (*function.parameters, *function.variables) if each.tile and each.name}
            indices = varying = None
            if run is not None and function in run.is_index:
                indices = tuple(name for name, is_index in run.is_index[function].items() if is_index and is_complete)
                varying = tuple(sorted(run.varying[function]))
            found.append(Variables(function.span, tuple(sorted(tiles)), indices, varying or ()))
    return tuple(found)
