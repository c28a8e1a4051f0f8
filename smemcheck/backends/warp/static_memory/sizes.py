"""This module decides when the bounds on a kernel's static bytes are not enough, and what to compile with it.

The compiler drops a `__shared__` variable that no kernel of the module reads, so a kernel's figure can depend on its
other pass, and on siblings that use the same builtins. In debug mode it starts every kernel's dynamic memory after the
module's largest static block, so there the figure depends on all siblings.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from smemcheck.analysis.sizes import registers
from smemcheck.backends.warp.adapter.compiling import compiler
from smemcheck.backends.warp.adapter.releases import allocator_bytes
from smemcheck.backends.warp.pipeline import BuiltKernel
from smemcheck.backends.warp.static_memory import floor
from smemcheck.config.settings import Settings
from smemcheck.ir.values import aligned
from smemcheck.model import fit, occupancy
from smemcheck.model.gpus import DEFAULT, Gpu
from smemcheck.model.kernel import Gap, Pass, Static
from smemcheck.model.outcome import Outcome
from smemcheck.support.errors import CannotCheck

_MOST_SIBLINGS = 16  # with more, the compile would take minutes

Doubt = Callable[[Pass, Gpu], bool]  # whether a verdict hangs on the exact static bytes


class StaticMemory:
    def __init__(self, kernel: BuiltKernel, settings: Settings, outcome: Outcome) -> None:
        self._kernel = self._in_module = kernel
        self._module: Sequence[BuiltKernel] = ()
        self._settings, self._outcome = settings, outcome
        self._targets = [gpu for gpu in settings.targets if not gpu.is_cpu]
        self._options = kernel.build.compile_options
        self._pays_for_siblings = self._options["config"] == "debug" and _may_use_allocator(kernel)

    def needs_module(self) -> bool:
        """Say whether its figures may turn on its siblings. If so, `place_in` must come before any other call."""
        if self._pays_for_siblings or not _own_static(self._kernel):
            return self._pays_for_siblings
        return any(
            self._needs_compile(usage, gpu, is_doubtful=fit.in_doubt(usage, gpu) or fit.cap_in_doubt(usage, gpu))
            for usage in map(self._bounded, self._kernel.sizes.passes)
            for gpu in self._targets
        )

    def place_in(self, kernel: BuiltKernel, module: Sequence[BuiltKernel]) -> None:
        """Take a build of its whole module, in which it is `kernel`."""
        self._in_module, self._module = kernel, module

    def settle(self, direction: str, gaps: list[Gap]) -> Pass:
        """Compile the pass for each target whose verdict needs it, or as the settings say."""
        return self._settle(direction, gaps, fit.in_doubt)

    def settle_unlaunched(self, forward: Pass, gaps: list[Gap]) -> Pass:
        """Settle a backward pass that may go unused. Even if it does not fit, its module must compile."""

        def in_doubt(usage: Pass, gpu: Gpu) -> bool:
            return fit.in_doubt(usage, gpu) or (fit.fits(forward, gpu) and fit.cap_in_doubt(usage, gpu))

        return self._settle("backward", gaps, in_doubt)

    def fatal_backward(self, forward: Pass, gaps: list[Gap]) -> Pass | None:
        """Return a backward pass that was to be left out, if it keeps its module from compiling."""
        return self.over_cap("backward", gaps) if any(fit.fits(forward, gpu) for gpu in self._targets) else None

    def over_cap(self, direction: str, gaps: list[Gap]) -> Pass | None:
        """Return the pass, if it keeps its module from compiling for some target."""
        usage = self._bounded(direction)
        if any(fit.cap_in_doubt(usage, gpu) for gpu in self._targets):
            usage = self._settle(direction, gaps, fit.cap_in_doubt)
        return usage if any(fit.over_static_cap(usage, gpu) for gpu in self._targets) else None

    def _settle(self, direction: str, gaps: list[Gap], in_doubt: Doubt) -> Pass:
        usage = self._bounded(direction)
        doubtful = [gpu for gpu in self._targets if in_doubt(usage, gpu)]
        chosen = [gpu for gpu in self._targets if self._needs_compile(usage, gpu, is_doubtful=gpu in doubtful)]
        required = [gpu for gpu in chosen if gpu in doubtful or self._is_asked_for(usage, gpu)]
        if chosen and not self._settings.gpus:  # one compile informs the whole table
            chosen, required = [DEFAULT], [DEFAULT] if required else []
        found = {}
        for gpu in chosen:
            try:
                with self._outcome.compiling():
                    found[gpu.name] = self._compile_in_module(direction, gpu.arch)
            except CannotCheck as error:
                if gpu in required:
                    gaps.append(Gap(f"its static shared memory is unknown: {error}"))
        if found and not self._settings.gpus:
            usage = replace(usage, static=replace(found[DEFAULT.name], exact=False))
        return replace(usage, static_by_gpu=found)

    def _bounded(self, direction: str) -> Pass:
        usage = self._kernel.sizes.passes[direction]
        static = self._bounds(usage.static)
        if direction == "backward":
            static = replace(static, low=static.low + floor.in_backward(self._kernel.entry.function))
        return replace(usage, static=static, lifts_static_cap=bool(self._options["arch_suffix"]))

    def _bounds(self, static: Static) -> Static:
        """The bounds from the IR are those of an optimised build of the kernel alone."""
        is_optimised = self._options["config"] != "debug" and self._options["optimization_level"] > 0
        if is_optimised or static.high is None or not _may_use_allocator(self._kernel):
            return static
        # Unoptimised, the code of a builtin's temporary tile keeps the allocator, though nothing is allocated.
        high = allocator_bytes(self._kernel.build.block_dim) + _beyond_allocator(static)
        if self._pays_for_siblings and self._module:
            high = allocator_bytes(self._kernel.build.block_dim) + sum(map(_own_static, self._module))
        return Static(static.low, aligned(int(high)) if math.isfinite(high) else None)

    def _needs_compile(self, usage: Pass, gpu: Gpu, *, is_doubtful: bool) -> bool:
        if self._settings.compile != "auto":
            return self._settings.compile == "always"
        block_dim = self._kernel.build.block_dim
        if self._has_many_values and fit.fits(usage, gpu):
            return True
        return is_doubtful or (self._settings.exact_occupancy and occupancy.in_doubt(usage, gpu, block_dim))

    @functools.cached_property
    def _has_many_values(self) -> bool:
        return registers.may_pass_the_limit(self._kernel.build, self._kernel.entry.function)

    def _is_asked_for(self, usage: Pass, gpu: Gpu) -> bool:
        return self._settings.compile == "always" and fit.fits(usage, gpu)

    def _compile_in_module(self, direction: str, arch: int) -> Static:
        kernel, module = self._in_module, self._module
        siblings = [each for each in module if each is not kernel and each.build is kernel.build and _own_static(each)]
        is_complete = len(siblings) < _MOST_SIBLINGS
        if not is_complete:
            largest = sorted(siblings, key=_own_static, reverse=True)[: _MOST_SIBLINGS - 1]
            siblings = largest if self._pays_for_siblings else []
        if siblings:
            with contextlib.suppress(CannotCheck):  # a sibling that does not compile is reported for itself
                return self._compile([kernel, *siblings], direction, arch, is_complete=is_complete)
            is_complete = is_complete and not self._pays_for_siblings
        return self._compile([kernel], direction, arch, is_complete=is_complete)

    def _compile(self, together: list[BuiltKernel], direction: str, arch: int, *, is_complete: bool) -> Static:
        """Return the figure of the first of them."""
        kernel = together[0]
        symbol = kernel.entry.symbols[direction]

        def compiled(symbols: set[str]) -> compiler.Compiled:
            source = kernel.emitted.source_for(symbols)
            return compiler.compile_cuda(kernel.build, source, arch, self._settings.cache)

        found = compiled({name for each in together for name in each.entry.symbols.values()})
        if symbol not in found.sizes and len(together) == 1:  # its other pass was refused
            found = compiled({symbol})
        if symbol not in found.sizes:
            raise CannotCheck(f"the compiled module has no kernel `{symbol}`")
        size, is_exact = found.sizes[symbol], is_complete and found.arch == arch
        return Static(size, size, exact=is_exact, registers=found.registers.get(symbol))


def _beyond_allocator(static: Static) -> float:
    return math.inf if static.high is None else static.high - aligned(static.low)


def _own_static(kernel: BuiltKernel) -> float:
    """Return at most how many static bytes its passes have together, besides the allocator's."""
    return sum(_beyond_allocator(usage.static) for usage in kernel.sizes.passes.values())


def _may_use_allocator(kernel: BuiltKernel) -> bool:
    return bool(_own_static(kernel)) or any(usage.static.low for usage in kernel.sizes.passes.values())
