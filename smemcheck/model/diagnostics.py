"""This module holds what rules make of facts. Every report format, `--fix` and the editor render these."""

import io
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.remedies import Remedy
from smemcheck.model.source import Label, Span

Severity = Literal["error", "warning", "unchecked"]


class Edit(Struct, frozen=True):
    """An edit replaces a range of a file.

    Lines and columns count from 1, and `end_column` is one past the last character.
    """

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class Fix(Struct, frozen=True):
    safe: bool  # it keeps the program's results and gradients, and that it builds
    edits: tuple[Edit, ...]


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Return a file's text after its edits, which are in order and do not overlap."""
    starts = [0]
    for line in io.StringIO(text, newline=""):
        starts.append(starts[-1] + len(line))
    for edit in reversed(list(edits)):
        start, end = starts[edit.line - 1] + edit.column - 1, starts[edit.end_line - 1] + edit.end_column - 1
        text = text[:start] + edit.text + text[end:]
    return text


class Diagnostic(Struct, frozen=True, kw_only=True):
    rule: str
    severity: Severity
    message: str
    home: Span | None = None  # the kernel's `def` line, or the file where there is no kernel
    labels: tuple[Label, ...] = ()  # the faulty line comes first
    kernel_name: str | None = None
    direction: Direction | None = None
    gpu: str | None = None
    launch: Span | None = None
    help: str = ""
    remedies: tuple[Remedy, ...] = ()  # alternatives, the best first
    fix: Fix | None = None  # the edits of the first remedy that the source allows
    kernel: Kernel | None = None  # the facts that it was drawn from
    was_executed: bool = False  # an execution showed it
    needs_launch: bool = True  # else it does harm even where its pass is never launched


def on_kernel(
    kernel: Kernel,
    rule: str,
    message: str,
    *,
    direction: Direction | None = None,
    gpu: str | None = None,
    labels: Iterable[Label] = (),
    help: str = "",
    remedies: Iterable[Remedy] = (),
    severity: Severity = "error",
    needs_launch: bool = True,
) -> Diagnostic:
    """A fault that `needs_launch`, in a backward pass that is seen to go unused, is only a warning."""
    if severity == "error" and needs_launch and direction == "backward" and kernel.backward_use == "unused":
        severity = "warning"
        message += " (the backward pass was not launched)"
    return Diagnostic(
        rule=rule,
        severity=severity,
        message=message,
        home=kernel.span,
        labels=tuple(labels),
        kernel_name=kernel.name,
        direction=direction,
        gpu=gpu,
        launch=kernel.launch,
        help=help,
        remedies=tuple(remedies),
        kernel=kernel,
        needs_launch=needs_launch,
    )
