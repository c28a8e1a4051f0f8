"""This module gives Warp a CUDA device on which nothing is compiled and nothing runs. The CPU works as ever."""

import contextlib
import functools
import gc
import tempfile
import types
from collections.abc import Callable, Iterator
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.fake_gpu import jax_stand_in
from smemcheck.backends.warp.adapter.fake_gpu.driver import CONTEXT, READ_BACK, Driver
from smemcheck.backends.warp.adapter.inspection import origins
from smemcheck.backends.warp.adapter.interception.launches import Listener, executing, listening
from smemcheck.backends.warp.adapter.interception.redirection import replace_function
from smemcheck.backends.warp.adapter.internals import context
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Label, calling_site
from smemcheck.support import accounting, clock
from smemcheck.support.patching import Patches

Invented = Callable[[str], None]
Analyze = Callable[[Any, int], Kernel]  # of a kernel at a block_dim
# What each kind of object would hand to the real driver when it is collected.
_HANDLES = {
    "Stream": ["cuda_stream"],
    "Event": ["owner"],
    "Graph": ["graph"],
    "Mesh": ["id"],
    "Bvh": ["id"],
    "HashGrid": ["id"],
    "Volume": ["id"],
    "Texture": ["_tex_handle", "_array_handle", "_surface_handle"],
}


@contextlib.contextmanager
def stand_in(
    gpu: Gpu, outcome: Outcome, listener: Listener, *, analyze: Analyze, made: list[Any] | None
) -> Iterator[None]:
    """Launches go to `listener`, and each answer that had to be made up goes to `outcome`, once for each line."""
    note = noting(outcome)

    def invented(what: str) -> None:
        if what != READ_BACK or listener.has_seen_a_launch:  # until then, arrays hold what the host put there
            note(what)

    def make_driver(library: Any) -> Driver:
        return Driver(library, gpu, invented=invented, values_are_real=lambda: not listener.has_seen_a_launch)

    listener.executes = False
    context.init()
    with Patches() as patches:
        if not gpu.is_cpu:
            add_device(patches, gpu, invented, make_driver=make_driver)
        _skip_loading(patches, analyze, invented)
        _take_every_branch(patches, invented)
        jax_stand_in.install(patches, invented)
        origins.watch(patches, made)
        patches.enter_context(listening(listener))
        yield


def noting(outcome: Outcome) -> Invented:
    """Return a function that notes a made-up answer, once for each line that asks for it."""
    noted: set[Label] = set()

    def invented(what: str) -> None:
        site = calling_site("warp", "numpy")
        if site is not None and (note := Label(site, f"invented: {what}")) not in noted:
            noted.add(note)
            outcome.add(note)

    return invented


def add_device(
    patches: Patches, gpu: Gpu, invented: Invented, *, make_driver: Callable[[Any], Driver] | None = None
) -> Any:
    """Make a new device the only CUDA device, and return it. `make_driver` is given Warp's native library."""
    runtime = context.runtime
    library = runtime.core.library if isinstance(runtime.core, Driver) else runtime.core
    driver = make_driver(library) if make_driver else Driver(library, gpu, invented=invented, values_are_real=bool)
    patches.set(runtime, "core", driver)
    patches.set(runtime, "driver_version", runtime.toolkit_version or (13, 0))
    patches.set(runtime, "toolkit_version", runtime.driver_version)
    patches.set(runtime, "is_cuda_enabled", True)
    patches.set(runtime, "nvrtc_supported_archs", {*runtime.nvrtc_supported_archs, gpu.arch})
    patches.set(runtime, "default_ptx_arch", gpu.arch)
    device = context.Device(runtime, "cuda:0", ordinal=0, is_primary=True)
    patches.callback(_disarm, device)
    patches.set(runtime, "device_map", {"cpu": runtime.cpu_device, "cuda:0": device})
    patches.set(runtime, "context_map", {None: runtime.cpu_device, CONTEXT: device})
    for name in ("cuda_devices", "cuda_primary_devices"):
        patches.set(runtime, name, [device])
    patches.set(runtime, "default_device", device)
    patches.set(runtime, "captures", {})
    # Arrays can outlive the dry run, and must then not be freed through the real driver.
    device.context_guard = contextlib.nullcontext()
    pinned = type(runtime.cpu_device.pinned_allocator)(runtime.cpu_device)
    patches.set(runtime.cpu_device, "pinned_allocator", pinned)
    for allocator in (device.default_allocator, device.mempool_allocator, pinned):
        allocator.deallocate = allocator.deleter = driver.memory.release

    def sm_count(asked: Any) -> int:
        if asked is device:
            invented(f"the device's `sm_count`, as {driver.sm_count}")
        return int(vars(asked)["sm_count"])

    patches.set(context.Device, "sm_count", property(sm_count, lambda asked, count: vars(asked).update(sm_count=count)))
    return device


def _disarm(device: Any) -> None:
    """Take the made-up handles off whatever outlives the dry run."""
    if device._context is None:
        return
    kinds = {kind: names for name, names in _HANDLES.items() for kind in _with_subclasses(name)}
    arrays = (internals.wp.array, internals.wp.indexedarray)
    for each in gc.get_objects():
        if type(each) in kinds and vars(each).get("device") is device:
            vars(each).update(dict.fromkeys(kinds[type(each)]))
        elif type(each) in arrays and getattr(each, "device", None) is device:
            each.device = context.runtime.cpu_device  # its memory is the host's, so it stays usable


def _with_subclasses(name: str) -> list[type]:
    """Return empty where this Warp has no class of that name."""
    root = getattr(internals.wp, name, None) or getattr(context, name, None)
    kinds = [root] if root else []
    for kind in kinds:
        kinds += kind.__subclasses__()
    return kinds


def _skip_loading(patches: Patches, analyze: Analyze, invented: Invented) -> None:
    def hooks(block_dim: int, kernel: Any) -> Any:
        model = analyze(kernel, block_dim)
        backward = model.backward.requested if model.backward else 0
        return context.KernelHooks(1, 1, model.forward.requested or 0, backward or 0)

    really_load = internals.Module.load
    own_cache = patches.enter_context(tempfile.TemporaryDirectory(prefix="smemcheck-", ignore_cleanup_errors=True))

    def load(module: Any, device: Any, block_dim: int | None = None, *arguments: Any, **keywords: Any) -> Any:
        if executing():
            accounting.ledger.read_body(accounting.EVERY_BODY)  # the program goes on with what they compute
            with internals.front_end_lock, Patches() as redirected:  # the program may have named a cache of its own
                redirected.set(internals.wp.config, "kernel_cache_dir", own_cache)
                return really_load(module, device, block_dim, *arguments, **keywords)
        chosen = block_dim or module.options["block_dim"]
        return types.SimpleNamespace(block_dim=chosen, get_kernel_hooks=functools.partial(hooks, chosen))

    patches.set(internals.Module, "load", load)
    stop_clock_for_builds(patches)
    invent_kernel_properties(patches, invented)


def stop_clock_for_builds(patches: Patches) -> None:
    for name in ("build_cpu", "build_cuda"):  # for launches on the CPU, and for ahead-of-time builds
        patches.set(internals.build, name, clock.compiling()(getattr(internals.build, name)))


def invent_kernel_properties(patches: Patches, invented: Invented) -> None:
    def properties(*arguments: Any, **keywords: Any) -> dict[str, int]:
        invented("a kernel's register count and local memory")
        return {"register_count": 32, "local_memory_size": 0}

    if hasattr(context, "get_cuda_kernel_properties"):
        replace_function(patches, "get_cuda_kernel_properties", properties)


def _take_every_branch(patches: Patches, invented: Invented) -> None:
    def capture_if(
        condition: Any, on_true: Any = None, on_false: Any = None, stream: Any = None, **keywords: Any
    ) -> None:
        invented("the condition of `capture_if`; both sides were taken")
        for body in filter(callable, (on_true, on_false)):
            body(**keywords)

    def capture_while(condition: Any, while_body: Any, stream: Any = None, **keywords: Any) -> None:
        invented("the condition of `capture_while`; its body was taken once")
        if callable(while_body):
            while_body(**keywords)

    replace_function(patches, "capture_if", capture_if)
    replace_function(patches, "capture_while", capture_while)
