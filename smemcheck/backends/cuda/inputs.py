"""This module checks the files that the user named: PTX as it is, and sources once nvcc has compiled them."""

import os
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.cuda.launches import Launches
from smemcheck.backends.cuda.locator import SourceLocator, source_text
from smemcheck.backends.cuda.lower import Unit, lower
from smemcheck.backends.cuda.ptx.module import decode, read_module
from smemcheck.backends.cuda.targets import arch_of, compile_targets, known_gpus_for, loads_on
from smemcheck.backends.cuda.toolchain.database import Source, cuda_sources
from smemcheck.backends.cuda.toolchain.flags import for_ptx
from smemcheck.backends.cuda.toolchain.nvcc import Compiled, CompileError, Job, compile_source, find_nvcc
from smemcheck.config.settings import Settings
from smemcheck.model.binary import CudaKernel
from smemcheck.model.gpus import KNOWN, Gpu
from smemcheck.model.kernel import Gap
from smemcheck.model.outcome import Item, Outcome
from smemcheck.model.source import Label, Span
from smemcheck.support.collection import paused_collection
from smemcheck.support.errors import CannotCheck
from smemcheck.support.paths import shown_path
from smemcheck.support.processes import Processes

_KERNEL_TEMPLATE = re.compile(
    r"^[ \t]*template\s*<[^;{}]+?\b__global__\b"
    r"(?:\s|void\b|static\b|inline\b|__\w+__(?:\s*\([^;{}]*?\))?)*?\b(?!__)(\w+)\s*\(",
    re.MULTILINE,
)


class _Build(NamedTuple):
    job: Job
    gpus: list[Gpu]  # the named ones that it stands for
    is_own_target: bool  # the user's flags ask for this target


def check(paths: Sequence[str], settings: Settings, outcome: Outcome, jobs: int, timeout: float | None) -> None:
    """Add the kernels of .ptx, .cu and compile_commands.json files to `outcome`."""
    checker = _Checker(settings, timeout)
    builds: list[_Build] = []
    for path in dict.fromkeys(paths):
        builds += checker.read(path)
    if builds:
        with outcome.compiling():
            checker.build(builds, jobs)
    if not checker.failed:  # else the name may be that of a kernel in the file that failed
        checker.launches.require_all_used()
    found = checker.found
    kernels = [each for each in found.kernels if isinstance(each, CudaKernel)]
    items: list[Item] = [*_merged(kernels), *dict.fromkeys(found.gaps), *dict.fromkeys(found.notes)]
    for item in items:
        outcome.add(item)


class _Checker:
    def __init__(self, settings: Settings, timeout: float | None) -> None:
        self.settings, self.timeout = settings, timeout
        self.gpus = [gpu for gpu in settings.gpus if not gpu.is_cpu]
        self.launches = Launches(settings.cuda)
        self.found = Outcome()

    @property
    def failed(self) -> bool:
        return bool(self.found.gaps)

    def read(self, path: str) -> list[_Build]:
        """Check a PTX file at once; for anything else, say what must be compiled."""
        try:
            if self.settings.gpus and not self.gpus:
                raise CannotCheck("CUDA kernels do not run on `cpu`, and no other target is named")
            text = _contents(path)
            if path.lower().endswith(".json"):
                return [build for source in cuda_sources(path, text) for build in self._builds_or_gap(source)]
            if not path.lower().endswith(".ptx"):
                return self._builds_or_gap(Source(path, os.getcwd()))
            self._check_ptx(path, text)
        except CannotCheck as error:
            self._fail(path, error)
        return []

    def build(self, builds: list[_Build], jobs: int) -> None:
        try:
            processes = Processes("nvcc", self.timeout)
        except CannotCheck as error:
            self._fail(builds[0].job.source, error)
            return
        with processes, ThreadPoolExecutor(max(1, jobs)) as pool:
            try:
                results = [pool.submit(compile_source, build.job, processes, self.settings.cache) for build in builds]
                for build in builds:
                    try:
                        self._check_compiled(build, results.pop(0).result())
                    except CannotCheck as error:
                        self._fail(build.job.source, error)
            finally:
                processes.stop()

    def _builds_or_gap(self, source: Source) -> list[_Build]:
        cuda = self.settings.cuda
        try:
            if not os.path.isfile(source.path):
                raise CannotCheck("there is no such file")
            if not os.path.isdir(source.folder):
                raise CannotCheck(f"its build folder {source.folder} does not exist")
            nvcc = find_nvcc(cuda.nvcc, source.nvcc)
            built, added = for_ptx(source.arguments, source.folder), for_ptx(cuda.nvcc_flags, os.getcwd())
        except CannotCheck as error:
            self._fail(source.path, error)
            return []
        options = [*(f"-I{folder}" for folder in cuda.include), *(f"-D{macro}" for macro in cuda.define)]
        flags, own = (*built.words, *options, *added.words), added.targets or built.targets
        return [
            _Build(Job(nvcc, source.path, source.folder, flags, target, gpus[0] if gpus else None), gpus, target in own)
            for target, gpus in compile_targets(self.gpus, own).items()
        ]

    def _check_ptx(self, path: str, text: str) -> None:
        module = read_module(text)
        locator = SourceLocator(module, path, os.path.dirname(path), text)
        able = [gpu for gpu in self.gpus if loads_on(module.target, gpu.arch)]
        if unable := [gpu.name for gpu in self.gpus if gpu not in able]:
            message = f"this PTX is for {module.target} and does not load on {', '.join(unable)}; its figures are used"
            self.found.add(Label(Span(path, 1), message + " there as they are"))
        names = tuple(gpu.name for gpu in self.gpus) or known_gpus_for(module.target)
        arch = able[0].arch if able else module.arch
        unit = Unit(
            module,
            locator,
            toolchain=f"PTX for {module.target}",
            arch=arch,
            gpus=names,
            lifts_static_limit=module.target.endswith("a"),
            launches={},
        )
        self._add(unit, path)

    def _check_compiled(self, build: _Build, compiled: Compiled) -> None:
        job = build.job
        module = read_module(decode(compiled.ptx))
        names = tuple(gpu.name for gpu in build.gpus)
        if not names and build.is_own_target:
            names = known_gpus_for(job.target)
        elif not names and any(".tensor" in function.text for function in module.functions.values()):
            names = tuple(gpu.name for gpu in KNOWN if gpu.arch >= 90)
        locator = SourceLocator(module, job.source, job.folder, None)
        unit = Unit(
            module,
            locator,
            toolchain=f"nvcc {compiled.version} for {job.target}",
            arch=arch_of(job.target),
            gpus=names,
            lifts_static_limit=build.is_own_target and job.target.endswith("a"),
            launches=compiled.launches,
        )
        compiled_names = self._add(unit, job.source)
        if compiled.unread:
            self.found.add(Label(Span(job.source, 1), f"its launches were not read: {compiled.unread}"))
        text = source_text(job.source)
        for match in _KERNEL_TEMPLATE.finditer(text):
            if match[1] not in compiled_names:
                span = locator.span(job.source, text.count("\n", 0, match.start(1)) + 1)
                self.found.add(
                    Label(span, f"the template `{match[1]}` is not instantiated here, so it was not checked")
                )

    def _add(self, unit: Unit, origin: str) -> set[str]:
        """Add a module's kernels, and give their names."""
        deadline = None if self.timeout is None else time.monotonic() + self.timeout
        with paused_collection():
            items = list(lower(unit, self.launches, deadline))
        for item in items or [Label(Span(origin, 1), f"{shown_path(origin)} holds no kernel")]:
            self.found.add(item)
        return {item.name for item in items if isinstance(item, CudaKernel)}

    def _fail(self, path: str, error: CannotCheck) -> None:
        span, help_ = Span(path, 1), ""
        if isinstance(error, CompileError):
            help_ = error.help
            if error.place and os.path.isfile(file := os.path.normpath(error.place[0])):
                lines = source_text(file).split("\n")
                span = Span(file, error.place[1], "".join(lines[error.place[1] - 1 : error.place[1]]).rstrip())
        self.found.add(Gap(f"cannot check {shown_path(path)}: {error}", span, help_))


def _contents(path: str) -> str:
    try:
        with open(path, "rb") as stream:
            return decode(stream.read())
    except OSError as error:
        raise CannotCheck(error.strerror or str(error)) from None


def _merged(kernels: list[CudaKernel]) -> list[CudaKernel]:
    """Return one row for a kernel that came out the same for several targets, or from several sources."""
    rows: dict[object, CudaKernel] = {}
    for kernel in kernels:
        figures = (
            repr(replace(kernel.forward, lifts_static_cap=False)),
            kernel.gaps,
            replace(kernel.binary, target=""),
        )
        first = rows.setdefault(key := (kernel.span, figures), kernel)
        if first is kernel:
            continue
        both = (*first.only_gpus, *kernel.only_gpus) if first.only_gpus and kernel.only_gpus else ()
        rows[key] = replace(first, only_gpus=tuple(dict.fromkeys(both)))
    return list(rows.values())
