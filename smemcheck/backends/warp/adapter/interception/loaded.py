"""This module holds what a real GPU has loaded for a kernel."""

import functools
import weakref
from typing import Any, NamedTuple, get_args

from msgspec.structs import replace

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.interception.dispatcher import Launch
from smemcheck.backends.warp.native.emitted import Emitted
from smemcheck.model import gpus
from smemcheck.model.kernel import Direction

# By hooks. A repair outlasts its guard, and must not hide the fault from a later one.
_warps_requests: weakref.WeakKeyDictionary[Any, dict[Direction, int]] = weakref.WeakKeyDictionary()


class LoadedPass(NamedTuple):
    requested: int  # by Warp, before any repair
    static: int | None  # the driver's figure, where this Warp can ask for it
    needed: int | None  # by its source, if that settles it
    has_allocator: bool


class Loaded(NamedTuple):
    passes: dict[Direction, LoadedPass]
    has_source: bool  # its CUDA is in Warp's cache
    hooks: Any  # Warp's record of the kernel's entry points and requests


def gpu_of(device: Any) -> gpus.Gpu:
    nearest = min(gpus.KNOWN, key=lambda gpu: abs(gpu.arch - device.arch))
    limit = getattr(device, "max_shared_memory_per_block", nearest.limit)
    return replace(nearest, name=f"sm_{device.arch}", arch=device.arch, limit=limit)


def load(launch: Launch, block_dim: int) -> Loaded | None:
    """Load its module as the launch would. Raises what Warp raises."""
    kernel, command = launch.kernel, launch.command
    if command is None:
        return load_from(kernel.module, kernel, launch.device, block_dim)
    # A recorded command keeps its executable when the module goes on to another build.
    is_current = command.module_exec in kernel.module.execs.values()
    emitted = _emitted(kernel.module, block_dim) if is_current else None
    return _describe(kernel, launch.device, command.hooks, emitted)


def load_from(module: Any, kernel: Any, device: Any, block_dim: int) -> Loaded | None:
    executable = module.load(device, block_dim)
    if executable is None:
        return None
    return _describe(kernel, device, executable.get_kernel_hooks(kernel), _emitted(module, block_dim))


def given_bytes(hooks: Any, direction: Direction) -> int:
    """Return what a launch gets now, which a repair may have raised."""
    return int(getattr(hooks, f"{direction}_smem_bytes"))


def _describe(kernel: Any, device: Any, hooks: Any, emitted: Emitted | None) -> Loaded:
    passes = {}
    for direction in get_args(Direction):
        symbol = internals.entry_point(kernel, direction)
        requested = _warps_requests.setdefault(hooks, {}).setdefault(direction, given_bytes(hooks, direction))
        entries = emitted.functions(symbol) if emitted else []
        passes[direction] = LoadedPass(
            requested=requested,
            static=internals.loaded_static(device, getattr(hooks, direction)),
            needed=emitted.peak(symbol) if emitted else None,
            # From 1.19, Warp sets the tile allocator up only where it requests something.
            has_allocator=internals.RELEASE < (1, 19) or (entries[0].has_allocator if entries else requested > 0),
        )
    return Loaded(passes, emitted is not None, hooks)


def _emitted(module: Any, block_dim: int) -> Emitted | None:
    try:
        with open(internals.cached_source_path(module, block_dim), encoding="utf-8") as stream:
            return _indexed(stream.read(), block_dim)
    except OSError:
        return None


@functools.lru_cache(2)  # a module's kernels tend to be launched one after another
def _indexed(source: str, block_dim: int) -> Emitted:
    return Emitted(source, {}, block_dim)
