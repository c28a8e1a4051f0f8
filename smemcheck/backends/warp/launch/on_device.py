"""On a GPU a module may come from Warp's cache or an earlier build, so its own figures have the last word."""

from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.warp.adapter.interception import loaded
from smemcheck.backends.warp.adapter.interception.launches import Launch
from smemcheck.backends.warp.launch.models import LaunchModels, PerKernel
from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Gap, Kernel, Pass, Static


class OnDevice(NamedTuple):
    model: Kernel
    module: loaded.Loaded | None = None
    error: Exception | None = None  # Warp's, where the module does not load


class DeviceModels:
    def __init__(self, models: LaunchModels) -> None:
        self._models = models
        self._modules = PerKernel()

    def analyze(self, launch: Launch, settings: Settings) -> OnDevice:
        gpu = loaded.gpu_of(launch.device)
        only_this_device = all(target.arch == gpu.arch for target in settings.gpus)
        model = self._models.model_of(launch, replace(settings, compile="never") if only_this_device else settings)
        if (model.forward.needed or 0) > gpu.limit:
            return OnDevice(model)  # loading it could take minutes, only to fail
        block_dim = self._models.block_dim_of(launch).threads
        key = (block_dim, launch.device.alias, launch.command and launch.command.hooks)
        try:
            module = self._modules.get(launch.kernel, key, lambda: loaded.load(launch, block_dim))
        except Exception as error:
            # Too much static memory is one cause, which a compile of our own shows.
            return OnDevice(self._models.model_of(launch, settings), error=error)
        if module is None:
            return OnDevice(model)

        gaps = list(model.gaps)
        requests = {direction: each.requested for direction, each in module.passes.items()}
        if not module.has_source and any(requests[name] != usage.requested for name, usage in model.passes()):
            gaps.append(Gap("the loaded module differs from a fresh build, and its source is not in Warp's cache"))
        names = [target.name for target in settings.gpus if target.arch == gpu.arch]
        passes: dict[str, Pass] = {}
        for direction, usage in model.passes():
            given = loaded.given_bytes(module.hooks, direction)
            usage = replace(usage, requested=given if launch.is_repaired else requests[direction])
            if not gaps and module.passes[direction].needed is not None:
                usage = replace(usage, needed=module.passes[direction].needed)
            static = module.passes[direction].static
            if static is not None:
                exact = dict.fromkeys(names, Static(static, static, exact=True))
                usage = replace(usage, static_by_gpu=usage.static_by_gpu | exact)
            elif only_this_device:
                compiled = dict(self._models.model_of(launch, settings).passes())[direction]
                usage = replace(usage, static_by_gpu=compiled.static_by_gpu)
            passes[direction] = usage
        model = replace(model, forward=passes["forward"], backward=passes.get("backward"), gaps=tuple(gaps))
        return OnDevice(model, module)
