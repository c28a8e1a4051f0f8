"""This module finds the kernels that `explain` is asked about."""

import linecache
import os
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from smemcheck.config.project import Project
from smemcheck.engine import targets
from smemcheck.engine.judge import Judged, judge
from smemcheck.engine.policy import policy_of
from smemcheck.engine.run import Run, Status
from smemcheck.model.kernel import Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span
from smemcheck.support.errors import UsageError
from smemcheck.workers.pool import Pool


class Explainer:
    def __init__(self, project: Project, status: Status, pool: Pool) -> None:
        self._project, self._status, self._pool = project, status, pool
        self._policy = policy_of(project, with_baseline=False)

    def of_factory(self, call: str, points: Sequence[dict[str, Any]], block_dim: int | None) -> Judged:
        run = self._exact_run()
        run.add_factory(call, points, [block_dim] if block_dim else [])
        return run.finish(self._policy)

    def of_target(self, target: str, block_dim: int | None) -> Judged:
        """A kernel that importing does not make gets the largest sizes that the configuration gives it."""
        target, line = _by_name(target, self._project)
        run = self._exact_run()
        run.add_targets([target], os.getcwd())
        judged = run.finish(self._policy)
        defined = [each for each in run.defined() if line in (None, each.span.line)]
        if ":" in os.path.basename(target) and not (defined or run.outcome.kernels):
            return self.of_factory(target, [{}], block_dim)
        kernels = [each for each in run.outcome.kernels if line in (None, each.span.line)]
        unknown = {_place(each.span) for each in defined} - {_place(each.span) for each in kernels if not each.probed}
        configured = self._configured(unknown)
        if line is None and not configured:
            return judged
        outcome = Outcome()
        outcome.kernels = [*configured.values(), *(each for each in kernels if _place(each.span) not in configured)]
        outcome.gaps = [] if configured and not run.outcome.kernels else run.outcome.gaps
        return judge(outcome, run.settings, self._policy, defined)

    def _exact_run(self) -> Run:
        run = Run(self._project, status=self._status, pool=self._pool)
        run.settings = replace(run.settings, exact_occupancy=True)
        return run

    def _configured(self, places: set[tuple[str, int]]) -> dict[tuple[str, int], Kernel]:
        config = self._project.config
        if not places or not (config.tests or config.scripts or config.factories):
            return {}
        project = self._project.with_options(targets=tuple(sorted({file for file, _ in places})))
        run = Run(project, status=self._status, pool=self._pool)
        run.add_configured()
        run.gather()
        by_size = sorted(run.outcome.kernels, key=lambda kernel: max(usage.dynamic for _, usage in kernel.passes()))
        return {_place(each.span): each for each in by_size if not each.probed and _place(each.span) in places}


def _by_name(target: str, project: Project) -> tuple[str, int | None]:
    """Reports name a kernel as `file.py:line`."""
    location, _, line = target.rpartition(":")
    if not location or not line.isdecimal():
        return target, None
    file = targets.module_file(location, os.getcwd(), project)
    if not (function := re.match(r"\s*def\s+(\w+)", linecache.getline(file, int(line)))):
        raise UsageError(f"no kernel is defined at {target}; give the line of its `def`")
    return f"{location}:{function[1]}", int(line)


def _place(span: Span) -> tuple[str, int]:
    return os.path.realpath(span.file), span.line
