"""This module finds the largest size at which a factory's kernel fits."""

import bisect
import json
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from smemcheck.config.project import Project
from smemcheck.engine.fix import TOO_LARGE
from smemcheck.engine.policy import policy_of
from smemcheck.engine.run import Run
from smemcheck.model.kernel import Kernel
from smemcheck.workers.pool import Pool

_MOST_ARGUMENTS = 6
_USUAL_MULTIPLE = 16


class _SizeRefused(Exception):
    """The factory, or Warp, does not take this size."""


class SizeSearch:
    """It bisects one whole-number argument at a time, so it takes a larger value to need no less memory."""

    def __init__(self, project: Project, pool: Pool) -> None:
        self._project, self._pool = project, pool
        self._policy = policy_of(project, with_baseline=False)
        self._verdicts: dict[str, bool | None] = {}

    def advice(self, kernel: Kernel, gpu: str | None) -> str:
        """Return a sentence, or nothing. Sizes that were left at their defaults come first, as tile sizes often are."""
        arguments = kernel.defaults | kernel.arguments
        names = [name for name, value in arguments.items() if type(value) is int and value > 1 and kernel.factory]
        found = {name: self._largest(kernel, gpu, name, arguments[name]) for name in names[:_MOST_ARGUMENTS]}
        choices = [_choice(name, size, arguments[name]) for name, size in found.items() if size is not None]
        where = f"on {gpu}, " if gpu else ""
        return f"{where}the largest size that fits is {' or '.join(choices)}" if choices else ""

    def _largest(self, kernel: Kernel, gpu: str | None, name: str, given: int) -> int | None:
        def fitting(sizes: Sequence[int], *, may_compile: bool) -> Sequence[int]:
            def is_over(size: int) -> bool:
                return not self._fits(kernel, gpu, kernel.arguments | {name: size}, may_compile=may_compile)

            if may_compile and sizes and not is_over(sizes[-1]):
                return sizes
            return sizes[: bisect.bisect(sizes, False, key=is_over)]

        powers = [1 << exponent for exponent in range(given.bit_length()) if 1 << exponent < given]
        for ladder in (range(1, given), range(_USUAL_MULTIPLE, given, _USUAL_MULTIPLE), powers):
            try:
                if self._fits(kernel, gpu, kernel.arguments, may_compile=True):  # it has only outgrown its baseline
                    return None
                # The lower bound of the static bytes rules out most sizes, and mostly leaves one compile to make.
                sizes = fitting(fitting(ladder, may_compile=False), may_compile=True)
            except _SizeRefused:
                continue
            return sizes[-1] if sizes else None
        return None

    def _fits(self, kernel: Kernel, gpu: str | None, arguments: dict[str, Any], *, may_compile: bool) -> bool:
        key = json.dumps([kernel.factory, kernel.qualified_name, kernel.block_dim, gpu, arguments, may_compile])
        if key not in self._verdicts:
            project = self._project.with_options(gpus=(gpu,) if gpu else (), compile=None if may_compile else "never")
            self._verdicts[key] = self._verdict(project, kernel, arguments)
        if (verdict := self._verdicts[key]) is None:
            raise _SizeRefused
        return verdict

    def _verdict(self, project: Project, kernel: Kernel, arguments: dict[str, Any]) -> bool | None:
        run = Run(project, pool=self._pool)
        run.settings = replace(run.settings, banks=False)
        run.add_factory(kernel.factory, [arguments], [kernel.block_dim] if kernel.block_dim else [])
        judged = run.finish(self._policy)
        made = [each for each in judged.measured if each.span == kernel.span and each.arguments == arguments]
        if not made or any(each.gaps for each in made):
            return None
        return not any(each.rule in TOO_LARGE and each.kernel in made for each in judged.diagnostics)


def _choice(name: str, size: int, given: int) -> str:
    """A size that was a round number is most likely meant to stay one."""
    rounded = size - size % _USUAL_MULTIPLE or 1 << size.bit_length() - 1
    return f"{name}={size}" + (f" (or a round {rounded})" if given % _USUAL_MULTIPLE == 0 and rounded != size else "")
