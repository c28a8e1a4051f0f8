"""This module collects and runs tests where pytest is not installed."""

import functools
import importlib
import sys
import unittest
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from smemcheck.engine.dry_tests.assertions import LenientImports
from smemcheck.engine.dry_tests.cases import Case, Driver, Skipped
from smemcheck.engine.dry_tests.naming import TestName
from smemcheck.model.source import Span
from smemcheck.support.modules import module_of

_PATTERNS = ("test*.py", "*_test.py")


def drive(paths: Sequence[str], driver: Driver) -> None:
    imports = LenientImports((AssertionError,))
    files = list(dict.fromkeys(file for path in paths for file in _files_in(Path(path))))
    for file in files:
        imports.add(file)
    with imports.installed():
        cases: list[Case] = []
        for file in files:
            driver.collecting()
            try:
                cases += _cases_in(file)
            except unittest.SkipTest as error:
                driver.cannot_collect(file, Skipped(str(error)))
            except BaseException as error:
                driver.cannot_collect(file, error)
        driver.run(cases)


def _files_in(path: Path) -> list[str]:
    if path.is_file():
        return [str(path)]
    return sorted(str(file) for pattern in _PATTERNS for file in path.rglob(pattern))


def _cases_in(file: str) -> Iterator[Case]:
    root, module = module_of(file)
    if root not in sys.path:
        sys.path.insert(0, root)
    for test in _flattened(unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(module))):
        name = TestName(file, f"{type(test).__name__}::{test._testMethodName}")
        yield Case(name, Span(file, 0), functools.partial(_run, test))


def _flattened(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for each in suite:
        if isinstance(each, unittest.TestSuite):
            yield from _flattened(each)
        else:
            yield each


def _run(test: unittest.TestCase, following: Case | None) -> BaseException | None:
    result = _Result()
    unittest.TestSuite([test]).run(result)  # a suite sets up the class and the module too
    return result.ending


class _Result(unittest.TestResult):
    ending: BaseException | None = None

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        self.ending = self.ending or err[1]

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        self.ending = Skipped(reason)
