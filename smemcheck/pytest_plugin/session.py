"""The plugin, switched on."""

import contextlib
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from smemcheck import api
from smemcheck.core.errors import CannotCheck, UsageError
from smemcheck.core.imports import after_import
from smemcheck.core.settings import Settings
from smemcheck.project.runner import policy_of
from smemcheck.pytest_plugin import summary
from smemcheck.pytest_plugin.items import ConfiguredCheck, ConfiguredChecks
from smemcheck.pytest_plugin.options import project_for, project_of

Guard = Callable[[], contextlib.AbstractContextManager[None]]


class Session:
    def __init__(self, config: pytest.Config) -> None:
        try:
            self._project = project_of(config)
            self._project.settings()
            self._policy = policy_of(self._project)
        except UsageError as error:
            raise pytest.UsageError(f"smemcheck: {error}") from None
        self._guards: dict[object, Guard] = {}  # kept across tests, so that each kernel is analysed once
        self._unsent: list[summary.Entry] = []
        self._entries: set[tuple[Any, ...]] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        if not session.config.args or not all("::" in argument for argument in session.config.args):
            path = Path(self._project.path("pyproject.toml"))
            items += session.genitems(
                ConfiguredChecks.from_parent(session, name="smemcheck", path=path, nodeid="smemcheck")
            )

    def _guard(self, settings: Settings) -> contextlib.AbstractContextManager[None]:
        key = (settings.gpus, settings.backward)
        if key not in self._guards:
            self._guards[key] = api.reusable_guard(
                settings,
                self._project.config.strict,
                self._policy,
                lambda judged: self._unsent.extend(summary.entries_of(judged)),
            )
        return self._guards[key]()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with contextlib.ExitStack() as stack:
            try:
                enabled, project = project_for(item)
                settings = project.settings()
                if enabled:
                    stack.enter_context(after_import("warp", lambda: self._guard(settings)))
            except (UsageError, CannotCheck) as error:
                raise pytest.fail.Exception(f"smemcheck: {error}", pytrace=False) from None
            return (yield)

    # Fixtures and `setUpClass` launch kernels too.
    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, ConfiguredCheck) and item.judged is not None:
            self._unsent += summary.entries_of(item.judged)
            item.judged = None
        if self._unsent:
            vars(report)["smemcheck"], self._unsent = self._unsent, []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._entries.update(map(tuple, getattr(report, "smemcheck", ())))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("smemcheck")
        for line in summary.summary_lines(self._entries):
            terminalreporter.write_line(line)
