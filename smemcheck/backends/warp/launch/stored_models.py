"""The static models of launches, kept between runs. A large kernel takes longer to analyse than to launch."""

import msgspec
from msgspec.structs import replace

from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.contents import Content, content_of
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.inspection.screening import may_use_shared
from smemcheck.backends.warp.adapter.interception.launches import Launch
from smemcheck.backends.warp.installation import installed_version
from smemcheck.backends.warp.launch import model_store
from smemcheck.backends.warp.launch.models import LaunchModels, PerKernel
from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span, calling_site
from smemcheck.support.errors import is_debugging
from smemcheck.support.files import digest
from smemcheck.support.fingerprints import own_version
from smemcheck.support.store import cache_read, cache_write

_Names = tuple[str, ...]  # of the launch's values on which a model rests
_MOST_NAMESAKES = 8  # a factory that keeps adding to one module would have all of it read again for each kernel


class StoredModels:
    def __init__(self, settings: Settings, outcome: Outcome) -> None:
        self._settings = settings
        self._models, self._companies = LaunchModels(outcome), PerKernel()
        self._is_storing = settings.cache and not is_debugging()

    def model_of(self, launch: Launch) -> Kernel:
        is_plain = launch.occasion == "launch" and launch.block_dim is not None
        company = (
            self._is_storing and is_plain and self._companies.get(launch.kernel, "", lambda: _company(launch.kernel))
        )
        return self._through_store(launch, company) if company else self._models.model_of(launch, self._settings)

    def _through_store(self, launch: Launch, company: list[Content]) -> Kernel:
        outline = replace(kernels.outline(launch.kernel, launch.block_dim), span=Span("", 0))
        question = repr((self._settings, outline, launch.use, launch.device.is_cpu, launch.values.get("dim.tiled")))
        subject = digest(own_version(), installed_version(), question, *(each.digest for each in company))
        places = [place for each in company for place in each.places]
        known = msgspec.msgpack.decode(cache_read("kernels", subject) or b"\x90", type=list[_Names])

        def key(names: _Names) -> str:
            return digest(subject, repr([(name, launch.values.get(name)) for name in names]))

        for names in known:
            if stored := model_store.recall(key(names), places):
                return replace(stored, launch=calling_site("warp", "jax"))
        model = self._models.model_of(launch, self._settings)
        if not model.gaps:  # their cause may pass
            names = model.depends_on
            model_store.remember(key(names), places, replace(model, launch=None))
            cache_write("kernels", subject, msgspec.msgpack.encode(list(dict.fromkeys([*known, names]))))
        return model


def _company(kernel: WarpKernel) -> list[Content]:
    """Return the contents that its model rests on; none if it is quick to make, or they cannot be accounted for."""
    if not may_use_shared(kernel):
        return []
    module = kernels.siblings_of(kernel)
    if len(module) - len({min(kernels.names_of(each)) for each in module}) > _MOST_NAMESAKES:
        return []
    siblings = (each for each in module if each is not kernel and may_use_shared(each))
    contents = [content_of(each) for each in (kernel, *siblings)]
    return [] if None in contents else list(filter(None, contents))
