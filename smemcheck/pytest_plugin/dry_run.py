"""Under `smemcheck run -m pytest` no kernel executes, so no test has shown anything."""

from collections.abc import Generator

import pytest


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and report.passed:
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] or 0, "dry run: no kernel was executed")
    return report
