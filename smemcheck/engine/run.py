"""This module holds one run over a project's targets, factories, scripts and tests."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from smemcheck.backends import registry
from smemcheck.backends.protocol import Backend, FactoryCalls, Job, Request, Survey, Target
from smemcheck.config import grid
from smemcheck.config.project import DEFAULT_TIMEOUT, PROJECT_FILE, Project, repository_root
from smemcheck.engine import merging, probes, targets, unused_settings
from smemcheck.engine.judge import Judged, judge
from smemcheck.engine.policy import Policy
from smemcheck.engine.programs import DryRunJob, ProgramJob
from smemcheck.model.gpus import DEFAULT, Gpu
from smemcheck.model.kernel import Definition, Gap, Kernel
from smemcheck.model.outcome import Item, Outcome
from smemcheck.model.refusals import is_refusal
from smemcheck.model.source import Label, Span
from smemcheck.rule_support.rule import UnusedSetting
from smemcheck.support.commands import split_command
from smemcheck.support.errors import UsageError, is_debugging
from smemcheck.support.modules import find_module
from smemcheck.support.paths import shown_path
from smemcheck.support.processes import core_count
from smemcheck.workers.dispatch import Activity, Result, results_of
from smemcheck.workers.messages import Setup

if TYPE_CHECKING:
    from smemcheck.workers.pool import Pool

NO_KERNEL = "no kernel was found"
_MOST_WORKERS = 8
_EXECUTING_TIMEOUT = 3600.0  # a program whose kernels run takes as long as it takes
Status = Callable[[str], None]  # is told what the run is doing


class Run:
    """Add what is to be checked, then `finish`."""

    def __init__(
        self, project: Project, reuse_results: bool = True, *, status: Status | None = None, pool: "Pool | None" = None
    ) -> None:
        self.project, self.settings = project, project.settings()
        self._status, self._pool = status or (lambda text: None), pool
        self.outcome = _Announcing(self._status)
        self._is_whole = False
        # A stored result has no output and no traceback to show.
        self._reuse_results = reuse_results and project.config.cache and not is_debugging()
        self._search_path = targets.search_path(project)
        self._targets: list[Target] = []
        self._factories: list[FactoryCalls] = []
        self._dry_runs: list[DryRunJob] = []
        self._refusals: list[Kernel] = []
        self._imported: dict[str, None] = {}
        self._scanned = targets.ScanLog()
        self._telling: set[tuple[str, ...]] = set()  # the programs that launched a kernel, or failed

    @property
    def width(self) -> int:
        return self.project.config.jobs or min(core_count(), _MOST_WORKERS)

    @property
    def dry_run_gpus(self) -> Sequence[Gpu]:
        return self.settings.gpus or [DEFAULT]

    def add_targets(self, names: Sequence[str], base: str) -> None:
        self._targets += targets.resolve(names, base, self.project, self._scanned)

    def add_configured(self) -> None:
        """Add everything in [tool.smemcheck]. Only `targets` takes the place of the folder scan."""
        config, root = self.project.config, self.project.root
        self.settings = self.project.settings(whole=True)
        self._is_whole = True
        names_anything = config.targets or config.factories or config.scripts or config.tests
        self.add_targets(config.targets or ["."], root if names_anything else os.getcwd())
        for factory in config.factories:
            self.add_factory(factory.call, grid.points_of(factory.arguments), factory.block_dims)
        for script in config.scripts:
            self.add_program(split_command(script), root)
        if config.tests:
            self.add_tests(config.tests)

    def add_factory(
        self, call: str, points: Sequence[dict[str, Any]], block_dims: Sequence[int], parts: int = 1
    ) -> None:
        location, _, function = call.rpartition(":")
        if not location or not function:
            raise UsageError(f"`{call}` does not name a factory; write `module:function` or `file.py:function`")
        base = os.getcwd() if os.path.exists(location) else self.project.root
        file = targets.module_file(location, base, self.project)
        for part in range(min(parts, len(points))):
            self._factories.append(FactoryCalls(call, file, tuple(points[part::parts]), tuple(block_dims)))

    def execute_kernels(self) -> None:
        """Have the programs' kernels executed and watched, and not only checked."""
        if any(gpu.is_cpu for gpu in self.settings.gpus):
            raise UsageError("`sanitize` executes a GPU's code, so `cpu` cannot be among its targets")
        self.settings = replace(self.settings, executes=True)

    def add_program(self, command: Sequence[str], folder: str) -> None:
        if not command or list(command) == ["-m"]:
            raise UsageError("name a script, or a module with -m")
        if command[0] != "-m" and not os.path.exists(os.path.join(folder, command[0])):
            raise UsageError(f"there is no script `{command[0]}`")
        if command[0] == "-m" and not find_module(command[1], [folder, *self._search_path]):
            raise UsageError(f"there is no module `{command[1]}`")
        self._dry_runs += [ProgramJob(folder, gpu.name, tuple(command)) for gpu in self.dry_run_gpus]

    def add_tests(self, entries: Sequence[str]) -> None:
        from smemcheck.engine.dry_tests.job import TestsJob
        from smemcheck.engine.dry_tests.naming import name_from

        names = tuple(name_from(entry, self.project.root, self._search_path) for entry in entries)
        self._dry_runs += [TestsJob(self.project.root, gpu.name, names) for gpu in self.dry_run_gpus]

    def gather(self, progress: Callable[[Item], None] | None = None) -> None:
        self._status("reading the source")
        # Dry runs take longest, so they start first.
        jobs = [*self._dry_runs, *(job for survey in self._surveys for job in survey.jobs(self.outcome))]
        for job, (outcome, sources) in zip(jobs, self.results_of(jobs, progress), strict=True):
            if isinstance(job, ProgramJob) and (outcome.kernels or outcome.gaps):
                self._telling.add(job.command)
            if isinstance(job, DryRunJob):
                self._imported |= {file: None for file in sources if not targets.is_excluded(file, self.project)}
            else:
                outcome.gaps = [gap for gap in outcome.gaps if not self._is_in_script_with_arguments(gap)]
            self._refusals += filter(is_refusal, outcome.kernels)
            outcome.kernels = [kernel for kernel in outcome.kernels if not is_refusal(kernel)]
            self.outcome.extend(outcome)
        for survey in self._surveys:
            survey.check(self.outcome)

    def results_of(self, jobs: Sequence[Job], progress: Callable[[Item], None] | None = None) -> list[Result]:
        path = dict.fromkeys([*map(os.path.abspath, sys.path), *self._search_path])
        setup = Setup(
            self.settings,
            tuple(path),
            self.project.config.timeout or (_EXECUTING_TIMEOUT if self.settings.executes else DEFAULT_TIMEOUT),
            self.project.root,
        )
        return results_of(
            jobs,
            setup,
            width=self.width,
            reuse=self._reuse_results,
            progress=progress,
            watch=lambda activity: self._status(_described(activity)),
            pool=self._pool,
        )

    def defined(self) -> list[Definition]:
        """Return the kernels that cooperate, in the targets and in what the dry runs have imported."""
        found = [each for survey in self._surveys for each in survey.definitions(self._imported)]
        return probes.explained(found, self._refusals)

    def finish(self, policy: Policy, factories_suffice: bool = False) -> Judged:
        """`factories_suffice` is for part of a project, where another part may instantiate the kernels."""
        self.gather()
        defined = self.defined()
        if not (self.outcome.kernels or self.outcome.gaps or (factories_suffice and defined)):
            self.outcome.add(Gap(NO_KERNEL, help=self._how_to_find_kernels()))
        if policy.baseline:
            policy = policy.matched(merging.merge(self.outcome.kernels), self.outcome, whole=self._is_whole)
        files = [target.file for target in self._targets]
        covers_project = self._covers_project()
        unused = list(self._unused_settings(policy, defined, covers_project=covers_project))
        seen_in_full = files if covers_project and not self.outcome.gaps else []
        return judge(
            self.outcome,
            self.settings,
            policy,
            defined,
            unused_settings=unused,
            project_files=seen_in_full,
            backward_switch=self._backward_switch,
        )

    def _backward_switch(self, kernel: Kernel) -> Span | None:
        return next(filter(None, (survey.backward_switch(kernel) for survey in self._surveys)), None)

    def _project_files(self) -> list[str]:
        """A folder that is neither configured nor a repository may be any folder, so only the targets count there."""
        root, found = self.project.root, self._targets
        if os.path.isfile(self.project.path(PROJECT_FILE)) or (root := repository_root(root) or ""):
            with contextlib.suppress(UsageError):  # a folder that cannot be listed is no target of this run
                found = [*found, *targets.resolve(["."], root, self.project)]
        return list(dict.fromkeys(each.file for each in found))

    def _covers_project(self) -> bool:
        """Tell whether the run takes in all that the configuration names, as `check .` often does too."""
        config, root = self.project.config, self.project.root
        if config.factories or config.scripts or config.tests or (self._is_whole and config.targets):
            return self._is_whole
        scanned = set(map(os.path.realpath, self._scanned.folders))
        wanted = (Path(os.path.realpath(each)) for each in map(self.project.path, config.targets or [root]))
        return all(each.exists() and any(map(each.is_relative_to, scanned)) for each in wanted)

    def _unused_settings(
        self, policy: Policy, defined: Sequence[Definition], *, covers_project: bool
    ) -> Iterator[UnusedSetting]:
        """What is only worth a note goes to the outcome."""
        project, kernels = self.project, self.outcome.kernels
        files = {target.file for target in self._targets}
        with_kernels = {each.span.file for each in kernels} | {each.span.file for each in defined}
        yield from unused_settings.of_other_projects(files & with_kernels, project)
        if not kernels:  # the run fails for that
            return
        if self._is_whole:
            idle = [each for each in project.config.scripts if tuple(split_command(each)) not in self._telling]
            yield from unused_settings.of_entries("scripts", idle, "launched no kernel", project)
            empty = [each for each in project.config.targets if each in self._scanned.empty]
            yield from unused_settings.of_entries("targets", empty, "holds no file to check", project)
        else:
            for name in self._scanned.empty:
                self.outcome.add(Label(Span(os.path.abspath(name), 0), "this target holds no file to check"))
        yield from unused_settings.of_launch_values(project, files, whole=covers_project)
        if covers_project:
            self.outcome.notes += unused_settings.harmless(project, self._scanned.excluding)
            if not self.outcome.gaps:  # else the kernel may be in a file that failed
                yield from unused_settings.of_budgets(policy, kernels, defined)

    @functools.cached_property
    def _surveys(self) -> list[Survey]:
        return [backend.survey(self._request(backend)) for backend in registry.BACKENDS]

    def _how_to_find_kernels(self) -> str:
        if self._dry_runs and not (self._targets or self._factories):
            return "the program launched none; give it arguments that make it launch one, or use `smemcheck check`"
        return "; ".join(backend.hint for backend in registry.BACKENDS if backend.hint)

    def _is_in_script_with_arguments(self, gap: Gap) -> bool:
        """The scan imports it without them, which it need not survive."""
        spans = [job.span for job in self._dry_runs if isinstance(job, ProgramJob) and len(job.command) > 1]
        return gap.arguments is None and any(span and gap.span and span.file == gap.span.file for span in spans)

    def _request(self, backend: Backend) -> Request:
        return Request(
            project=self.project,
            settings=self.settings,
            search_path=self._search_path,
            targets=[target for target in self._targets if backend.owns(target.file)],
            factories=[calls for calls in self._factories if backend.owns(calls.file)],
            width=self.width,
            project_files=self._project_files,
        )


class _Announcing(Outcome):
    """This outcome shows the status for the back ends that compile in this process."""

    def __init__(self, status: Status) -> None:
        super().__init__()
        self._status = status

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        self._status("compiling")
        yield
        self._status("analysing")


def _described(activity: Activity) -> str:
    names = (shown_path(job.span.file) if job.span else job.subject for job in activity.running)
    verb = "compiling" if activity.compiling else "checking"
    return f"{activity.done} of {activity.total} done; {verb} {', '.join(dict.fromkeys(names))}"
