"""This module finds, inside a worker, which kernels come of a file or a factory."""

import importlib
import sys
from types import ModuleType

from msgspec.structs import replace

from smemcheck.backends.protocol import Host
from smemcheck.backends.stopping import stopped
from smemcheck.backends.warp.adapter.inspection import kernels, origins
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.inspection.screening import may_use_shared
from smemcheck.backends.warp.adapter.lazy_parsing import deferred_parsing
from smemcheck.backends.warp.discovery.block_dims import block_dims_of
from smemcheck.backends.warp.discovery.importing.factories import Factory
from smemcheck.backends.warp.discovery.importing.live_shapes import with_live_shapes
from smemcheck.backends.warp.discovery.importing.loading import load_file, put_on_path, same_file
from smemcheck.backends.warp.discovery.models.collecting import AllBut, ModelCollector, Wanted
from smemcheck.backends.warp.discovery.probes.probing import Subject, probe
from smemcheck.backends.warp.discovery.probes.subjects import FactorySubjects, generic_subject
from smemcheck.backends.warp.discovery.work import FactoryWork, FileWork, ImportWork, Module, ProbeWork, Sites, Work
from smemcheck.backends.warp.dry_run.device import dry_device
from smemcheck.model.gpus import DEFAULT
from smemcheck.model.kernel import Gap
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span
from smemcheck.support import accounting
from smemcheck.support.errors import CannotCheck
from smemcheck.support.modules import neighbouring_folders
from smemcheck.support.paths import shown_path


class Session:
    """All of the user's code runs as a dry run, so a top level that allocates and launches does no harm."""

    def __init__(self, host: Host, *, block_dim: int | None) -> None:
        self._host, self._block_dim = host, block_dim
        self._made: list[WarpKernel] = []
        self._invented = Outcome()
        self._broken_package: BaseException | None = None
        self._collector = ModelCollector(host)
        self._launched = self._collector.launches.sites
        kernels.start_quietly()
        deferred_parsing()  # for the rest of the process
        gpu = next((each for each in host.settings.gpus[:1] if not each.is_cpu), DEFAULT)
        self._stand_in = dry_device(gpu, self._invented, self._collector.launches, self._made)
        self._stand_in.__enter__()

    def preload(self, root: str, package: str) -> None:
        """What the package's own import does is the same for each of its files, so it is done once."""
        if self._broken_package is not None:
            return
        put_on_path(root)
        self._host.restart_clock()
        try:
            importlib.import_module(package)
        except BaseException as error:
            self._broken_package = error

    def run(self, work: Work) -> None:
        self._host.restart_clock()
        # The job that imports a file reports its failures. Those that only probe it would repeat them.
        module = self._import(work.module, self._host.outcome if type(work) is not ProbeWork else Outcome())
        self._host.restart_clock()
        if isinstance(work, ImportWork):
            self._check_file(work, module)
        elif isinstance(work, FactoryWork):
            self._check_factory(work, module)
        for note in self._invented.notes:
            self._host.outcome.add(note)
        if isinstance(work, ProbeWork):
            for subject in self._subjects(work, module):
                probe(subject, self._collector.of_guess, self._host, self._block_dim)

    def _import(self, module: Module, outcome: Outcome) -> ModuleType:
        def on_stop(error: BaseException, what: str = "") -> None:
            outcome.add(stopped(f"importing {what}{shown_path(module.file)}", error, module.file))
            self._host.restart_clock()

        put_on_path(module.root)
        sys.argv = [module.file]
        try:
            if self._broken_package is not None:
                raise self._broken_package
            if "." in module.name:
                importlib.import_module(module.name.rpartition(".")[0])
        except BaseException as error:
            on_stop(error, "the package of ")
        # Even a module of a package may be run by its path, and import its neighbours by name.
        at = 0 if module.is_script else len(sys.path)
        sys.path[at:at] = neighbouring_folders(module.file)
        return load_file(module.file, module.name, on_stop, lambda: self._collector.launches.has_seen_a_launch)

    def _check_file(self, work: ImportWork, module: ModuleType) -> None:
        accounting.ledger.read_body((work.module.file, 0))  # Warp may refuse one as it is defined
        names = _names_of_kernels(module)
        wanted: dict[WarpKernel, Wanted] = {}
        for kernel in self._made_by(work):
            for concrete in kernels.overloads_of(kernel):
                known_as = [*names.get(kernel, ()), *names.get(concrete, ())]
                if _is_chosen(work, kernel, known_as):
                    by_name = tuple(each for name in known_as for each in work.by_name.get(name, ()))
                    wanted[concrete] = self._wanted(concrete, by_name or _sites_of(kernel, work))
        for name in work.unproven:
            if name in vars(module) and not kernels.is_kernel(vars(module)[name]):
                advice = "name a kernel; a factory's arguments go in `factories`"
                self._host.outcome.add(Gap(f"`{name}` is not a kernel", Span(work.module.file, 0), advice))
        if not work.only:
            wanted |= {kernel: self._wanted(kernel, ()) for kernel in self._launched if kernel not in wanted}
        self._collector.add(wanted, fallbacks=work.in_file)

    def _made_by(self, work: FileWork) -> list[WarpKernel]:
        file = work.module.file
        return [
            kernel
            for kernel in self._made
            if same_file(kernels.file_of(kernel), file) or same_file(origins.origin_of(kernel).importing, file)
        ]

    def _wanted(self, kernel: WarpKernel, sites: Sites) -> Wanted:
        sites = tuple(map(with_live_shapes, sites))
        return Wanted(block_dims_of(sites, self._block_dim, self._launched.get(kernel, ())), sites)

    def _subjects(self, work: ProbeWork, module: ModuleType) -> list[Subject]:
        """Return the definitions of which the import has made no concrete kernel."""
        own = [kernel for kernel in self._made if same_file(kernels.file_of(kernel), work.module.file)]
        lines = {kernels.definition_of(kernel).line for kernel in own if kernels.overloads_of(kernel)}
        subjects = []
        if isinstance(work, ImportWork) and work.probe_generic:
            names = _names_of_kernels(module)
            for kernel in own:
                is_bare = kernels.definition_of(kernel).line not in lines
                if is_bare and _is_chosen(work, kernel, names.get(kernel, [])) and may_use_shared(kernel):
                    subjects.append(generic_subject(kernel, _sites_of(kernel, work)))
        for each in work.probes:
            subjects += FactorySubjects(each, work, module, self._made).without(lines)
        return subjects

    def _check_factory(self, work: FactoryWork, module: ModuleType) -> None:
        outcome, whole_file = self._host.outcome, Span(work.module.file, 0)
        try:
            factory = Factory(work, module)
        except CannotCheck as error:
            outcome.add(Gap(str(error), whole_file))
            return
        from_import = list(self._made)
        for point in work.points:
            self._host.restart_clock()
            self._made.clear()
            call = f"`{work.call}({', '.join(f'{name}={value!r}' for name, value in point.items())})`"
            try:
                found = factory.call(point) or [(kernel, None) for kernel in self._made]
            except BaseException as error:
                outcome.add(replace(stopped(call, error, work.module.file), arguments=point))
                continue
            wanted: dict[WarpKernel, Wanted] = {}
            for kernel, yielded in found:
                sites = _sites_of(kernel, work)
                given = dict.fromkeys([yielded] if yielded else work.block_dims, "configuration")
                for concrete in kernels.overloads_of(kernel):
                    block_dims = given or self._wanted(concrete, sites).block_dims
                    wanted.setdefault(concrete, Wanted({}, sites)).block_dims.update(block_dims)
            if not wanted:
                outcome.add(Gap(f"{call} made no concrete kernel", whole_file, arguments=point))
            self._collector.add(wanted, apart=AllBut([*from_import, *self._made, *wanted]), arguments=point)


def _names_of_kernels(module: ModuleType) -> dict[WarpKernel, list[str]]:
    names: dict[WarpKernel, list[str]] = {}
    for name, value in vars(module).items():
        if kernels.is_kernel(value):
            names.setdefault(value, []).append(name)
    return names


def _is_chosen(work: ImportWork, kernel: WarpKernel, known_as: list[str]) -> bool:
    return not work.only or not {*known_as, *kernels.names_of(kernel)}.isdisjoint(work.only)


def _sites_of(kernel: WarpKernel, work: FileWork) -> Sites:
    if not same_file(kernels.file_of(kernel), work.module.file):
        return ()
    return work.by_line.get(kernels.definition_of(kernel).line, ())
