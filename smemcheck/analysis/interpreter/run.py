"""The state of one run of one block."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy

from smemcheck.analysis.checks.pending import Access
from smemcheck.analysis.checks.races import Interval
from smemcheck.analysis.checks.record import Key, Record
from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import LANE, MIXED, OPAQUE, Sources
from smemcheck.analysis.domain.values import (
    AbstractValue,
    Buffer,
    Bundle,
    Contents,
    Fields,
    Registers,
    Several,
    Shared,
)
from smemcheck.analysis.interpreter.slicing import Slice, Slicer
from smemcheck.ir.program import Function, Operation
from smemcheck.ir.values import Value
from smemcheck.model.kernel import Direction
from smemcheck.model.source import Label, Span
from smemcheck.model.threads import Fact, Site, Witness


class State(NamedTuple):
    path: Path
    variables: dict[Value, AbstractValue]  # the mutable ones


class Escape(NamedTuple):
    kind: Literal["return", "break", "continue"]
    span: Span
    state: State
    results: tuple[AbstractValue, ...] = ()


@dataclass(eq=False)
class Frame:
    function: Function
    code: Slice
    top: int  # the first free byte of the allocator's stack, above this function's tiles
    calls: tuple[Label, ...] = ()
    direction: Direction = "forward"  # "backward" in a custom gradient or replay
    has_adjoint: bool = False  # a backward pass runs the adjoints of its operations
    values: dict[Value, AbstractValue] = field(default_factory=dict)
    escapes: list[Escape] = field(default_factory=list)
    iterations: list[int | None] = field(default_factory=list)  # of its open loops; None for one that stands for many
    loop_sources: int = 0


class Run:
    def __init__(self, launch: Launch, slicer: Slicer, kernel: Function, in_full: frozenset[object]) -> None:
        """`in_full` are the loops to follow through every iteration, and the helpers to follow however large."""
        self.launch, self.slicer, self.kernel, self.in_full = launch, slicer, kernel, in_full
        self.threads = numpy.arange(launch.block_dim)
        self.sources, self.record = Sources(), Record()
        self.interval = Interval(self.sources, self.record)
        self.scratch: dict[object, Buffer] = {}
        self.empty_tiles: list[Buffer] = []
        self.pending_after: dict[Hashable, list[Access]] = {}  # each call that may be repeated
        self.frames: list[Frame] = []
        self.steps = 0
        self.stacked = 0  # the elements that all tile stacks are sure to hold
        self.open_ended_loops = 0  # of those that are open, the ones whose count is not known
        self.has_adjoint_barrier = False  # among the operations so far

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def site(self, operation: Operation) -> Site:
        """What a native snippet does is shown at its call."""
        frame = self.frame
        if frame.function.native is not None and frame.calls:
            return Site(frame.calls[0].span, f"{frame.function.name}()", frame.calls[1:])
        return Site(operation.span, operation.name, frame.calls)

    def witness(self, thread: int | None) -> Witness:
        iterations = [iteration for frame in self.frames for iteration in frame.iterations]
        return Witness(thread, iterations[-1] if iterations else None, self.launch.first_block)

    def count_access(self, operation: Operation, doubt: str) -> None:
        span = self.site(operation).span
        self.record.access(span, doubt)
        if self.frame.has_adjoint and self.frame.function.native is None:
            self.record.with_adjoint.add(span)

    def note(self, key: Key, fact: Fact) -> None:
        self.record.add(key, self.frame.direction, fact)

    def opaque(self) -> Number:
        return numbers.unknown(lanes.fresh(self.threads), OPAQUE | LANE)

    def read(self, value: Value, state: State) -> AbstractValue:
        held = state.variables.get(value)
        if held is None:
            held = self.frame.values.get(value)
        if held is None:
            held = self.frame.values[value] = self._unassigned(value)
        return state.path.narrowed(held) if type(held) is Number else held

    def number(self, value: Value, state: State) -> Number:
        return self.as_number(self.read(value, state))

    def as_number(self, held: AbstractValue) -> Number:
        if isinstance(held, Number):
            return held
        if isinstance(held, Bundle):
            return held.number
        if isinstance(held, Fields):
            return held.rest
        if isinstance(held, Several):
            return numbers.function_of("tuple", *map(self.as_number, held.items)).also_from(MIXED)
        return numbers.unknown(lanes.mix("object"), OPAQUE)

    def write(self, value: Value, held: AbstractValue, state: State) -> None:
        if value in self.frame.code.mutable:
            state.variables[value] = held
        else:
            self.frame.values[value] = held

    def _unassigned(self, value: Value) -> AbstractValue:
        """A constant, or a variable that no statement of this run has set."""
        if value.constant is not None and abs(value.constant) < 1 << 62:
            sources = 0
            for loop in value.unrolled_loops:
                sources |= self.sources.bit(loop)
            return numbers.exact(value.constant, sources)
        if value.tile is not None:
            return untracked(value)
        function = self.frame.function
        if not (value in function.computed_by or value in function.made_by or value in self.frame.code.mutable):
            return numbers.unknown(
                lanes.mix(id(value)), 0 if value.scalar is None else OPAQUE
            )  # a constant vector, say
        return self.opaque()


def untracked(value: Value, doubt: str = "the tile behind it is not known") -> Shared | Registers:
    assert value.tile is not None
    if value.tile.shared:
        return Shared(None, numbers.exact(0), value.tile.shape, value.tile.strides, doubt, is_view=not value.tile.owner)
    return Registers(value.tile.shape, Contents())
