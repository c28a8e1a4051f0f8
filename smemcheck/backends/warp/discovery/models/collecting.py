"""This module adds the models of live kernels to the outcome, at each block_dim that they are launched with."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from smemcheck.backends.protocol import Host
from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.idle import with_no_shared_memory
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.inspection.screening import may_use_shared
from smemcheck.backends.warp.adapter.interception.launches import Launch, Listener
from smemcheck.backends.warp.banks.counter import BankCounter
from smemcheck.backends.warp.discovery.block_dims import sites_at
from smemcheck.backends.warp.discovery.models.reuse import CachingAnalyzer, Launching
from smemcheck.backends.warp.discovery.work import Sites
from smemcheck.backends.warp.launch_analysis import values_at
from smemcheck.backends.warp.static_memory import blockers
from smemcheck.model.kernel import WARPS_DEFAULT, Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span, calling_site


class Wanted(NamedTuple):
    block_dims: dict[int, str]  # each with its origin
    sites: Sites = ()

    def at(self, block_dim: int) -> Launching:
        origin = self.block_dims[block_dim]
        sites = sites_at(self.sites, block_dim, origin)
        is_doubtful = origin == "launch site" and bool(sites) and not any(each.is_certain for each in sites)
        return Launching(sites, block_dim_known=origin != WARPS_DEFAULT and not is_doubtful)


class TopLevelLaunches(Listener):
    def __init__(self) -> None:
        super().__init__()
        self.sites: dict[WarpKernel, dict[int, Span | None]] = {}

    def see(self, launch: Launch) -> None:
        if launch.block_dim is not None:
            self.sites.setdefault(launch.kernel, {}).setdefault(launch.block_dim, calling_site("warp"))


class AllBut:
    """This is every kernel but these and their overloads, such as those left by other calls of a factory."""

    def __init__(self, wanted: Iterable[WarpKernel]) -> None:
        self._functions = {kernels.function_of(kernel) for kernel in wanted}

    def __contains__(self, kernel: object) -> bool:
        return kernels.function_of(WarpKernel(kernel)) not in self._functions


class ModelCollector:
    def __init__(self, host: Host) -> None:
        self._settings, self._outcome = host.settings, host.outcome
        self.launches = TopLevelLaunches()
        self._analyzer = CachingAnalyzer(host.settings, host.outcome)
        self._banks = BankCounter(host.settings, host.outcome)
        # Fit is not judged for guessed sizes, so nothing is compiled for them.
        self._guesser = CachingAnalyzer(replace(host.settings, compile="never"), Outcome())

    def add(
        self,
        wanted: Mapping[WarpKernel, Wanted],
        *,
        fallbacks: Sequence[int] = (),
        apart: Container[WarpKernel] = (),
        arguments: dict[str, Any] | None = None,
    ) -> None:
        """`fallbacks` are block_dims to try for a kernel that Warp refuses to build with its default one."""
        built = {kernel for kernel in wanted if self._settings.compile == "always" or may_use_shared(kernel)}
        built |= {kernel for kernel, plan in wanted.items() if any(each.tiled for each in plan.sites)}
        for block_dim in sorted({each for plan in wanted.values() for each in plan.block_dims}):
            group = [kernel for kernel in wanted if block_dim in wanted[kernel].block_dims]
            needed = [kernel for kernel in group if kernel in built or blockers.are_possible(kernel, block_dim)]
            to_build = {kernel: wanted[kernel].at(block_dim) for kernel in needed}
            models = self._analyzer.analyze(to_build, block_dim, apart)
            for kernel in group:
                model = models.get(kernel) or self._unbuilt(kernel, block_dim)
                origin = wanted[kernel].block_dims[block_dim]
                if origin == WARPS_DEFAULT and model.forward.requested is None:
                    tries = (self._analyzer.analyze({kernel: to_build[kernel]}, each, apart) for each in fallbacks)
                    if other := next((each for each in tries if each[kernel].forward.requested is not None), None):
                        model, origin = other[kernel], "another launch in its file"
                launch = self.launches.sites.get(kernel, {}).get(block_dim)
                model = replace(model, block_dim_origin=origin, launch=launch)
                if arguments:
                    defaults = {name: value for name, value in model.arguments.items() if name not in arguments}
                    model = replace(model, arguments=arguments, defaults=defaults)
                if self._settings.banks:
                    model = self._with_banks(kernel, model, wanted[kernel].at(block_dim).sites)
                self._outcome.add(model)

    def _with_banks(self, kernel: WarpKernel, model: Kernel, sites: Sites) -> Kernel:
        values = values_at(sites[0], kernels.parameter_names(kernel)) if sites else {}
        return self._banks.with_counts(kernel, model, values)

    def of_guess(self, kernel: WarpKernel, block_dim: int, sites: Sites) -> Kernel:
        """The block_dim counts as known: if it is a guess too, the probe tries others."""
        launching = Launching(sites, block_dim_known=True, is_probe=True)
        return self._guesser.analyze({kernel: launching}, block_dim, AllBut([kernel]))[kernel]

    def _unbuilt(self, kernel: WarpKernel, block_dim: int) -> Kernel:
        has_backward = self._settings.backward and kernels.has_backward(kernel)
        return with_no_shared_memory(kernels.outline(kernel, block_dim), has_backward=has_backward)
