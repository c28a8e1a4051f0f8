"""The dry run's Warp: a CUDA device on which nothing is compiled and nothing runs."""

import contextlib
import functools
import gc
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

from smemcheck.backends.warp import internals, origins
from smemcheck.backends.warp.driver import CONTEXT, READ_BACK, Driver
from smemcheck.backends.warp.examine import Examiner
from smemcheck.backends.warp.internals import context
from smemcheck.backends.warp.launches import Listener, listening
from smemcheck.backends.warp.redirection import replace_function
from smemcheck.core.gpus import Gpu
from smemcheck.core.outcome import Outcome
from smemcheck.core.patching import Patches
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label, calling_site

Invented = Callable[[str], None]
# What each kind of object would hand to the real driver when it is collected.
_HANDLES = {"Stream": "cuda_stream", "Event": "owner", "Graph": "graph"}
_HANDLES |= dict.fromkeys(("Mesh", "Bvh", "HashGrid", "Volume"), "id")


@contextlib.contextmanager
def stand_in(gpu: Gpu, outcome: Outcome, listener: Listener, made: list[Any] | None = None) -> Iterator[None]:
    """Launches go to `listener`, and each answer that had to be made up goes to `outcome`, once for each line."""
    noted: set[Label] = set()

    def invented(what: str) -> None:
        if (
            what == READ_BACK and not listener.has_seen_a_launch
        ):  # before the first launch, arrays hold what the host put there
            return
        site = calling_site("warp", "numpy")
        if site is not None and (note := Label(site, f"invented: {what}")) not in noted:
            noted.add(note)
            outcome.add(note)

    listener.executes = False
    context.init()
    with Patches() as patches:
        if not gpu.is_cpu:
            _add_device(patches, gpu, invented)
        _skip_loading(patches, gpu, invented)
        _take_every_branch(patches, invented)
        origins.watch(patches, made)
        patches.enter_context(listening(listener))
        yield


def _add_device(patches: Patches, gpu: Gpu, invented: Invented) -> None:
    runtime = context.runtime
    library = runtime.core._library if isinstance(runtime.core, Driver) else runtime.core
    driver = Driver(library, gpu, invented)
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
        allocator.deallocate = allocator.deleter = driver.release

    def sm_count(asked: Any) -> int:
        if asked is device:
            invented(f"the device's `sm_count`, as {driver.sm_count}")
        return int(vars(asked)["sm_count"])

    patches.set(context.Device, "sm_count", property(sm_count, lambda asked, count: vars(asked).update(sm_count=count)))


def _disarm(device: Any) -> None:
    """Take the made-up handles off whatever outlives the dry run."""
    if device._context is None:
        return
    for each in gc.get_objects():
        handle = _HANDLES.get(type(each).__name__) if str(type(each).__module__).startswith("warp") else None
        if handle is not None and vars(each).get("device") is device:
            setattr(each, handle, None)


def _skip_loading(patches: Patches, gpu: Gpu, invented: Invented) -> None:
    examiner = Examiner(Settings(gpus=(gpu,), compile="never"), Outcome(), pristine=True)

    def hooks(block_dim: int, kernel: Any) -> Any:
        model = examiner.examine_launched(kernel, block_dim)
        backward = model.backward.requested if model.backward else 0
        return context.KernelHooks(1, 1, model.forward.requested or 0, backward or 0)

    def load(module: Any, device: Any, block_dim: int | None = None, *arguments: Any, **keywords: Any) -> Any:
        chosen = block_dim or module.options["block_dim"]
        return types.SimpleNamespace(block_dim=chosen, get_kernel_hooks=functools.partial(hooks, chosen))

    signature = inspect.signature(context.Launch.__init__)

    def record(command: Any, *arguments: Any, **keywords: Any) -> None:
        call = signature.bind(command, *arguments, **keywords)
        call.apply_defaults()
        vars(command).update(list(call.arguments.items())[1:])
        command.device = context.runtime.get_device(command.device)
        command.block_dim = command.block_dim or internals.DEFAULT_BLOCK_DIM

    def properties(*arguments: Any, **keywords: Any) -> dict[str, int]:
        invented("a kernel's register count and local memory")
        return {"register_count": 32, "local_memory_size": 0}

    patches.set(internals.Module, "load", load)
    patches.set(context.Launch, "__init__", functools.wraps(context.Launch.__init__)(record))
    for name in [name for name in vars(context.Launch) if name.startswith("set_")]:
        patches.set(context.Launch, name, lambda *arguments, **keywords: None)
    replace_function(patches, "capture_launch", lambda *arguments, **keywords: None)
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
