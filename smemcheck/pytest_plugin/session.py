"""This module is the plugin when it is switched on."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from smemcheck.engine.run import Run
from smemcheck.model.kernel import Definition
from smemcheck.pytest_plugin import option
from smemcheck.pytest_plugin.guards import Guards, SanitizingGuards
from smemcheck.pytest_plugin.items import ConfiguredCheck, ConfiguredChecks
from smemcheck.pytest_plugin.options import project_for, project_of
from smemcheck.pytest_plugin.summary import Summary
from smemcheck.support.errors import CannotCheck, UsageError

_CAUGHT = "smemcheck refused a launch, and the exception was caught or raised in another thread"


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._summary = Summary()
        try:
            self._project = project_of(config)
            self._settings = self._project.settings()
            repairs = bool(option(config, "smemcheck_repair"))
            if not option(config, "smemcheck_sanitize"):
                self._guards = Guards(self._project, repairs=repairs, on_verdict=self._summary.add)
            elif repairs:
                raise UsageError("`--smemcheck-repair` is for a real GPU, and cannot go with `--smemcheck-sanitize`")
            else:
                self._guards = SanitizingGuards(self._project, on_verdict=self._summary.add)
            self._guards.switch_to(self._settings)
        except (UsageError, CannotCheck) as error:
            raise pytest.UsageError(f"smemcheck: {error}") from None
        config.add_cleanup(self._guards.close)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self._fail_for_refusals(report)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        if not session.config.args or not all("::" in argument for argument in session.config.args):
            path = Path(self._project.path("pyproject.toml"))
            items += session.genitems(
                ConfiguredChecks.from_parent(session, name="smemcheck", path=path, nodeid="smemcheck")
            )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            enabled, project = project_for(item)
            is_guarded = enabled and not isinstance(item, ConfiguredCheck)  # that one's workers do their own checking
            self._guards.switch_to(project.settings() if is_guarded else None)
        except (UsageError, CannotCheck) as error:
            raise pytest.fail.Exception(f"smemcheck: {error}", pytrace=False) from None
        return (yield)

    def pytest_runtest_logfinish(self) -> None:
        self._guards.switch_to(self._settings)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._fail_for_refusals(report)
        if isinstance(item, ConfiguredCheck) and item.judged is not None:
            self._summary.add(item.judged)
            item.judged = None
        return report

    def _fail_for_refusals(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        self._guards.finish()
        refusals = self._guards.take_refusals()
        if not refusals or (report.skipped and hasattr(report, "wasxfail")):
            return
        if not report.failed:
            report.outcome, report.longrepr = "failed", f"{_CAUGHT}:\n\n{refusals}"
            vars(report).pop("wasxfail", None)
        elif "SharedMemoryError" not in report.longreprtext:
            report.sections.append((_CAUGHT, refusals))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if refusals := self._guards.take_refusals():
            self._summary.late_refusals.add(refusals)
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["smemcheck"] = self._summary.encoded()
        if self._summary.late_refusals and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """This is pytest-xdist's hook. A worker that has crashed leaves no output."""
        if encoded := getattr(node, "workeroutput", {}).get("smemcheck"):
            self._summary.merge(encoded)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if hasattr(terminalreporter.config, "workeroutput"):
            return
        terminalreporter.section("smemcheck")
        try:
            defined = self._defined()
        except UsageError as error:
            defined = []
            terminalreporter.write_line(f"the total lacks the kernels that no test launched: {error}")
        for line in self._summary.lines(defined):
            terminalreporter.write_line(line)

    def _defined(self) -> list[Definition]:
        run = Run(self._project)
        run.add_targets(self._project.config.targets or ["."], self._project.root)
        return run.defined()
