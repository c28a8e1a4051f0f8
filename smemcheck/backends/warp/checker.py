"""The listener that examines each distinct launch."""

import weakref
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from smemcheck.backends.warp import internals
from smemcheck.backends.warp.emitted import Emitted
from smemcheck.backends.warp.examine import Examiner, outline
from smemcheck.backends.warp.launches import Launch, Listener, nothing_executes
from smemcheck.core import gpus
from smemcheck.core.model import WARPS_DEFAULT, Gap, Kernel, Pass, Static
from smemcheck.core.outcome import Outcome
from smemcheck.core.settings import Settings
from smemcheck.core.source import calling_site

Verdict = Callable[[Kernel, Settings], None]


class LaunchChecker(Listener):
    """Hands each new launch's model to `verdict`, which stops the launch by raising."""

    def __init__(
        self,
        settings: Settings,
        outcome: Outcome,
        verdict: Verdict,
        guess_block_dim: Callable[[Kernel], int | None] = lambda kernel: None,
    ) -> None:
        super().__init__()
        self._settings, self._outcome, self._verdict, self._guess = settings, outcome, verdict, guess_block_dim
        self._examiners: dict[object, Examiner] = {}
        self._models: weakref.WeakKeyDictionary[Any, dict[object, tuple[object, Kernel]]] = weakref.WeakKeyDictionary()

    def see(self, launch: Launch) -> None:
        kernel, origin = launch.kernel, "launch"
        block_dim = launch.block_dim
        if block_dim is None:
            block_dim = self._guess(outline(kernel, None))
            origin = "launch site" if block_dim else WARPS_DEFAULT
        block_dim = block_dim or internals.DEFAULT_BLOCK_DIM
        device = launch.device if launch.device.is_cuda and not nothing_executes() else None
        settings = self._settings
        if device is not None and not settings.gpus:
            settings = replace(settings, gpus=(_gpu_of(device),))
        key = (block_dim, device and device.alias)
        stamp, model = self._models.setdefault(kernel, {}).get(key, (None, None))
        if model is None or stamp is not internals.module_stamp(kernel.module):
            if device is None:
                model = self._examine(kernel, block_dim, settings)
            else:
                model = self._examine_loaded(launch, block_dim, settings)
            self._models[kernel][key] = (internals.module_stamp(kernel.module), model)
        self._verdict(_as_launched(replace(model, block_dim_origin=origin), launch), settings)

    def _examine(self, kernel: Any, block_dim: int, settings: Settings) -> Kernel:
        key = (settings.gpus, settings.compile)
        if key not in self._examiners:
            self._examiners[key] = Examiner(settings, self._outcome, pristine=True)
        return self._examiners[key].examine_launched(kernel, block_dim)

    def _examine_loaded(self, launch: Launch, block_dim: int, settings: Settings) -> Kernel:
        """On a GPU the module may come from Warp's cache or an earlier build, so its own figures have the last word."""
        kernel, device = launch.kernel, launch.device
        only_this_device = all(gpu.arch == device.arch for gpu in settings.gpus)
        model = self._examine(kernel, block_dim, replace(settings, compile="never") if only_this_device else settings)
        if (model.forward.needed or 0) > _gpu_of(device).limit:
            return model  # loading it could take minutes, only to fail
        try:
            loaded = kernel.module.load(device, block_dim)
        except Exception:
            # Too much static memory is one cause. Any other is Warp's to report, as it would have without us.
            failed = replace(self._examine(kernel, block_dim, settings), block_dim_origin="launch")
            self._verdict(_as_launched(failed, launch), settings)
            raise
        if loaded is None:
            return model
        hooks = loaded.get_kernel_hooks(kernel)
        try:
            with open(internals.cached_source_path(kernel.module, block_dim), encoding="utf-8") as stream:
                emitted = Emitted(stream.read(), {}, block_dim)
        except OSError:
            emitted = None
        names = [gpu.name for gpu in settings.gpus if gpu.arch == device.arch]
        passes: dict[str, Pass] = {}
        gaps = list(model.gaps)
        for direction, usage in model.passes():
            requested = getattr(hooks, f"{direction}_smem_bytes")
            needed = emitted.peak(internals.entry_point(kernel, direction)) if emitted else None
            if emitted is None and requested != usage.requested:
                gaps.append(Gap("the loaded module differs from a fresh build, and its source is not in Warp's cache"))
            usage = replace(usage, requested=requested, needed=usage.needed if needed is None or gaps else needed)
            if (static := internals.loaded_static(device, getattr(hooks, direction))) is not None:
                exact = dict.fromkeys(names, Static(static, static, True))
                usage = replace(usage, static_by_gpu=usage.static_by_gpu | exact)
            elif only_this_device:
                compiled = dict(self._examine(kernel, block_dim, settings).passes())[direction]
                usage = replace(usage, static_by_gpu=compiled.static_by_gpu)
            passes[direction] = usage
        return replace(model, forward=passes["forward"], backward=passes.get("backward"), gaps=tuple(gaps))


def _as_launched(model: Kernel, launch: Launch) -> Kernel:
    return replace(model, launch=calling_site("warp"), backward_use="unused" if launch.use == "forward" else "launched")


def _gpu_of(device: Any) -> gpus.Gpu:
    nearest = min(gpus.KNOWN, key=lambda gpu: abs(gpu.arch - device.arch))
    limit = getattr(device, "max_shared_memory_per_block", nearest.limit)
    return replace(nearest, name=f"sm_{device.arch}", arch=device.arch, limit=limit)
