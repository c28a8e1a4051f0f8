"""The report: the public, read-only result of a check. Its fields are those of the JSON format."""

from typing import Any, Literal

from msgspec import Struct, field

from smemcheck.core.model import Direction, Kernel
from smemcheck.core.source import Label, shown_path

Severity = Literal["error", "warning", "unchecked"]


class Place(Struct, frozen=True):
    """Columns count characters from 1, and `end_column` is one past the last."""

    file: str
    line: int
    column: int
    end_column: int
    message: str
    source: str

    @classmethod
    def of(cls, label: Label) -> "Place":
        span = label.span
        start, end = span.column, span.end_column
        if end <= start:
            start, end = len(span.text) - len(span.text.lstrip()), len(span.text)
        return cls(shown_path(span.file), span.line, start + 1, end + 1, label.message, span.text)


class Finding(Struct, frozen=True):
    rule: str
    severity: Severity
    kernel: str | None
    pass_: Direction | None = field(name="pass")
    gpu: str | None
    file: str | None
    line: int | None
    message: str
    related: tuple[Place, ...] = ()
    help: str = ""

    def __getattr__(self, name: str) -> Any:
        if name == "pass":  # the JSON name, which Python reserves
            return self.pass_
        raise AttributeError(name)


class GpuFit(Struct, frozen=True):
    static: int | None
    static_exact: bool
    limit: int
    fits: bool | None
    fits_certain: bool


class PassRow(Struct, frozen=True):
    requested: int | None
    needed: int | None
    needed_exact: bool
    gpus: dict[str, GpuFit]


class KernelRow(Struct, frozen=True):
    name: str
    file: str
    line: int
    backend: str
    block_dim: int | None
    arguments: dict[str, Any]
    forward: PassRow
    backward: PassRow | None
    qualified_name: str
    overload: str | None
    block_dim_origin: str | None
    other_block_dims: tuple[int, ...]
    launch: Place | None


class Coverage(Struct, frozen=True):
    """Kernel definitions that can reach shared memory, and how many of them were checked."""

    checked: int
    total: int


class Report(Struct, frozen=True):
    schema: int
    ok: bool  # no error, and nothing unchecked
    kernels: tuple[KernelRow, ...]
    findings: tuple[Finding, ...]
    coverage: Coverage
    notes: tuple[Place, ...] = ()
    suggested_configuration: str | None = None


def finding_on(
    kernel: Kernel,
    rule: str,
    message: str,
    *,
    direction: Direction | None = None,
    gpu: str | None = None,
    related: list[Label] | tuple[Label, ...] = (),
    help: str = "",
    severity: Severity = "error",
) -> Finding:
    """A finding at the kernel's `def` line. A fault in a backward pass that is seen to go unused is a warning."""
    if severity == "error" and direction == "backward" and kernel.backward_use == "unused":
        severity = "warning"
        message += " (the backward pass was not launched)"
    labels = [*related, *([Label(kernel.launch, "launched here")] if kernel.launch else [])]
    places = tuple(Place.of(label) for label in dict.fromkeys(labels))
    file = shown_path(kernel.span.file)
    return Finding(rule, severity, kernel.name, direction, gpu, file, kernel.span.line, message, places, help)


def titled(kernel: Kernel) -> str:
    """The kernel's name in a message, with what tells it from others of that name."""
    details = [f"{name}={value!r}" for name, value in kernel.arguments.items()]
    details += [kernel.overload] if kernel.overload else []
    outer = kernel.qualified_name.rpartition(".")[0] if kernel.backend == "warp" else ""
    return f"`{kernel.name}`" + f" from `{outer}`" * bool(outer) + (f" ({', '.join(details)})" if details else "")
