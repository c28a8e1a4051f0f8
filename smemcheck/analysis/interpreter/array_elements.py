"""This module interprets a load, a store or an atomic on one element of a global array."""

import numpy

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.arrays import ArrayRegion
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.values import AbstractValue, Bundle
from smemcheck.analysis.events import Access, Element, Footprint
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.native import BYTES
from smemcheck.ir.program import FLAT, Compute, Operation


def access(run: Run, statement: Compute, operands: list[AbstractValue], state: State) -> None:
    assert statement.effect in ("read", "write", "atomic")
    rank, part = statement.operands[0].array_rank, "".join(each for each in statement.labels if each != FLAT)
    indices = run.as_numbers(operands[1 : 2 if FLAT in statement.labels else 1 + rank])
    if not isinstance(array := operands[0], Bundle) or not array.name:
        return
    region = ArrayRegion(array.name, (*array.indices, *indices), part=part)
    if part == BYTES:  # a pointer of another type is matched only with those that start from the same element
        offset = run.as_number(operands[1 + len(indices)])
        region = ArrayRegion(f"{array.name}.bytes", (numbers.function_of("element", *region.indices), offset))
    if len(indices) < rank:  # its elements cannot be matched with those that an index on each axis picks
        region = region._replace(name=f"{region.name}.data")
    path, stored = state.path, statement.operands[-1]
    value: Number | None = None
    if statement.effect != "read" and (stored.constant is not None or stored in run.frame.code.needed):
        value = run.as_number(operands[-1])

    def measure() -> Footprint:
        threads = numpy.flatnonzero(path.may)
        return Footprint(threads, lanes.spread(region.first_address(), threads), False)

    name = statement.name if statement.effect == "atomic" else f"array {statement.effect}"
    span = statement.span or run.frame.function.span
    context = run.context(Operation(name=name, span=span, operands=statement.operands, results=statement.results), path)
    element = Element([], value, None)
    run.emit(
        Access(
            context, "global", statement.effect, measure=measure, sources=region.sources, element=element, region=region
        )
    )
