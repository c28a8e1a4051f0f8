"""Inside a worker, this module analyses only the kernels that have changed.

An edit reruns every job that imports its file.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.contents import Content, LineRange, content_of
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.inspection.screening import may_use_shared
from smemcheck.backends.warp.analyzer import Analyzer
from smemcheck.backends.warp.discovery.work import Sites
from smemcheck.backends.warp.installation import installed_version
from smemcheck.backends.warp.launch import model_store
from smemcheck.backends.warp.launch_analysis import SizedKernel
from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span
from smemcheck.support.errors import is_debugging
from smemcheck.support.files import digest
from smemcheck.support.fingerprints import own_version

_NOWHERE = Span("", 0)


class Launching(NamedTuple):
    sites: Sites
    block_dim_known: bool
    is_probe: bool = False


class _Key(NamedTuple):
    name: str
    places: list[LineRange]


class CachingAnalyzer:
    def __init__(self, settings: Settings, outcome: Outcome) -> None:
        self._settings = settings
        self._analyzer = Analyzer(settings, outcome, pristine=False)
        self._is_storing = settings.cache and not is_debugging()
        self._setup = digest(own_version(), installed_version(), repr(settings)) if self._is_storing else ""

    def analyze(
        self, wanted: Mapping[WarpKernel, Launching], block_dim: int, apart: Container[WarpKernel]
    ) -> dict[WarpKernel, Kernel]:
        """Kernels in `apart` are left out of their module's build."""
        keys = self._keys(wanted, block_dim, apart) if self._is_storing else {}
        found = {kernel: stored for kernel, key in keys.items() if (stored := model_store.recall(*key))}
        missing = [kernel for kernel in wanted if kernel not in found]
        for kernel, sized in zip(missing, self._analyzer.analyze(missing, block_dim, apart), strict=True):
            found[kernel] = self._with_threads(sized, wanted[kernel])
            if kernel in keys and self._will_hold(found[kernel]):
                model_store.remember(*keys[kernel], found[kernel])
        return found

    def _with_threads(self, sized: SizedKernel, launching: Launching) -> Kernel:
        sized = sized.as_probe() if launching.is_probe else sized
        if sized.model.backward is not None and any(site.differentiated for site in launching.sites):
            sized = sized.with_backward(is_launched=True)
        return sized.at_sites(launching.sites, block_dim_known=launching.block_dim_known)

    def _will_hold(self, model: Kernel) -> bool:
        """A compiler may fail for a reason that passes."""
        return not model.gaps or model.forward.requested is None or self._settings.compile == "never"

    def _keys(
        self, wanted: Mapping[WarpKernel, Launching], block_dim: int, apart: Container[WarpKernel]
    ) -> dict[WarpKernel, _Key]:
        """The other kernels of a module can change a kernel's bytes, so they are part of its key."""
        companies: dict[object, dict[WarpKernel, Content | None]] = {}
        keys = {}
        for kernel, launching in wanted.items():
            module = kernels.module_of(kernel)
            if module not in companies:
                siblings = (each for each in kernels.siblings_of(kernel) if each not in apart)
                companies[module] = {
                    each: content_of(each) for each in siblings if each in wanted or may_use_shared(each)
                }
            company = companies[module]
            contents = [company.get(kernel) or content_of(kernel), *company.values()]
            known = [each for each in contents if each is not None]
            if len(known) == len(contents):
                outline = replace(kernels.outline(kernel, block_dim), span=_NOWHERE)
                sites = [replace(site, span=_NOWHERE) for site in launching.sites]
                question = repr((outline, sites, launching.block_dim_known, launching.is_probe))
                name = digest(self._setup, question, *(each.digest for each in known))
                keys[kernel] = _Key(name, [place for each in known for place in each.places])
        return keys
