"""Puts the executing driver in the place of Warp's, and loads kernels into an engine in place of a GPU."""

import contextlib
import functools
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.executing import driver
from smemcheck.backends.warp.adapter.executing.arguments import Parameters
from smemcheck.backends.warp.adapter.executing.source import cuda_source
from smemcheck.backends.warp.adapter.fake_gpu import stand_in
from smemcheck.backends.warp.adapter.inspection import origins
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.interception import redirection
from smemcheck.backends.warp.adapter.interception.launches import Listener, listening
from smemcheck.backends.warp.adapter.internals import context
from smemcheck.backends.warp.cuda_source import CudaSource
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Direction
from smemcheck.support.accounting import own_work
from smemcheck.support.errors import CannotCheck
from smemcheck.support.patching import Patches
from smemcheck.support.store import cache_folder


class LoadedKernel:
    """A kernel at one block_dim."""

    def __init__(self, kernel: Any, block_dim: int, source: CudaSource | CannotCheck, tiled: "TiledKernels") -> None:
        self.block_dim, self.source = block_dim, source
        self._function, self._tiled = kernel.func, tiled

    @property
    def was_launched_tiled(self) -> bool:
        return self._function in self._tiled


TiledKernels = weakref.WeakSet[Any]  # the functions of those that `wp.launch_tiled` has been given


class Engine(driver.Engine, Protocol):
    def entry(
        self, kernel: WarpKernel, loaded: LoadedKernel, direction: Direction, parameters: Parameters
    ) -> driver.Entry: ...


@contextlib.contextmanager
def executing_device(
    gpu: Gpu, engine: Engine, listener: Listener, *, invented: stand_in.Invented, cache: bool
) -> Iterator[Callable[[], None]]:
    """Yield the function that waits for the device."""
    tiled: TiledKernels = weakref.WeakSet()

    def launch_tiled(original: Any, *arguments: Any, **keywords: Any) -> Any:
        kernel = arguments[0] if arguments else keywords.get("kernel")
        if isinstance(kernel, internals.Kernel):
            tiled.add(kernel.func)
        return original(*arguments, **keywords)

    with Patches() as patches:
        made = functools.partial(driver.ExecutingDriver, gpu=gpu, invented=invented, engine=engine)
        device = stand_in.add_device(patches, gpu, invented, make_driver=made)
        streams = context.runtime.core.streams
        _load_into(patches, engine, device, tiled, cache=cache)
        stand_in.invent_kernel_properties(patches, invented)
        origins.watch(patches, None)
        patches.enter_context(listening(listener))
        redirection.surround(patches, context.launch_tiled, launch_tiled)
        redirection.surround(patches, context.capture_while, functools.partial(_ending_with_a_fault, engine))
        yield streams.synchronize


class _Executable:
    """What Warp takes for a loaded module. Each kernel is generated when it is first launched."""

    handle = None

    def __init__(self, module: Any, device: Any, block_dim: int, load: Callable[[Any, int], Any]) -> None:
        self.device, self.block_dim = device, block_dim
        with internals.front_end_lock:  # hashing is where Warp works out the rank and the shape of each kernel's grid
            context.ModuleHasher(internals.live_kernels(module), internals.module_options(module, block_dim))
        self.stamp, self._load = internals.module_stamp(module), load
        self.kernel_hooks: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def get_kernel_hooks(self, kernel: Any) -> Any:
        if kernel not in self.kernel_hooks:
            self.kernel_hooks[kernel] = self._load(kernel, self.block_dim)
        return self.kernel_hooks[kernel]


def _load_into(patches: Patches, engine: Engine, own_device: Any, tiled: TiledKernels, *, cache: bool) -> None:
    executables: weakref.WeakKeyDictionary[Any, dict[int, _Executable]] = weakref.WeakKeyDictionary()
    really_load = internals.Module.load
    with own_work():
        scratch = patches.enter_context(tempfile.TemporaryDirectory(prefix="smemcheck-", ignore_cleanup_errors=True))
    cpu_builds = os.path.join(cache_folder(), f"warp-{internals.VERSION}") if cache else scratch

    def hooks(kernel: Any, block_dim: int) -> Any:
        source: CudaSource | CannotCheck
        try:
            source = cuda_source(kernel, block_dim, own_device.arch, cache=cache)
        except CannotCheck as error:
            source = CannotCheck(str(error))
        loaded = LoadedKernel(kernel, block_dim, source, tiled)
        entries: list[Any] = [None, None]
        sizes = [0, 0]
        directions: tuple[Direction, ...] = ("forward", "backward") if internals.has_backward(kernel) else ("forward",)
        for position, direction in enumerate(directions):
            entries[position] = engine.entry(kernel, loaded, direction, Parameters(kernel, direction))
            sizes[position] = source.entries[direction].requested if isinstance(source, CudaSource) else 0
        return context.KernelHooks(*entries, *sizes)

    def load(module: Any, device: Any, block_dim: int | None = None, *arguments: Any, **keywords: Any) -> Any:
        if device is not own_device and context.runtime.get_device(device) is not own_device:
            if (None, block_dim) in module.execs and block_dim in module.hashers:
                return really_load(module, device, block_dim, *arguments, **keywords)
            with internals.front_end_lock, own_work(), Patches() as redirected:
                redirected.set(internals.wp.config, "kernel_cache_dir", cpu_builds)
                return really_load(module, device, block_dim, *arguments, **keywords)
        chosen, known = block_dim or module.options["block_dim"], executables.setdefault(module, {})
        if chosen not in known or known[chosen].stamp is not internals.module_stamp(module):
            known[chosen] = _Executable(module, own_device, chosen, hooks)
        return known[chosen]

    patches.set(internals.Module, "load", load)
    stand_in.stop_clock_for_builds(patches)


def _ending_with_a_fault(
    engine: Engine, capture_while: Any, condition: Any, while_body: Any, *rest: Any, **keywords: Any
) -> Any:
    """Outside a capture the loop is Python's. A launch that was abandoned may be the one that was to end it."""
    abandoned = engine.abandoned

    def body(**given: Any) -> None:
        while_body(**given) if callable(while_body) else context.capture_launch(while_body)
        context.synchronize_device(condition.device)
        if engine.abandoned != abandoned:
            condition.zero_()

    is_plain_loop = (
        isinstance(condition, internals.wp.array) and condition.device.is_cuda and not condition.device.is_capturing
    )
    return capture_while(condition, body if is_plain_loop else while_body, *rest, **keywords)
