"""This module holds the part of `tile-overrun` and `out-of-bounds` that an execution shows."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.execution import OutOfBounds
from smemcheck.rule_support.rule import Evidence
from smemcheck.rule_support.witnesses import VERBS, element_text, made_here, memory_text, on_execution, thread_text


def check_executed_bounds(evidence: Evidence, rule: str, *, of_tiles: bool) -> Iterator[Diagnostic]:
    for kernel, direction, fault in evidence.executed(OutOfBounds):
        if fault.memory.space.startswith(("tile", "scratch")) == of_tiles:
            what, text, advice = _words(fault)
            yield on_execution(
                kernel,
                rule,
                f"{what} in {kernel.subject(direction)} is out of bounds of {memory_text(fault.memory)}",
                direction=direction,
                events=[(fault.event, f"{thread_text(fault.event)} {text}")],
                labels=made_here(fault.memory),
                help=advice,
            )


def _words(fault: OutOfBounds) -> tuple[str, str, str]:
    """Return what is out of bounds, what the thread does, and the advice."""
    memory, length = fault.memory, fault.length or 0
    axis = "" if fault.axis is None else f" on axis {fault.axis}"
    if fault.kind == "push":
        advice = "give the stack room for a push by every thread, or test the slot that the push returns"
        return "a push", f"finds all {length:,} slots taken, and its value is lost", advice
    if fault.kind == "view":
        text = f"covers {fault.index:,} to {fault.index + fault.extent - 1:,}{axis}, which has {length:,} elements"
        return "a view", text, f"keep the offset from 0 to {length - fault.extent:,}{axis}, or make the tile larger"
    if fault.kind != "address":
        advice = (
            f"keep the index from 0 to {length - 1:,}{axis}" if length else "skip the access when there is no element"
        )
        return "an index", f"uses index {fault.index:,}{axis}, and the length is {length:,}", advice
    verb = VERBS[fault.event.action]
    if memory.space == "unknown":
        return (
            "an access",
            f"{verb} at address {memory.offset % 2**64:#x}",
            "check the index, and that the array is set",
        )
    if memory.space == "freed":
        return "an access", f"{verb} {element_text(memory)}", "keep the array alive for as long as it is launched with"
    past = memory.offset + fault.extent - memory.size
    where = f"{-memory.offset:,} B before the start" if memory.offset < 0 else f"{past:,} B past the end"
    text = f"{verb} {element_text(memory)}, {where} of its {memory.size:,} B"
    if memory.space == "scratch":
        return (
            "an access",
            text,
            "the builtin's scratch is too small for this data: use more threads, or less data a step",
        )
    return "an access", text, "bound the index or the offset, or allocate more"
