"""This module holds the job that dry-runs the configured tests."""

import importlib.util
import itertools
import os
import sys
import textwrap
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from smemcheck.backends.protocol import Host
from smemcheck.backends.stopping import stopped
from smemcheck.engine.dry_tests.cases import Case, NotRunnable, Skipped
from smemcheck.engine.dry_tests.naming import TestName
from smemcheck.engine.programs import DryRunJob
from smemcheck.model.kernel import Gap, Kernel
from smemcheck.model.outcome import Item, Outcome
from smemcheck.model.source import Label, Span
from smemcheck.support.errors import CannotCheck, TimedOut, is_own_bug, suggestion

# The values that a dry run makes up cannot be what raised these.
_NOT_FROM_VALUES = (ImportError, NameError, SyntaxError, CannotCheck, NotRunnable, TimedOut)
_LONGEST_CAUSE = 100


class TestsJob(DryRunJob, frozen=True):
    tests: tuple[TestName, ...]

    @property
    def subject(self) -> str:
        return "the dry run of the tests"

    @property
    def span(self) -> Span:
        return Span(self.tests[0].path, 0)

    def run(self, started: None, host: Host) -> None:
        if importlib.util.find_spec("pytest"):
            from smemcheck.engine.dry_tests.with_pytest import drive
        else:
            from smemcheck.engine.dry_tests.with_unittest import drive

        runner = self.runner(host)
        sys.argv = sys.argv[:1]
        sys.path.insert(0, self.folder)  # as `python -m pytest` does
        with self.dry_run(host, runner):
            try:
                drive(list(dict.fromkeys(name.path for name in self.tests)), runner)
            except BaseException as error:
                host.outcome.add(_gap(self.subject, error, self.span))
        runner.finish()

    def runner(self, host: Host) -> "Runner":
        return Runner(self, host)


class Runner(Outcome):
    """It runs the tests, and takes what the dry run finds while each of them does."""

    def __init__(self, job: TestsJob, host: Host) -> None:
        super().__init__()
        self.job, self.host = job, host
        self.test = ""  # the one that is running
        self._test_files: set[str] = set()
        self._uncollected: list[TestName] = []
        self._endings: list[tuple[Case, BaseException]] = []
        self.has_launched = False

    def add(self, item: Item) -> None:
        if isinstance(item, Kernel):
            self.has_launched = True
            self.host.outcome.add(replace(item, test=self.test))
        elif isinstance(item, Gap) or not self._is_in_assertion(item):
            self.host.outcome.add(item)

    def _is_in_assertion(self, note: Label) -> bool:
        """That a test's assertion got a made-up value is no news."""
        return note.span.file in self._test_files and "assert" in note.span.text

    def note(self, span: Span, message: str) -> None:
        self.host.outcome.add(Label(span, message))

    def collecting(self) -> None:
        self.host.restart_clock()

    def cannot_collect(self, path: str, error: BaseException) -> None:
        name = TestName(path)
        self._uncollected.append(name)
        subject = f"`{name.spelled(self.job.folder)}`"
        if isinstance(error, Skipped) and not any(each.path == path for each in self.job.tests):
            self.note(Span(path, 0), "these tests skipped themselves, so their launches were not seen")
        else:
            self.host.outcome.add(_gap(f"collecting {subject}", error, Span(path, 0)))

    def run(self, cases: Sequence[Case]) -> None:
        self._test_files = {case.name.path for case in cases}
        for case, following in itertools.pairwise(itertools.chain(self.ordered(self._named(cases)), [None])):
            assert case is not None
            self.host.restart_clock()
            self.test = case.name.spelled(self.job.folder)
            self.run_one(case, following)
        self.test = ""

    def ordered(self, cases: list[Case]) -> Iterable[Case]:
        return cases

    def run_one(self, case: Case, following: Case | None) -> None:
        ending = case.run(following)
        if ending and _is_certain_failure(ending):
            self.add(_gap(f"`{self.test}`", ending, case.span))
        elif ending:
            self._endings.append((case, ending))

    def finish(self) -> None:
        for case, ending in self._endings:
            if not self.has_launched:
                self.host.outcome.add(_gap(f"`{case.name.spelled(self.job.folder)}`", ending, case.span))
            elif isinstance(ending, Skipped):
                self.note(case.span, "this test skipped itself, so its launches were not seen")
            else:
                cause = textwrap.shorten(f"{type(ending).__name__}: {ending}", _LONGEST_CAUSE).removesuffix(":")
                self.note(case.span, f"this test stopped early, so later launches were not seen: {cause}")
        if not self.has_launched and self._test_files:
            self.note(self.job.span, f"the tests launched no kernel on {self.job.gpu}")

    def _named(self, cases: Sequence[Case]) -> list[Case]:
        """Return the tests in the order of their names."""
        found: dict[TestName, Case] = {}
        for name in self.job.tests:
            matching = {case.name: case for case in cases if name.includes(case.name)}
            found |= matching
            if not matching and not any(each.includes(name) or name.includes(each) for each in self._uncollected):
                hint = suggestion(name.inside, [case.name.inside for case in cases if case.name.path == name.path])
                advice = "correct it or remove it in `tests`"
                span = Span(name.path, 0) if os.path.isfile(name.path) else None
                self.host.outcome.add(Gap(f"`{name.spelled(self.job.folder)}` names no test.{hint}", span, advice))
        return list(found.values())


def _is_certain_failure(error: BaseException) -> bool:
    return isinstance(error, _NOT_FROM_VALUES) or is_own_bug(error)


def _gap(subject: str, error: BaseException, span: Span) -> Gap:
    if isinstance(error, Skipped):
        return Gap(f"{subject} was skipped: {error}", span)
    if isinstance(error, NotRunnable):
        return Gap(f"{subject} cannot run: {error}", span)
    return stopped(subject, error, span.file)
