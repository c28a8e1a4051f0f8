"""Planning the jobs for a project's targets, factories and scripts, and gathering their results."""

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from smemcheck.core.errors import UsageError, suggestion
from smemcheck.core.gpus import DEFAULT
from smemcheck.core.model import Gap
from smemcheck.core.outcome import Item, Outcome
from smemcheck.core.source import Span, line_span, shown_path
from smemcheck.project import baseline, coverage, grid, targets
from smemcheck.project.cache import ResultCache
from smemcheck.project.config import Project
from smemcheck.project.index import Index, Name
from smemcheck.project.jobs import FactoryJob, ImportJob, Job, RunJob, Setup
from smemcheck.project.judge import Judged, Policy, judge
from smemcheck.project.targets import Target

DEFAULT_TIMEOUT = 120.0


def policy_of(project: Project, with_baseline: bool = True) -> Policy:
    config = project.config
    recorded = baseline.read(project.path(config.baseline)) if config.baseline and with_baseline else {}
    return Policy(project.root, config.budget, config.budgets, recorded)


class Run:
    """Add what is to be checked, then `finish`."""

    def __init__(self, project: Project, reuse_results: bool = True) -> None:
        self._reuse_results = reuse_results and project.config.cache
        self.project, self.settings = project, project.settings()
        self.outcome = Outcome()
        search_path = targets.search_path(project)
        self._index = Index(search_path, project.config.cache)
        path = tuple(dict.fromkeys([*targets.environment_path(), *search_path]))
        self._setup = Setup(self.settings, path, project.config.timeout or DEFAULT_TIMEOUT, project.config.block_dim)
        self._targets: list[Target] = []
        self._jobs: list[Job] = []
        self._covered: dict[str, None] = {}

    @property
    def width(self) -> int:
        from smemcheck.project.pool import default_jobs

        return self.project.config.jobs or default_jobs()

    def add_targets(self, names: Sequence[str], base: str) -> None:
        self._targets += targets.resolve(names, base, self.project)

    def add_configured(self) -> None:
        """Everything in [tool.smemcheck], or the current folder if that names nothing."""
        config = self.project.config
        self.settings = replace(self.settings, cuda=replace(self.settings.cuda, optional_names=()))
        self.add_targets(config.targets, self.project.root)
        for factory in config.factories:
            self.add_factory(factory.call, grid.points_of(factory.arguments), factory.block_dims)
        for script in config.scripts:
            self.add_program(shlex.split(script), self.project.root)
        if not (config.targets or config.factories or config.scripts):
            self.add_targets(["."], os.getcwd())

    def add_factory(
        self, call: str, points: Sequence[dict[str, Any]], block_dims: Sequence[int], parts: int = 1
    ) -> None:
        location, _, function = call.rpartition(":")
        if not location or not function:
            raise UsageError(f"`{call}` does not name a factory; write `module:function` or `file.py:function`")
        base = os.getcwd() if os.path.exists(location) else self.project.root
        file = targets.module_file(location, base, self.project)
        for part in range(min(parts, len(points))):
            self._jobs.append(
                FactoryJob(call, file, *self._index.module(file), tuple(points[part::parts]), tuple(block_dims))
            )

    def add_program(self, command: Sequence[str], folder: str) -> None:
        if not command or list(command) == ["-m"]:
            raise UsageError("name a script, or a module with -m")
        if command[0] != "-m" and not os.path.exists(os.path.join(folder, command[0])):
            raise UsageError(f"there is no script `{command[0]}`")
        if command[0] == "-m" and not targets.find_module(command[1], [folder, *targets.search_path(self.project)]):
            raise UsageError(f"there is no module `{command[1]}`")
        self._jobs += [RunJob(tuple(command), folder, gpu.name) for gpu in self.settings.gpus or [DEFAULT]]

    def gather(self, progress: Callable[[Item], None] | None = None) -> None:
        python = [target for target in self._targets if not targets.is_cuda(target.file)]
        factory_files = [job.file for job in self._jobs if isinstance(job, FactoryJob)]
        sites = self._index.launch_block_dims(dict.fromkeys([*(each.file for each in python), *factory_files]))
        jobs = [
            replace(job, by_line=self._by_line(job.file, sites)) if isinstance(job, FactoryJob) else job
            for job in self._jobs
        ]
        self._run([*self._import_jobs(python, sites), *jobs], progress)
        self._check_cuda([target for target in self._targets if targets.is_cuda(target.file)])

    def finish(self, policy: Policy, factories_suffice: bool = False) -> Judged:
        """`factories_suffice` is for part of a project, where another part may instantiate the kernels."""
        self.gather()
        only: dict[str, set[str | None]] = {}
        for target in self._targets:
            only.setdefault(target.file, set()).add(target.kernel)
        defined = [
            each
            for each in coverage.definitions_in(self._covered, self._index)
            if only.get(each.definition.span.file, {None}) & {None, each.definition.name}
        ]
        if not (self.outcome.kernels or self.outcome.gaps or (factories_suffice and defined)):
            advice = "kernels made by factories need configuration; for a Triton program, use `smemcheck run`"
            self.outcome.add(Gap("no kernel was found", help=advice))
        return judge(self.outcome, self.settings, policy, defined)

    def _import_jobs(self, python: list[Target], sites: dict[Name, set[int | None]]) -> Iterable[ImportJob]:
        wanted: dict[str, list[str | None]] = {}
        for target in python:
            wanted.setdefault(target.file, []).append(target.kernel)
        by_file: dict[str, dict[str, tuple[int, ...]]] = {}
        for name, block_dims in sites.items():
            by_file.setdefault(name.file, {})[name.binding] = _sendable(block_dims)
        for file, names in wanted.items():
            summary = self._index.summary(file)
            self._covered[file] = None
            if summary.problem:
                span = line_span(file, summary.problem_line) if summary.problem_line else Span(file, 0)
                self.outcome.add(Gap(f"{shown_path(file)} was not checked: {summary.problem}", span))
                continue
            known = [*(each.name for each in summary.kernels), *(each for each in summary.bindings if "." not in each)]
            for unknown in set(filter(None, names)).difference(known):
                raise UsageError(f"{shown_path(file)} has no kernel `{unknown}`.{suggestion(unknown, known)}")
            if summary.kernels or any(names):
                only = () if None in names else tuple(sorted(filter(None, names)))
                by_name = {name: dims for name, dims in sorted(by_file.get(file, {}).items()) if "." not in name}
                by_line, in_file = self._by_line(file, sites), self._index.block_dims_in(file)
                yield ImportJob(file, *self._index.module(file), only, by_line, by_name, in_file)

    def _by_line(self, file: str, sites: dict[Name, set[int | None]]) -> dict[int, tuple[int, ...]]:
        """A launch of a factory's result counts for the factory's kernel, if it has just one."""
        kernels = self._index.summary(file).kernels
        factories = [each.factory for each in kernels if each.factory]
        found = {}
        for each in kernels:
            names = [each.binding, *([each.factory] if factories.count(each.factory) == 1 else [])]
            if block_dims := {dim for name in names for dim in sites.get(Name(file, name), ())}:
                found[each.span.line] = _sendable(block_dims)
        return found

    def _run(self, jobs: list[Job], progress: Callable[[Item], None] | None) -> None:
        cache = ResultCache() if self._reuse_results else None
        outcomes = [Outcome() for _ in jobs]
        keys = [cache.key(self._setup, job) if cache else "" for job in jobs]
        sources: list[Sequence[str]] = [() for _ in jobs]
        missing = []
        for at, key in enumerate(keys):
            if cache and (entry := cache.load(key)):
                outcomes[at].kernels, outcomes[at].notes, sources[at] = entry.kernels, entry.notes, entry.sources
            else:
                missing.append(at)
        if missing:
            from smemcheck.project.pool import run_jobs

            tasks = self._with_setups([jobs[at] for at in missing])
            for at, (outcome, done) in zip(missing, run_jobs(tasks, self.width, progress), strict=True):
                if done.refusal:
                    raise UsageError(done.refusal)
                outcomes[at], sources[at] = outcome, done.sources
                if cache:
                    cache.store(keys[at], done, outcome)
        for job, outcome, imported in zip(jobs, outcomes, sources, strict=True):
            self.outcome.extend(outcome)
            if isinstance(job, RunJob):
                self._covered |= {file: None for file in imported if not targets.is_excluded(file, self.project)}

    def _with_setups(self, jobs: list[Job]) -> list[tuple[Setup, Job]]:
        def package(job: Job) -> tuple[str, str] | None:
            return (
                None if isinstance(job, RunJob) or "." not in job.module else (job.root, job.module.partition(".")[0])
            )

        packages = [package(job) for job in jobs]
        shared = {each for each in set(packages) if packages.count(each) > 2}
        return [
            (
                replace(
                    self._setup,
                    imports_warp=not isinstance(job, RunJob),
                    many_jobs=len(jobs) > 2,
                    package=own if own in shared else None,
                ),
                job,
            )
            for job, own in zip(jobs, packages, strict=True)
        ]

    def _check_cuda(self, wanted: list[Target]) -> None:
        if not wanted:
            return
        from smemcheck.backends import cuda

        found = Outcome()
        files = list(dict.fromkeys(target.file for target in wanted))
        cuda.check(files, self.settings, found, self.width, self.project.config.timeout)
        names = {target.kernel for target in wanted}
        known = [name for each in found.kernels for name in (each.name, each.qualified_name)]
        for unknown in set(filter(None, names)).difference(known) if not found.gaps else ():
            raise UsageError(f"there is no CUDA kernel `{unknown}`.{suggestion(unknown, known)}")
        found.kernels = [each for each in found.kernels if names & {None, each.name, each.qualified_name}]
        self.outcome.extend(found)


def _sendable(block_dims: set[int | None]) -> tuple[int, ...]:
    return tuple(sorted(each or 0 for each in block_dims))
