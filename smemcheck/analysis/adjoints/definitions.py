"""This module finds the definitions that reach a read, and says why two passes differ in them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from smemcheck.analysis.adjoints.derivatives import Derivative
from smemcheck.analysis.adjoints.flow import Cause, Place
from smemcheck.ir.program import (
    Assign,
    Compute,
    Function,
    Operation,
    Statement,
    TileOperation,
)
from smemcheck.ir.values import Value
from smemcheck.model.source import Label, Span
from smemcheck.model.threads import Site, Staleness

Guard = frozenset[tuple["Step", bool]]  # the tests around a statement, and how each came out


@dataclass(eq=False)
class Scope:
    """One call of a function, or one iteration of a loop. Both passes share it."""

    function: Function
    calls: tuple[Label, ...] = ()
    loops: "tuple[tuple[Step, Scope], ...]" = ()  # those around it with their iterations, outermost first
    anchor: Place | None = None
    steps: "dict[object, Step]" = field(default_factory=dict)
    children: "dict[object, Scope]" = field(default_factory=dict)


@dataclass(eq=False)
class Step:
    """One execution of a statement in the forward pass."""

    statement: Statement
    scope: Scope
    derivative: Derivative
    guard: Guard
    time: int
    seen: "dict[tuple[Value, bool], list[Step]]" = field(default_factory=dict)  # for its contents, or its address
    inputs: dict[Value, frozenset[str]] = field(default_factory=dict)  # the arrays behind each operand
    varied_by: frozenset[str] = frozenset()
    outputs: frozenset[str] = frozenset()
    counters: frozenset[Span] = frozenset()  # the loops on whose counters it depends
    causes: frozenset[Cause] = frozenset()  # of its latest replay
    value_number: int = 0  # the same for steps that are sure to give the same
    is_whole: bool = True  # it writes all of its target's memory

    @property
    def adds_to_target(self) -> bool:
        return self.derivative.target in self.derivative.reads or getattr(self.statement, "role", "") == "update"

    @property
    def place(self) -> Place:
        return self.scope.anchor or Place(self.statement, tuple(each.span for each in self.scope.calls))

    @property
    def site(self) -> Site:
        statement, scope = self.statement, self.scope
        while (
            isinstance(statement, Assign) and statement.operands and statement.operands[0] in scope.function.computed_by
        ):
            statement = scope.function.computed_by[statement.operands[0]]
        around = scope.loops[-1][0].site.span if scope.loops else scope.function.span
        return Site(getattr(statement, "span", None) or around, getattr(statement, "name", ""), scope.calls)


class Definition(NamedTuple):
    step: Step
    causes: frozenset[Cause]
    is_whole: bool


@dataclass(eq=False)
class Cell:
    """A variable. That of a view, an array or a struct holds an address, and has its contents elsewhere."""

    name: str
    definitions: list[Definition] = field(default_factory=list)
    referent: "Cell | None" = None
    is_part: bool = False  # of its referent
    is_array: bool = False  # these are the contents of an array of the launch, which `name` leads to


def value_number_of(step: Step) -> int:
    statement = step.statement
    is_pure = isinstance(statement, TileOperation) or (isinstance(statement, Compute) and statement.effect != "atomic")
    if not isinstance(statement, Compute | TileOperation) or not is_pure or "rand" in statement.name:
        return id(step)
    operands = [
        (value.constant, value.function, [each.value_number for each in step.seen.get((value, True), ())] or id(value))
        if value.constant is None and not value.function
        else (value.constant, value.function)
        for value in statement.operands
        if value is not step.derivative.target or step.adds_to_target
    ]
    places = [[each.value_number for each in seen] for (_, is_contents), seen in step.seen.items() if not is_contents]
    return hash(repr((statement.name, getattr(statement, "labels", ()), operands, places)))


def reaching(cell: Cell, reader: Step, is_contents: bool) -> list[Definition]:
    """Return the definitions that may be in force, the newest first. Only a reference has an address to define."""
    if cell.referent is None and not is_contents:
        return []
    found = []
    for definition in reversed((cell.referent or cell if is_contents else cell).definitions):
        guard = definition.step.guard
        if guard is reader.guard or not any((test, not outcome) in reader.guard for test, outcome in guard):
            found.append(definition)
            if definition.is_whole and guard <= reader.guard:
                break
    return found


def differences(reader: Step, cell: Cell, then: list[Step], now: list[Definition]) -> Iterator[Cause]:
    """A definition that both passes have may hide all older ones unless it adds to them, and then they do not count."""
    common = set(then).intersection(each.step for each in now)
    for definition in now:
        if definition.step in common:
            yield from definition.causes
    are_whole = then and now and now[0].is_whole and then[0].is_whole
    if are_whole and then[0] is not now[0].step and then[0].value_number == now[0].step.value_number:
        yield from now[0].causes  # the same value is written again
        return
    hiding = {each for each in common if not each.adds_to_target}
    extra = [each for each in _before_any([each.step for each in now], hiding) if each not in common]
    overwriters = [each for each in extra if each.time >= reader.time]
    for writer in overwriters or [each for each in _before_any(then, hiding) if each not in common]:
        yield _cause(reader, writer, cell)


def _before_any(steps: list[Step], stops: set[Step]) -> list[Step]:
    return steps[: next((at for at, each in enumerate(steps) if each in stops), len(steps))]


def _cause(reader: Step, writer: Step, cell: Cell) -> Cause:
    contents, is_later = cell.referent or cell, writer.time >= reader.time
    # The outermost iteration that holds the writer and not the reader.
    apart = next(((loop, each) for loop, each in writer.scope.loops if (loop, each) not in reader.scope.loops), None)
    is_carried = apart is not None and any(loop is apart[0] for loop, _ in reader.scope.loops)
    kind: Staleness = "overwritten" if is_later else "not-replayed"
    if getattr(writer.statement, "role", "") == "transpose" and is_later:
        kind = "transposed"
    elif is_carried and not contents.is_array:
        kind = "reordered"
    memory: Literal["", "shared", "global"] = "global" if contents.is_array else ""
    if not memory and isinstance(writer.statement, Operation) and not writer.is_whole:
        memory = "shared"
    return Cause(
        kind,
        reader.place,
        writer.place,
        writer.site,
        contents.name,
        apart[0].site.span if apart else None,
        is_later=writer.time > reader.time,
        memory=memory,
        needs_counter=kind == "reordered" and not writer.varied_by,
    )
