"""This module collects and runs tests with pytest, which takes unittest's too."""

import functools
import tempfile
from collections.abc import Generator, Sequence
from pathlib import Path
from unittest import SkipTest

import pytest

from smemcheck.engine.dry_tests.assertions import LenientImports
from smemcheck.engine.dry_tests.cases import Case, Driver, NotRunnable, Skipped
from smemcheck.engine.dry_tests.naming import TestName
from smemcheck.model.source import line_span

_FAILURES = (AssertionError, pytest.fail.Exception)
_SKIPS = (pytest.skip.Exception, SkipTest)


def drive(paths: Sequence[str], driver: Driver) -> None:
    """The project's own options hold, but for those that deselect tests or move them to other processes."""
    plugin = _Plugin(driver)
    options = ["--assert=plain", "--capture=no", "--tb=no", "-m", "", "-k", "", "--maxfail=0"]
    with tempfile.TemporaryDirectory() as cache, plugin.imports.installed():
        status = pytest.main([*options, "-o", f"cache_dir={cache}", *paths], plugins=[plugin])
    if not plugin.has_run:
        raise plugin.error or NotRunnable(f"pytest ended with status {int(status)}; `--debug` shows its output")


class _Plugin:
    def __init__(self, driver: Driver) -> None:
        self.imports = LenientImports(_FAILURES)
        self.has_run = False
        self.error: BaseException | None = None  # what stopped pytest before it ran any test
        self._driver = driver
        self._items: dict[TestName, pytest.Item] = {}
        self._ending: BaseException | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self) -> Generator[None, None, None]:
        try:
            return (yield)
        except Exception as error:
            self.error = error.__cause__ or error
            raise

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        config.option.numprocesses = 0  # pytest-xdist's
        config.option.usepdb = False
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path) -> None:
        self.imports.add(str(module_path))

    def pytest_collectstart(self) -> None:
        self._driver.collecting()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not report.passed and report.call.excinfo:
            error = report.call.excinfo.value
            self._driver.cannot_collect(str(collector.path), _plain(error.__cause__ or error))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.has_run = True
        cases = []
        for item in session.items:
            name = TestName(str(item.path), item.nodeid.partition("::")[2])
            self._items[name] = item
            span = line_span(name.path, (item.location[1] or 0) + 1)
            cases.append(Case(name, span, functools.partial(self._run, item)))
        try:
            self._driver.run(cases)
        except BaseException as error:
            self.has_run, self.error = False, error
            raise
        return True

    def _run(self, item: pytest.Item, following: Case | None) -> BaseException | None:
        self._ending = None
        item.ihook.pytest_runtest_protocol(item=item, nextitem=self._items[following.name] if following else None)
        return self._ending

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        if error and call.when != "teardown" and not isinstance(error, _FAILURES):
            self._ending = _plain(error)
        return report


def _plain(error: BaseException) -> BaseException:
    if isinstance(error, _SKIPS):
        return Skipped(str(error))
    if isinstance(error, pytest.FixtureLookupError):
        return NotRunnable(f"there is no fixture `{error.argname}`")
    return error
