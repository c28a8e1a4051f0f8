"""This module holds the `smemcheck` fixture."""

from collections.abc import Sequence
from typing import Any

import pytest

from smemcheck.backends.protocol import LiveKernel
from smemcheck.engine.guard import analyze_live, valid_dim
from smemcheck.engine.policy import policy_of
from smemcheck.model.report import Report
from smemcheck.pytest_plugin.options import project_for
from smemcheck.report.findings_text import findings_text


class Fixture:
    """It offers `smemcheck.analyze` and `smemcheck.check`, with the run's targets and the project's budgets."""

    def __init__(self, item: pytest.Item) -> None:
        self._project = project_for(item)[1]

    def analyze(
        self,
        kernel: Any,
        block_dim: int | None = None,
        gpus: Sequence[str] = (),
        inputs: Sequence[Any] | None = None,
        *,
        dim: int | Sequence[int] | None = None,
        tiled: bool = True,
        backward: bool | None = None,
        budget: int | None = None,
    ) -> Report:
        named = (gpus,) if isinstance(gpus, str) else tuple(gpus)
        project = self._project.with_options(gpus=named, backward=backward, block_dim=block_dim)
        policy = policy_of(project)
        if budget is not None:
            policy.budget, policy.budgets = budget, {}
        live = LiveKernel(kernel, project.config.block_dim, inputs, valid_dim(dim, tiled=tiled), tiled)
        return analyze_live(live, project.settings(), policy).report

    def check(self, kernel: Any, *arguments: Any, **keywords: Any) -> Report:
        """Fail the test unless the report is ok. Takes the arguments of `analyze`."""
        report = self.analyze(kernel, *arguments, **keywords)
        if not report.ok:
            pytest.fail(findings_text(report.findings).rstrip(), pytrace=False)
        return report
