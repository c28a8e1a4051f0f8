"""This module holds what a test framework hands over."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from smemcheck.engine.dry_tests.naming import TestName
from smemcheck.model.source import Span


class Skipped(Exception):
    """The test skipped itself."""


class NotRunnable(Exception):
    """The test cannot run here, whatever values its kernels give."""


class Case(NamedTuple):
    name: TestName
    span: Span
    # Takes the case that comes next, whose fixtures can stay. Gives what ended the test early, but for an assertion.
    run: Callable[["Case | None"], BaseException | None]


class Driver(Protocol):
    def collecting(self) -> None:
        """Another file is about to be imported."""

    def cannot_collect(self, path: str, error: BaseException) -> None: ...

    def run(self, cases: Sequence[Case]) -> None: ...
