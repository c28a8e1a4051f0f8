"""This module makes a kernel from a guess, inside a worker."""

import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from smemcheck.backends.warp.adapter.inspection import guessed_types, kernels
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.discovery.importing.factories import call_by_position, kernels_in
from smemcheck.backends.warp.discovery.importing.loading import same_file
from smemcheck.backends.warp.discovery.probes.guessing import Guess
from smemcheck.backends.warp.discovery.probes.probing import Subject
from smemcheck.backends.warp.discovery.work import Probe, ProbeWork, Sites
from smemcheck.model.source import Span


def generic_subject(kernel: WarpKernel, sites: Sites) -> Subject:
    def prepare(guess: Guess) -> Callable[[], WarpKernel]:
        dtype = guess.scalar("dtype")
        return lambda: guessed_types.guessed_overload(kernel, dtype)

    return Subject(prepare, kernels.definition_of(kernel), sites)


class FactorySubjects:
    """These are the kernels of one factory. They share its calls."""

    def __init__(self, probe: Probe, work: ProbeWork, module: ModuleType, made: list[WarpKernel]) -> None:
        self._probe, self._work, self._module, self._made = probe, work, module, made
        self._results: dict[str, dict[int, WarpKernel]] = {}

    def without(self, lines: set[int]) -> Iterator[Subject]:
        for line in self._probe.lines:
            if line not in lines:
                yield Subject(
                    prepare=functools.partial(self._prepare, line),
                    span=Span(self._work.module.file, line),
                    sites=self._work.by_line.get(line, ()),
                    calls=self._probe.calls,
                    length=self._probe.length,
                    factory=self._probe.factory.rpartition(".")[2],
                    callers=self._probe.callers,
                )

    def _prepare(self, line: int, guess: Guess) -> Callable[[], WarpKernel | None]:
        function: Any = functools.reduce(getattr, self._probe.factory.split("."), self._module)
        arguments = guess.arguments_for(function)

        def make() -> WarpKernel | None:
            key = guess.identity
            if key not in self._results:
                self._results[key] = self._call(function, arguments)
            kernel = self._results[key].get(line)
            if kernel is None:
                return None
            overloads = kernels.overloads_of(kernel)
            return overloads[0] if overloads else guessed_types.guessed_overload(kernel, guess.dtype)

        return make

    def _call(self, function: Any, arguments: dict[str, Any]) -> dict[int, WarpKernel]:
        """Return the kernels by the line of their `def`.

        Those returned go first: Warp may have dropped a new twin for an old one.
        """
        start = len(self._made)
        returned = [kernel for kernel, _ in kernels_in(call_by_position(function, arguments))]
        found = {}
        for kernel in [*self._made[start:], *reversed(returned)]:
            if same_file(kernels.file_of(kernel), self._work.module.file):
                found[kernels.definition_of(kernel).line] = kernel
        return found
