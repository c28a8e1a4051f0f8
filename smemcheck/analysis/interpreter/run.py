"""A run is the interpreter's state as it takes one block through a kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy
from msgspec import Struct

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
from smemcheck.analysis.events import AdjointBarrier, Barrier, Context, Event, Unknown
from smemcheck.analysis.interpreter.address_space import AddressSpace
from smemcheck.analysis.interpreter.repeats import Repeats
from smemcheck.analysis.interpreter.taping import TapingSlicer
from smemcheck.analysis.slicing.slicer import Slice, Slicer
from smemcheck.ir.program import Function, Operation
from smemcheck.ir.values import Value
from smemcheck.model.source import Label, Span
from smemcheck.model.threads import Site


class State(Struct, frozen=True, eq=False):
    path: Path
    variables: dict[Value, AbstractValue]  # the mutable ones


class Escape(NamedTuple):
    kind: Literal["return", "break", "continue"]
    span: Span
    state: State
    results: tuple[AbstractValue, ...] = ()


@dataclass(eq=False)
class Activation:
    function: Function
    code: Slice
    top: int  # the first free byte of the allocator's stack, above this function's tiles
    calls: tuple[Label, ...] = ()
    timeline: int = 0  # as an event has it
    has_adjoint: bool = False  # a backward pass runs the adjoints of its operations
    is_reversed: bool = False  # and the launch is differentiated, and Warp calls the adjoint of each call that led here
    values: dict[Value, AbstractValue] = field(default_factory=dict)
    escapes: list[Escape] = field(default_factory=list)
    loop_sources: int = 0


class Run:
    def __init__(
        self,
        kernel: Function,
        slicer: Slicer,
        launch: Launch,
        sources: Sources,
        consume: Callable[[Event], None],
        in_full: frozenset[object],
    ) -> None:
        """`in_full` are the loops to follow through every iteration, and the helpers to follow however large."""
        self.kernel, self.slicer, self.launch, self.sources, self.in_full = kernel, slicer, launch, sources, in_full
        self.tape = slicer if isinstance(slicer, TapingSlicer) else None
        self.threads = numpy.arange(launch.block_dim)
        self.repeats = Repeats(consume)
        self.emit = self.repeats.emit
        self.scratch: dict[object, Buffer] = {}
        self.memory = AddressSpace(sources)
        self.iterations: list[int | None] = []  # of the open loops; None for one that stands for many
        self.frames: list[Activation] = []
        self.steps = self.timelines = 0
        self.is_hasty = False  # only global arrays count, and only at the ends of each loop
        self.stacked = 0  # the elements that all tile stacks are sure to hold
        self.of_unknown_count: set[object] = set()  # the loops that have turned out to be
        self.sampled_loops = 0  # of those that are open, the ones that only global arrays depend on
        self.open_ended_loops = 0  # of those that are open, the ones whose count is not known
        self.unordered_adjoints: dict[Function, int] = {}  # the timelines of snippets since an adjoint's barrier
        self.has_adjoint_barrier = False  # among the operations so far

    def enter(self, frame: Activation) -> None:
        self.frames.append(frame)
        self.frame = frame

    def leave(self) -> None:
        self.frames.pop()
        self.frame = self.frames[-1]

    def context(self, operation: Operation, path: Path) -> Context:
        frame = self.frame
        native = frame.function.span if frame.function.native else None
        if native and frame.calls and frame.function.is_one_line:  # such a snippet acts as a builtin does
            statement = Label(operation.span, "its C++")
            site = Site(frame.calls[0].span, f"{frame.function.name}()", (statement, *frame.calls[1:]))
        else:
            site = Site(operation.span, operation.name, frame.calls, is_native=bool(native))
        iteration = self.iterations[-1] if self.iterations else None
        return Context(operation, site, path, frame.has_adjoint, native, iteration, self.steps, frame.timeline)

    def barrier(self, context: Context) -> None:
        self.emit(Barrier(context, "block", "always"))

    def adjoint_barrier(self, context: Context, *, is_replayed: bool = False) -> None:
        """With `is_replayed`, the operation has a barrier of its own, which the backward pass runs again."""
        self.has_adjoint_barrier |= context.has_adjoint
        if self.frame.is_reversed:
            self.order_adjoints()
        if context.has_adjoint and not is_replayed:
            self.emit(Barrier(context, "none", "in-adjoint"))

    def order_adjoints(self, *, is_of_replay: bool = False, cleared: Buffer | None = None) -> None:
        self.unordered_adjoints.clear()
        self.emit(AdjointBarrier(is_of_replay, cleared))

    def unknown_access(self, context: Context, reason: str, written: Buffer | None = None) -> None:
        has_adjoint = context.has_adjoint and not context.native
        leaves: Literal["access", "adjoint"] = "adjoint" if context.timeline and written is None else "access"
        self.emit(Unknown(leaves, context.site.span, reason, has_adjoint=has_adjoint, buffer=written))

    def opaque(self) -> Number:
        return numbers.unknown(lanes.fresh(self.threads), OPAQUE | LANE)

    def read(self, value: Value, state: State) -> AbstractValue:
        found = state.variables.get(value)
        if found is None:
            found = self.frame.values.get(value)
        if found is None:
            found = self.frame.values[value] = self._unassigned(value)
        return state.path.narrowed(found) if type(found) is Number and found.symbolic_hash is not None else found

    def number(self, value: Value, state: State) -> Number:
        return self.as_number(self.read(value, state))

    def as_number(self, found: AbstractValue) -> Number:
        if isinstance(found, Number):
            return found
        if isinstance(found, Bundle):
            return found.number
        if isinstance(found, Fields):
            return found.rest
        if isinstance(found, Several):
            return numbers.function_of("tuple", *map(self.as_number, found.items)).also_from(MIXED)
        return numbers.unknown(lanes.mix("object"), OPAQUE)

    def as_numbers(self, values: Sequence[AbstractValue]) -> list[Number]:
        return [each if type(each) is Number else self.as_number(each) for each in values]

    def write(self, value: Value, found: AbstractValue, state: State) -> None:
        if value in self.frame.code.mutable:
            state.variables[value] = found
        else:
            self.frame.values[value] = found

    def _unassigned(self, value: Value) -> AbstractValue:
        """Evaluate a constant, or a variable that no statement of this run has set."""
        if value.constant is not None and abs(value.constant) < 1 << 62:
            sources = 0
            for loop in value.unrolled_loops:
                sources |= self.sources.bit(loop)
            return numbers.exact(value.constant, sources)
        if value.tile is not None:
            return untracked(value)
        function = self.frame.function
        if not (value in function.computed_by or value in function.made_by or value in self.frame.code.mutable):
            sources = 0 if value.scalar is None else OPAQUE  # a constant vector, say
            return numbers.unknown(lanes.mix(id(value)), sources)
        return self.opaque()


def untracked(value: Value, doubt: str = "the tile behind it is not known") -> Shared | Registers:
    assert value.tile is not None
    if value.tile.shared:
        return Shared(None, numbers.exact(0), value.tile.shape, value.tile.strides, doubt, is_view=not value.tile.owner)
    return Registers(value.tile.shape, Contents())
