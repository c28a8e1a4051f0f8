"""This module holds the shape of a rule, and the facts that it decides on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from smemcheck.config.settings import Settings
from smemcheck.model.diagnostics import Diagnostic, Severity
from smemcheck.model.execution import Fault
from smemcheck.model.kernel import Definition, Direction, Gap, Kernel, Pass
from smemcheck.model.source import Span

Seen = TypeVar("Seen", bound=Fault)
OfBackend = TypeVar("OfBackend", bound=Kernel)


class Allowance(NamedTuple):
    """This is the dynamic bytes that the project lets a kernel take."""

    budget: int | None
    recorded: Mapping[Direction, int]  # in the baseline


class Ignore(NamedTuple):
    """This is one rule name in a suppression comment."""

    kernel: str | None  # None outside kernels
    span: Span
    rule: str


class UnusedSetting(NamedTuple):
    message: str
    span: Span
    help: str


class Evidence(NamedTuple):
    kernels: Sequence[Kernel]
    settings: Settings
    gaps: Sequence[Gap] = ()  # those that belong to no kernel
    unreached: Sequence[Definition] = ()
    unused_ignores: Sequence[Ignore] = ()
    unused_settings: Sequence[UnusedSetting] = ()
    allowance: Callable[[Kernel], Allowance] = lambda kernel: Allowance(None, {})
    rule_names: Sequence[str] = ()

    def kernels_of(self, kind: type[OfBackend]) -> list[OfBackend]:
        return [kernel for kernel in self.kernels if isinstance(kernel, kind)]

    def passes(self) -> Iterator[tuple[Kernel, Direction, Pass]]:
        for kernel in self.kernels:
            for direction, usage in kernel.passes():
                yield kernel, direction, usage

    def executed(self, kind: type[Seen]) -> Iterator[tuple[Kernel, Direction, Seen]]:
        """Yield the faults of one kind that executions showed."""
        for kernel, direction, usage in self.passes():
            for fault in usage.execution.faults if usage.execution else ():
                if isinstance(fault, kind):
                    yield kernel, direction, fault


class Example(NamedTuple):
    """This is one file in two versions.

    A test checks that the first has the rule's finding, and the second has none.
    """

    faulty: str
    fixed: str
    file: str = "example.py"
    command: str = "smemcheck check example.py"
    configuration: str = ""  # of a pyproject.toml beside it

    @classmethod
    def edited(cls, faulty: str, old: str, new: str, **others: str) -> "Example":
        return cls(faulty, faulty.replace(old, new), **others)


class Rule(NamedTuple):
    name: str
    severity: Severity  # the gravest that it gives
    explanation: str  # its first line is the summary
    example: Example
    check: Callable[[Evidence], Iterable[Diagnostic]]

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]
