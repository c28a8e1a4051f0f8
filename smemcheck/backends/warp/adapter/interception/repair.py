"""This module gives a loaded kernel more dynamic shared memory than Warp requests for it.

A repair lasts as long as the module stays loaded: commands, tapes and graphs made under a guard are used after it.
"""

import tempfile
import weakref
from typing import Any, NamedTuple

from smemcheck.backends.guarding import CannotRepair
from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.frontend.journal import Journal
from smemcheck.backends.warp.adapter.frontend.tracer import Tracer
from smemcheck.backends.warp.adapter.interception import loaded
from smemcheck.backends.warp.adapter.interception.dispatcher import Launch
from smemcheck.backends.warp.adapter.internals import context
from smemcheck.model.kernel import Direction
from smemcheck.support.errors import describe
from smemcheck.support.patching import Patches

_TOTALS = ("get_total_required_shared", "get_total_required_shared_backward")


class _Rebuilt(NamedTuple):
    executables: list[Any]  # unloaded when they are collected
    module: loaded.Loaded


# By the original hooks, which Warp keeps for as long as a command or a graph may use them.
_rebuilt: weakref.WeakKeyDictionary[Any, _Rebuilt] = weakref.WeakKeyDictionary()


def resize(launch: Launch, block_dim: int, module: loaded.Loaded, *, direction: Direction, needed: int) -> int:
    """Return the bytes that this pass gets from now on."""
    hooks = module.hooks
    function = getattr(hooks, direction)
    # With no allocator set up, more bytes only seem to help: the tiles start at an offset that another kernel left.
    if not module.passes[direction].has_allocator:
        if hooks not in _rebuilt:
            _rebuilt[hooks] = _rebuild(launch.kernel, launch.device, block_dim)
        rebuilt = _rebuilt[hooks].module
        if not rebuilt.passes[direction].has_allocator:
            raise CannotRepair(f"{internals.TOOLCHAIN} sets up no tile allocator for it")
        function = getattr(rebuilt.hooks, direction)
        needed = max(needed, rebuilt.passes[direction].needed or 0)
    needed = max(needed, loaded.given_bytes(hooks, direction))
    with launch.device.context_guard:
        if not context.runtime.core.wp_cuda_configure_kernel_shared_memory(function, needed):
            raise CannotRepair(f"{launch.device.alias} refuses to give it {needed:,} B")
    setattr(hooks, f"{direction}_smem_bytes", needed)
    setattr(hooks, direction, function)
    return needed


def _rebuild(kernel: Any, device: Any, block_dim: int) -> _Rebuilt:
    """Compile the kernel alone, with the set-up. Warp's hash would not tell this build from its own."""
    journal = Journal(pristine=True)
    with internals.front_end_lock, tempfile.TemporaryDirectory(prefix="smemcheck-") as cache, Patches() as patches:
        patches.callback(journal.undo)
        patches.set(internals.codegen, "options", getattr(internals.codegen, "options", {}))
        patches.set(internals.wp.config, "kernel_cache_dir", cache)
        internals.silence(patches)
        Tracer(journal).install(patches)  # it has the journal keep each function that the build changes
        journal.keep_kernel(kernel)
        for name in _TOTALS:
            setattr(kernel.adj, name, _at_least_some(getattr(kernel.adj, name)))
        double = _module_of_one(kernel)
        try:
            module = loaded.load_from(double, kernel, device, block_dim)
        except Exception as error:
            raise CannotRepair(f"it must be compiled again, which failed: {describe(error)}") from error
    if module is None:
        raise CannotRepair("it must be compiled again, which failed")
    return _Rebuilt(list(double.execs.values()), module)


def _at_least_some(total: Any) -> Any:
    return lambda *arguments, **keywords: total(*arguments, **keywords) or 16


def _module_of_one(kernel: Any) -> Any:
    double = object.__new__(internals.Module)
    tables = {name: dict(value) for name, value in vars(kernel.module).items() if type(value) is dict}
    vars(double).update(vars(kernel.module), **tables, _live_kernels=[kernel])
    double.unload()  # forgets the module's executables and hashes
    return double
