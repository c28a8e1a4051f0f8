"""This module plans the jobs for a run's Python files and factories, by their source alone."""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from smemcheck.backends import protocol
from smemcheck.backends.protocol import Job, Request, Survey
from smemcheck.backends.warp.adapter.inspection.idle import NOTHING_MEASURED, with_no_shared_memory
from smemcheck.backends.warp.discovery.block_dims import block_dims_of
from smemcheck.backends.warp.discovery.indexing.advice import advice_on
from smemcheck.backends.warp.discovery.indexing.calls import FactoryCalls
from smemcheck.backends.warp.discovery.indexing.census import Census, name_of
from smemcheck.backends.warp.discovery.indexing.index import Index, Name
from smemcheck.backends.warp.discovery.indexing.launches import Launches
from smemcheck.backends.warp.discovery.jobs import WarpJob
from smemcheck.backends.warp.discovery.summaries import summary
from smemcheck.backends.warp.discovery.summaries.reading import NOTEBOOK, mentions_warp
from smemcheck.backends.warp.discovery.work import FactoryWork, ImportWork, Probe, ProbeWork, Sites, Work
from smemcheck.model.kernel import Definition, Gap, Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span, line_span
from smemcheck.support.collection import paused_collection
from smemcheck.support.errors import UsageError, suggestion
from smemcheck.support.modules import location_of
from smemcheck.support.paths import shown_path

if TYPE_CHECKING:
    from smemcheck.backends.warp.discovery.backward_switches import BackwardSwitches

_PROBES_IN_A_JOB = 8  # so that a file with many factories keeps several workers busy


class WarpSurvey(Survey):
    def __init__(self, request: Request) -> None:
        self._request, self._config = request, request.project.config
        self._index = Index(request.search_path, self._config.cache)
        self._census = Census(self._index)
        self._named = {target.file for target in request.targets if target.named}
        self._wanted: dict[str, list[str | None]] = {}  # kernel names by file, with None for all of them
        self._counted = functools.cache(self._count)
        for target in request.targets:
            self._wanted.setdefault(target.file, []).append(target.kernel)

    @functools.cached_property
    def _files(self) -> list[str]:
        """Return the targets that have anything to do with kernels."""
        relevant = {*self._index.reader.read_relevant(self._wanted, self._request.width), *self._named}
        return [file for file in self._wanted if file in relevant]

    @functools.cached_property
    def _launches(self) -> Launches:
        return Launches(self._index, dict.fromkeys([*self._files, *(each.file for each in self._request.factories)]))

    @functools.cached_property
    def _calls(self) -> FactoryCalls:
        kernels = [kernel for file in self._files for kernel in self._census.kernels(file)]
        return FactoryCalls(self._index, self._files, set(filter(None, map(_factory_of, kernels))))

    def jobs(self, outcome: Outcome) -> list[Job]:
        with paused_collection():
            work = [each for file in self._files for each in self._work_on(file, outcome)]
            work += map(self._factory_calls, self._request.factories)
        work.sort(key=_weight, reverse=True)  # so that no worker is left alone with a long job at the end
        return [WarpJob(each, self._config.block_dim) for each in work]

    def definitions(self, imported: Iterable[str]) -> list[Definition]:
        found: dict[Span, Definition] = {}
        with paused_collection():
            others = [file for file in imported if file not in self._wanted]
            for file in [*self._files, *self._index.reader.read_relevant(others, self._request.width)]:
                for kernel in self._counted(file):
                    location = location_of(kernel.span.file, self._request.project.root)
                    advice = advice_on(kernel, location, probing=self._config.probe)
                    found[kernel.span] = Definition(kernel.name, kernel.binding, kernel.span, kernel.ignores, advice)
        return list(found.values())

    def backward_switch(self, kernel: Kernel) -> Span | None:
        return self._switches.off_for(kernel)

    @functools.cached_property
    def _switches(self) -> "BackwardSwitches":
        from smemcheck.backends.warp.discovery.backward_switches import BackwardSwitches

        return BackwardSwitches(self._request.project_files())

    def _count(self, file: str) -> list[summary.Definition]:
        names = set(self._wanted.get(file, [None]))
        return [each for each in self._census.kernels(file) if names & {None, each.name} and self._can_reach(each)]

    def _can_reach(self, kernel: summary.Definition) -> bool:
        """Tell whether its threads cooperate: by its launch, by its code, or by a helper that its factory is handed."""
        sites = self._launches.of_definition(kernel, self._census.kernels(kernel.span.file))
        if self._census.reaches_shared(name_of(kernel)) or any(each.tiled and each.is_certain for each in sites):
            return True
        factory = _factory_of(kernel)
        if factory is None or self._census.is_surely_plain(kernel):
            return False
        return any(map(self._census.reaches_shared, self._calls.passed_to(factory)))

    def _work_on(self, file: str, outcome: Outcome) -> Iterator[Work]:
        read = self._index.summary(file)
        if read.problem:
            if file in self._named or mentions_warp(file):
                span = line_span(file, read.problem_line) if read.problem_line else Span(file, 0)
                outcome.add(Gap(f"{shown_path(file)} was not checked: {read.problem}", span))
            return
        kernels, names = self._census.kernels(file), self._wanted[file]
        named = sorted(filter(None, names))
        _refuse_unknown(named, kernels, read, file)
        if file.endswith(NOTEBOOK) or not (kernels or named or self._wraps_on_import(file)):
            return
        if not self._needs_import(file):
            outcome.kernels += self._plain_rows(file)
            return
        module, by_line, probes = self._index.module(file), self._by_line(file), self._probes(file)
        first, *others = [probes[at : at + _PROBES_IN_A_JOB] for at in range(0, len(probes) or 1, _PROBES_IN_A_JOB)]
        if others:  # the import's job runs again after any edit to one of the file's kernels, so it is kept small
            first, others = (), [first, *others]
        yield ImportWork(
            module=module,
            by_line=by_line,
            only=() if None in names else tuple(named),
            unproven=tuple(name for name in named if all(each.name != name for each in kernels)),
            by_name=self._launches.by_global_name(file),
            in_file=tuple(value for value, _ in Counter(self._launches.in_file(file)).most_common()),
            probes=first,
            probe_generic=self._config.probe,
        )
        yield from (ProbeWork(module=module, by_line=by_line, probes=each) for each in others)

    def _wraps_on_import(self, file: str) -> bool:
        calls = self._index.summary(file).calls
        return any(each.on_import and each.function in summary.KERNEL_MAKERS for each in calls)

    def _needs_import(self, file: str) -> bool:
        """A file needs an import unless its source shows all its kernels, and that none takes shared memory."""
        read, kernels = self._index.summary(file), self._census.kernels(file)
        if file in self._named or self._request.settings.compile == "always" or read.launches_on_import:
            return True
        if any(self._index.summary(each).configures_warp for each in (file, *_packages_around(file))):
            return True
        if self._wraps_on_import(file) or self._calls.any_on_import(file) or self._counted(file):
            return True
        made_on_import = [each for each in kernels if not each.local]
        return not all(not each.nested and self._census.is_surely_plain(each) for each in made_on_import)

    def _plain_rows(self, file: str) -> Iterator[Kernel]:
        for kernel in self._census.kernels(file):
            if kernel.local or kernel.generic:
                continue
            backward = self._index.summary(file).backward if kernel.backward is None else kernel.backward
            for block_dim, origin in block_dims_of(self._launches.of(name_of(kernel)), self._config.block_dim).items():
                outline = Kernel(
                    name=kernel.name,
                    span=kernel.span,
                    backend="warp",
                    forward=NOTHING_MEASURED,
                    qualified_name=kernel.binding,
                    block_dim=block_dim,
                    block_dim_origin=origin,
                    ignores=kernel.ignores,
                )
                yield with_no_shared_memory(outline, has_backward=backward and self._request.settings.backward)

    def _probes(self, file: str) -> tuple[Probe, ...]:
        if not self._config.probe:
            return ()
        configured = {Name(each.file, each.call.rpartition(":")[2]) for each in self._request.factories}
        probes: dict[Name, Probe] = {}
        for kernel in self._counted(file):
            name = _factory_of(kernel)
            if kernel.factory and name and name.file == file and name not in configured:
                lines = (*probes[name].lines, kernel.span.line) if name in probes else (kernel.span.line,)
                probes[name] = Probe(
                    factory=name.binding,
                    lines=lines,
                    calls=self._calls.of(name),
                    length=kernel.factory.length,
                    callers=self._calls.files_calling(name),
                )
        return tuple(probes.values())

    def _factory_calls(self, calls: protocol.FactoryCalls) -> FactoryWork:
        return FactoryWork(
            module=self._index.module(calls.file),
            by_line=self._by_line(calls.file),
            call=calls.call,
            points=calls.points,
            block_dims=calls.block_dims,
        )

    def _by_line(self, file: str) -> dict[int, Sites]:
        kernels = [each for each in self._census.kernels(file) if each.span.file == file]
        return {each.span.line: sites for each in kernels if (sites := self._launches.of_definition(each, kernels))}


def _weight(work: Work) -> int:
    return sum(each.length for each in work.probes) if isinstance(work, ProbeWork) else 0


def _factory_of(kernel: summary.Definition) -> Name | None:
    factory = kernel.factory
    return Name(kernel.span.file, factory.binding) if factory and factory.returns_kernel else None


def _packages_around(file: str) -> Iterator[str]:
    folder = os.path.dirname(file)
    while os.path.isfile(package := os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        yield package
        folder = os.path.dirname(folder)


def _refuse_unknown(names: list[str], kernels: list[summary.Definition], read: summary.Summary, file: str) -> None:
    known = [*(each.name for each in kernels), *(each for each in read.bindings if "." not in each)]
    for name in names:
        if name not in known:
            raise UsageError(f"{shown_path(file)} has no kernel `{name}`.{suggestion(name, known)}")
