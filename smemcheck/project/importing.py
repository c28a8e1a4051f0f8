"""Inside a worker: which kernels come of a file or a factory, and at which block_dims they are examined."""

import importlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from smemcheck.backends.warp import internals, origins
from smemcheck.backends.warp.examine import Examiner
from smemcheck.backends.warp.launches import Launch, Listener
from smemcheck.backends.warp.spans import definition_span
from smemcheck.backends.warp.stand_in import stand_in
from smemcheck.core.errors import CannotCheck
from smemcheck.core.gpus import DEFAULT
from smemcheck.core.model import WARPS_DEFAULT, Gap
from smemcheck.core.outcome import Outcome
from smemcheck.core.source import Span, calling_site, shown_path
from smemcheck.project.factories import Factory
from smemcheck.project.jobs import FactoryJob, ImportJob, Setup
from smemcheck.project.loading import load_file, put_on_path, same_file
from smemcheck.project.programs import stopped


class _TopLevelLaunches(Listener):
    def __init__(self) -> None:
        super().__init__()
        self.sites: dict[Any, dict[int, Span | None]] = {}

    def see(self, launch: Launch) -> None:
        if launch.block_dim is not None:
            self.sites.setdefault(launch.kernel, {}).setdefault(launch.block_dim, calling_site("warp"))


class _Others:
    """The kernels that other calls of a factory have left in a module."""

    def __init__(self, wanted: Iterable[Any]) -> None:
        self._functions = {kernel.func for kernel in wanted}

    def __contains__(self, kernel: Any) -> bool:
        return kernel.func not in self._functions


class Session:
    """All of the user's code runs as a dry run, so a top level that allocates and launches does no harm."""

    def __init__(self, setup: Setup, outcome: Outcome, restart_clock: Callable[[], None]) -> None:
        self._setup, self._outcome, self._restart_clock = setup, outcome, restart_clock
        self._made: list[Any] = []
        self._launches = _TopLevelLaunches()
        self._invented = Outcome()
        self._broken_package: BaseException | None = None
        self._examiner = Examiner(setup.settings, outcome, pristine=False)
        internals.quiet_start()
        if setup.many_jobs:
            importlib.import_module("networkx")  # once here, or again in each job that has a helper
        gpu = next(iter(setup.settings.gpus), DEFAULT)
        self._stand_in = stand_in(DEFAULT if gpu.is_cpu else gpu, self._invented, self._launches, self._made)
        self._stand_in.__enter__()

    def preload(self, root: str, package: str) -> None:
        """What the package's own import does is the same for each of its files, so it is done once."""
        put_on_path(root)
        self._restart_clock()
        try:
            importlib.import_module(package)
        except BaseException as error:
            self._broken_package = error

    def run(self, job: ImportJob | FactoryJob) -> None:
        self._restart_clock()
        module = self._import(job.file, job.root, job.module)
        self._restart_clock()
        if isinstance(job, ImportJob):
            self._check_file(job, module)
        else:
            self._check_factory(job, module)
        for note in self._invented.notes:
            self._outcome.add(note)

    def _import(self, file: str, root: str, name: str) -> ModuleType:
        def on_stop(error: BaseException, what: str = "") -> None:
            self._outcome.add(stopped(f"importing {what}{shown_path(file)}", error, file))
            self._restart_clock()

        put_on_path(root)
        sys.path.append(os.path.dirname(file))  # a script inside a package may import its neighbours by name
        sys.argv = [file]
        try:
            if self._broken_package is not None:
                raise self._broken_package
            if "." in name:
                importlib.import_module(name.rpartition(".")[0])
        except BaseException as error:
            on_stop(error, "the package of ")
        return load_file(file, name, on_stop)

    def _check_file(self, job: ImportJob, module: ModuleType) -> None:
        names: dict[Any, list[str]] = {}
        for name, value in vars(module).items():
            if isinstance(value, internals.Kernel):
                names.setdefault(value, []).append(name)
        wanted: dict[Any, Iterable[int]] = {}
        for kernel in self._made:
            is_defined_here = same_file(kernel.adj.filename, job.file)
            if is_defined_here or same_file(origins.origin_of(kernel).importing, job.file):
                for concrete in internals.overloads_of(kernel):
                    known_as = [*names.get(kernel, ()), *names.get(concrete, ())]
                    if not job.only or {*known_as, kernel.adj.fun_name, kernel.key} & {*job.only}:
                        by_name = [each for name in known_as for each in job.by_name.get(name, ())]
                        by_line = job.by_line.get(definition_span(kernel.adj).line, ()) if is_defined_here else ()
                        wanted[concrete] = by_name or by_line
        if not job.only:
            wanted |= {kernel: () for kernel in self._launches.sites if kernel not in wanted}
        self._examine({kernel: self._block_dims(kernel, sites) for kernel, sites in wanted.items()}, job.in_file)

    def _block_dims(self, kernel: Any, from_sites: Iterable[int]) -> dict[int, str]:
        launched, given = self._launches.sites.get(kernel, {}), self._setup.block_dim
        found = dict.fromkeys([*filter(None, from_sites), *launched], "launch site")
        if given and (not found or (0 in from_sites and not launched)):
            found.setdefault(given, "--block-dim")
        return found or {internals.DEFAULT_BLOCK_DIM: WARPS_DEFAULT}

    def _examine(
        self, wanted: Mapping[Any, Mapping[int, str]], others: Iterable[int], apart: Any = (), **fields: Any
    ) -> None:
        """`others` are block_dims to try for a kernel that Warp refuses to build with its default one."""
        for block_dim in sorted({each for origins_by_dim in wanted.values() for each in origins_by_dim}):
            kernels = [kernel for kernel in wanted if block_dim in wanted[kernel]]
            for kernel, model in zip(kernels, self._examiner.examine(kernels, block_dim, apart), strict=True):
                launch = self._launches.sites.get(kernel, {}).get(block_dim)
                origin = wanted[kernel][block_dim]
                if origin == WARPS_DEFAULT and model.forward.requested is None:
                    tries = (self._examiner.examine([kernel], each, apart)[0] for each in others)
                    if built := next((each for each in tries if each.forward.requested is not None), None):
                        model, origin = built, "another launch in its file"
                self._outcome.add(replace(model, block_dim_origin=origin, launch=launch, **fields))

    def _check_factory(self, job: FactoryJob, module: ModuleType) -> None:
        try:
            factory = Factory(job, module)
        except CannotCheck as error:
            self._outcome.add(Gap(str(error), Span(job.file, 0)))
            return
        from_import = list(self._made)
        for point in job.points:
            self._restart_clock()
            self._made.clear()
            call = f"`{job.call}({', '.join(f'{name}={value!r}' for name, value in point.items())})`"
            try:
                found = factory.call(point) or [(kernel, None) for kernel in self._made]
            except BaseException as error:
                self._outcome.add(replace(stopped(call, error, job.file), arguments=point))
                continue
            wanted: dict[Any, dict[int, str]] = {}
            for kernel, yielded in found:
                is_defined_here = same_file(kernel.adj.filename, job.file)
                sites = job.by_line.get(definition_span(kernel.adj).line, ()) if is_defined_here else ()
                given_dims = dict.fromkeys([yielded] if yielded else job.block_dims, "configuration")
                for concrete in internals.overloads_of(kernel):
                    wanted.setdefault(concrete, {}).update(given_dims or self._block_dims(concrete, sites))
            if not wanted:
                self._outcome.add(Gap(f"{call} made no concrete kernel", Span(job.file, 0), arguments=point))
            fields = {"arguments": point} if point else {}
            self._examine(wanted, (), _Others([*from_import, *self._made, *wanted]), **fields)
