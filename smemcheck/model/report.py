"""The report is the public, read-only result of a check. Its fields are those of the JSON format."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from smemcheck.model.diagnostics import Diagnostic, Fix, Severity
from smemcheck.model.kernel import Direction
from smemcheck.model.source import Label
from smemcheck.support.paths import shown_path

LAUNCHED_HERE = "launched here"
REFUSED = "so Warp refuses to build"  # follows the cause, in the message about a kernel that has a mistake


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
    fix: Fix | None = None

    @classmethod
    def of(cls, diagnostic: Diagnostic) -> "Finding":
        labels = list(diagnostic.labels)
        if diagnostic.launch is not None:
            labels.append(Label(diagnostic.launch, LAUNCHED_HERE))
        home = diagnostic.home
        return cls(
            rule=diagnostic.rule,
            severity=diagnostic.severity,
            kernel=diagnostic.kernel_name,
            pass_=diagnostic.direction,
            gpu=diagnostic.gpu,
            file=shown_path(home.file) if home else None,
            line=home.line if home and home.line else None,
            message=diagnostic.message,
            related=tuple(Place.of(label) for label in dict.fromkeys(labels)),
            help=diagnostic.help,
            fix=_with_shown_paths(diagnostic.fix) if diagnostic.fix else None,
        )

    @property
    def faulty_place(self) -> Place | None:
        """Return where a reader should look first. Without one, that is `file` and `line`, which are the kernel's."""
        if self.related and self.related[0].message != LAUNCHED_HERE:
            return self.related[0]
        return None

    def __getattr__(self, name: str) -> Any:
        if name == "pass":  # the JSON name, which Python reserves
            return self.pass_
        raise AttributeError(name)


def _with_shown_paths(fix: Fix) -> Fix:
    return replace(fix, edits=tuple(replace(edit, file=shown_path(edit.file)) for edit in fix.edits))


class GpuFit(Struct, frozen=True):
    static: int | None
    static_exact: bool
    limit: int
    fits: bool | None
    fits_certain: bool


class Banks(Struct, frozen=True):
    """These are the shared-memory wavefronts of one block, and how many it would take with no conflict."""

    wavefronts: int
    ideal: int
    gpu: str
    assumptions: tuple[str, ...]


class PassRow(Struct, frozen=True, omit_defaults=True):
    requested: int | None
    needed: int | None
    needed_exact: bool
    gpus: dict[str, GpuFit]
    banks: Banks | None = None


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
    probed: bool = False


class Accesses(Struct, frozen=True):
    """This counts how many accesses were shown to stay in range, of all."""

    proved: int = 0
    total: int = 0


class Coverage(Struct, frozen=True):
    """This counts the kernel definitions that cooperate, and how many of them were checked."""

    checked: int
    total: int
    probed: int = 0  # further ones, analysed only with guessed arguments
    accesses: Accesses = Accesses()
    executed: int = 0  # those that `sanitize` executed and watched


class Report(Struct, frozen=True):
    schema: int
    ok: bool  # no error, and nothing unchecked
    kernels: tuple[KernelRow, ...]
    findings: tuple[Finding, ...]
    coverage: Coverage
    notes: tuple[Place, ...] = ()
    suggested_configuration: str | None = None
