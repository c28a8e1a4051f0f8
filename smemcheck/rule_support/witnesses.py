"""This module words a fault that an execution showed: who did what, to which element."""

from collections.abc import Iterable

from msgspec.structs import replace

from smemcheck.model.diagnostics import Diagnostic, Severity, on_kernel
from smemcheck.model.execution import Event, Memory
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.source import Label

VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates", "async-write": "asynchronously writes"}
_UNNAMED = {
    "tile": "a tile",
    "tile-gradient": "the gradient of a tile",
    "tile-stack": "a tile stack",
    "static": "a `__shared__` variable",
    "dynamic": "the `extern __shared__` array",
    "global": "a global array",
    "freed": "an array that was freed",
    "unknown": "device memory",
}
_NAMED = {
    "tile": "the tile `{}`",
    "tile-gradient": "the gradient of the tile `{}`",
    "tile-stack": "the stack `{}`",
    "static": "the `__shared__` variable `{}`",
    "scratch": "a builtin's scratch (`{}`)",
    "global": "the array `{}`",
    "freed": "the array `{}`, which was freed",
}


def memory_text(memory: Memory) -> str:
    return _NAMED[memory.space].format(memory.name) if memory.name else _UNNAMED[memory.space]


def element_text(memory: Memory) -> str:
    return f"byte {memory.offset:,}" if memory.element is None else f"element {list(memory.element)}"


def thread_text(event: Event) -> str:
    return f"thread {event.thread} of block {event.block:,}"


def made_here(memory: Memory) -> list[Label]:
    """Point at memory that its name does not lead to."""
    if memory.made_at is None or (memory.name and memory.space != "scratch"):
        return []
    return [Label(memory.made_at, "it belongs to this call" if memory.space == "scratch" else "it is made here")]


def on_execution(
    kernel: Kernel,
    rule: str,
    message: str,
    *,
    direction: Direction,
    events: Iterable[tuple[Event, str]],
    labels: Iterable[Label] = (),
    help: str,
    severity: Severity = "error",
) -> Diagnostic:
    """Each event comes with its words, the faulty one first. Two on one line share a label."""
    told = list(events)
    by_line = {event.site.span: [text for each, text in told if each.site.span == event.site.span] for event, _ in told}
    shown = [Label(span, ", and ".join(texts)) for span, texts in by_line.items()]
    calls = [call for event, _ in told for call in event.site.calls if call.span not in by_line]
    further = [label for label in labels if label.span not in by_line]
    diagnostic = on_kernel(
        kernel, rule, message, direction=direction, labels=[*shown, *further, *calls], help=help, severity=severity
    )
    return replace(diagnostic, was_executed=True)
