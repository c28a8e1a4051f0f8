"""This module finds the largest size at which a factory's kernel fits."""

import bisect
import json
from collections.abc import Sequence
from typing import Any

from smemcheck.config.project import Project
from smemcheck.engine.fix import TOO_LARGE
from smemcheck.engine.policy import policy_of
from smemcheck.engine.run import Run
from smemcheck.model.kernel import Kernel
from smemcheck.workers.pool import Pool

_MOST_ARGUMENTS = 3
_USUAL_MULTIPLE = 16


class _SizeRefused(Exception):
    """The factory, or Warp, does not take this size."""


class SizeSearch:
    """It bisects one whole-number argument at a time, so it takes a larger value to need no less memory."""

    def __init__(self, project: Project, pool: Pool) -> None:
        self._project, self._pool = project, pool
        self._policy = policy_of(project, with_baseline=False)
        self._largest: dict[str, int | None] = {}

    def advice(self, kernel: Kernel) -> str:
        """Return a sentence, or nothing."""
        sizes = [name for name, value in kernel.arguments.items() if type(value) is int and value > 1]
        found = {name: self._largest_for(kernel, name) for name in sizes[:_MOST_ARGUMENTS] if kernel.factory}
        choices = [f"{name}={size}" for name, size in found.items() if size is not None]
        return f"the largest size that fits is {' or '.join(choices)}" if choices else ""

    def _largest_for(self, kernel: Kernel, name: str) -> int | None:
        others = {**kernel.arguments, name: None}
        key = json.dumps([kernel.factory, kernel.qualified_name, kernel.block_dim, others])
        if key not in self._largest:
            self._largest[key] = self._search(kernel, name)
        return self._largest[key]

    def _search(self, kernel: Kernel, name: str) -> int | None:
        given = kernel.arguments[name]
        powers = [1 << exponent for exponent in range(given.bit_length()) if 1 << exponent < given]
        ladders: list[Sequence[int]] = [range(1, given), range(_USUAL_MULTIPLE, given, _USUAL_MULTIPLE), powers]
        for sizes in ladders:
            try:
                if self._fits(kernel, kernel.arguments):  # it has only outgrown its baseline
                    return None
                over = bisect.bisect(sizes, False, key=lambda n: not self._fits(kernel, {**kernel.arguments, name: n}))
            except _SizeRefused:
                continue
            return sizes[over - 1] if over else None
        return None

    def _fits(self, kernel: Kernel, arguments: dict[str, Any]) -> bool:
        run = Run(self._project, pool=self._pool)
        run.add_factory(kernel.factory, [arguments], [kernel.block_dim] if kernel.block_dim else [])
        judged = run.finish(self._policy)
        made = [each for each in judged.measured if each.span == kernel.span and each.arguments == arguments]
        if not made or any(each.gaps for each in made):
            raise _SizeRefused
        return not any(each.rule in TOO_LARGE and each.kernel in made for each in judged.diagnostics)
