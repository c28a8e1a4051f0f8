"""This module makes a test item for each configured target, factory and script, and one for the `tests` entries."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from smemcheck.config import grid
from smemcheck.engine.judge import Judged
from smemcheck.engine.policy import policy_of
from smemcheck.engine.run import Run
from smemcheck.pytest_plugin.options import project_of
from smemcheck.report.findings_text import findings_text
from smemcheck.support.commands import split_command
from smemcheck.support.errors import UsageError

_COVERAGE = "coverage"
# Only a run of the whole project can tell these.
_WHOLE_PROJECT_RULES = ("unreached-kernel", "unused-ignore", "unused-setting")


class ConfiguredChecks(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        project = project_of(self.config)
        config = project.config

        def item(name: str, add: Callable[..., None], *arguments: Any) -> pytest.Item:
            return ConfiguredCheck.from_parent(self, name=name, add=lambda run: add(run, *arguments))

        for target in config.targets:
            yield item(f"target[{target}]", Run.add_targets, [target], project.root)
        for number, factory in enumerate(config.factories, 1):
            yield item(f"factory[{number}-{factory.call}]", _add_factory, factory)
        for script in config.scripts:
            yield item(f"script[{script}]", Run.add_program, split_command(script), project.root)
        if config.tests:
            # This run launches on the devices that there are. A dry run also takes those tests' paths for each GPU.
            yield item("tests", Run.add_tests, config.tests)
        if config.strict and (config.targets or config.factories or config.scripts or config.tests):
            yield item(_COVERAGE, Run.add_configured)


def _add_factory(run: Run, factory: Any) -> None:
    run.add_factory(factory.call, grid.points_of(factory.arguments), factory.block_dims)


class ConfiguredCheck(pytest.Item):
    def __init__(self, *, add: Callable[[Run], None], **keywords: Any) -> None:
        super().__init__(**keywords)
        self._add = add
        self.judged: Judged | None = None

    def runtest(self) -> None:
        project = project_of(self.config)
        try:
            run = Run(project)
            self._add(run)
            self.judged = run.finish(policy_of(project), factories_suffice=True)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        failing = [
            finding
            for finding in self.judged.report.findings
            if (finding.rule in _WHOLE_PROJECT_RULES) == (self.name == _COVERAGE)
            and (finding.severity != "warning" or project.config.strict)
        ]
        if failing:
            pytest.fail(findings_text(failing).rstrip(), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"smemcheck {self.name}"
