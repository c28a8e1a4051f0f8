"""From live Warp kernels to the model: which kernels to build together, and when to compile."""

import functools
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

from msgspec.structs import replace

from smemcheck.backends.warp import internals, origins, spans
from smemcheck.backends.warp.front_end import FrontEndError, run_front_end
from smemcheck.backends.warp.measure import Measured, measure
from smemcheck.backends.warp.screening import may_use_shared
from smemcheck.backends.warp.static_sizes import compiled_static, has_static
from smemcheck.core import fit
from smemcheck.core.errors import CannotCheck, describe
from smemcheck.core.gpus import CPU, DEFAULT, Gpu
from smemcheck.core.model import Gap, Kernel, Pass, Static
from smemcheck.core.outcome import Outcome
from smemcheck.core.settings import Settings

Built = Measured | CannotCheck


class Examiner:
    """`pristine` judges modules as a new process would build them, whatever this one has built before."""

    def __init__(self, settings: Settings, outcome: Outcome, pristine: bool) -> None:
        self._settings, self._outcome, self._pristine = settings, outcome, pristine
        self._cuda = [gpu for gpu in settings.targets if not gpu.is_cpu]
        self._arch = self._cuda[0].arch if settings.gpus and self._cuda else DEFAULT.arch
        # Siblings that were built along with an earlier kernel, valid while their module keeps its stamp.
        self._spare: weakref.WeakKeyDictionary[Any, dict[object, tuple[object, Built]]] = weakref.WeakKeyDictionary()

    def examine(self, kernels: Sequence[Any], block_dim: int, apart: Collection[Any] = ()) -> list[Kernel]:
        """One model for each concrete kernel. Kernels in `apart` are left out of their module's build."""
        built = self._build_all(kernels, block_dim, self._arch, apart)
        # Only an FFT's workspace depends on the architecture. The largest stands for all the targets.
        with_fft = [each for each in kernels if isinstance(found := built[each], Measured) and found.frames.workspaces]
        for arch in sorted({gpu.arch for gpu in self._settings.gpus if not gpu.is_cpu} - {self._arch}):
            for kernel, other in self._build_all(with_fft, block_dim, arch, apart).items():
                built[kernel] = max(built[kernel], other, key=_weight)
        wants_cpu = CPU in self._settings.gpus
        on_cpu = self._build_all(kernels, internals.cpu_block_dim(block_dim), None, apart) if wants_cpu else {}
        source = built if self._cuda else on_cpu
        return [self._model(kernel, block_dim, source[kernel], on_cpu.get(kernel), apart) for kernel in kernels]

    def examine_launched(self, kernel: Any, block_dim: int) -> Kernel:
        """As `examine`, but a kernel that cannot reach shared memory is not built: Warp's errors in it go unseen."""
        if self._settings.compile == "always" or may_use_shared(kernel):
            return self.examine([kernel], block_dim)[0]
        nothing = Pass(0, 0, static=Static(0, 4 * block_dim), cpu_needed=0)
        has_backward = self._settings.backward and internals.has_backward(kernel)
        return replace(outline(kernel, block_dim), forward=nothing, backward=nothing if has_backward else None)

    def _build_all(
        self, kernels: Sequence[Any], block_dim: int, arch: int | None, apart: Collection[Any]
    ) -> dict[Any, Built]:
        built: dict[Any, Built] = {}
        by_module: dict[int, list[Any]] = {}
        for kernel in kernels:
            stamp, spare = self._spare.get(kernel, {}).pop((block_dim, arch), (None, None))
            if spare is not None and stamp is internals.module_stamp(kernel.module):
                built[kernel] = spare
            else:
                by_module.setdefault(id(kernel.module), []).append(kernel)
        for wanted in by_module.values():
            built |= self._build_module(wanted, block_dim, arch, apart)
        return built

    def _build_module(
        self, wanted: list[Any], block_dim: int, arch: int | None, apart: Collection[Any]
    ) -> dict[Any, Built]:
        """Siblings matter only through helpers with tiles, so the whole module is built only where there are some."""
        built = self._build_sound(wanted, block_dim, arch)
        sharing = [kernel for kernel, found in built.items() if isinstance(found, Measured) and found.shares_tiles]
        if not sharing:
            return built
        module = wanted[0].module
        everyone = _module_around(wanted, apart)
        whole = built if len(everyone) == len(wanted) else self._build_sound(everyone, block_dim, arch)
        sharing = [kernel for kernel, found in whole.items() if isinstance(found, Measured) and found.shares_tiles]
        if internals.ORDER_VARIES and len(sharing) > 1:
            for kernel, other in self._build_sound(sharing[::-1], block_dim, arch).items():
                whole[kernel] = max(whole[kernel], other, key=_weight)
        for kernel in whole.keys() - built.keys() if not apart else ():
            self._spare.setdefault(kernel, {})[block_dim, arch] = (internals.module_stamp(module), whole[kernel])
        return {kernel: whole[kernel] for kernel in wanted}

    def _build_sound(self, kernels: list[Any], block_dim: int, arch: int | None) -> dict[Any, Built]:
        """Build them together, less those that Warp refuses, so that one broken kernel does not hide the others."""
        try:
            return self._build(kernels, block_dim, arch)
        except CannotCheck as error:
            if len(kernels) == 1:
                return {kernels[0]: error}
        alone = {kernel: self._build_sound([kernel], block_dim, arch)[kernel] for kernel in kernels}
        sound = [kernel for kernel in kernels if isinstance(alone[kernel], Measured)]
        try:
            return alone | (self._build(sound, block_dim, arch) if len(sound) > 1 else {})
        except CannotCheck as error:
            return alone | {kernel: error for kernel in sound if getattr(alone[kernel], "shares_tiles", False)}

    def _build(self, kernels: list[Any], block_dim: int, arch: int | None) -> dict[Any, Built]:
        build = run_front_end(kernels, block_dim, arch, pristine=self._pristine, cache=self._settings.cache)
        try:
            return dict(zip(kernels, measure(build), strict=True))
        except (LookupError, ValueError, AssertionError, RecursionError) as error:
            raise CannotCheck(f"smemcheck cannot follow what {internals.TOOLCHAIN} built: {describe(error)}") from None

    def _model(self, kernel: Any, block_dim: int, built: Built, on_cpu: Built | None, apart: Collection[Any]) -> Kernel:
        model = outline(kernel, block_dim)
        directions = ["forward", *["backward"] * (self._settings.backward and internals.has_backward(kernel))]
        if isinstance(built, CannotCheck):
            advice = f"if it is launched with another block_dim than {block_dim}, give that one"
            gap = Gap(str(built), help=advice if isinstance(built, FrontEndError) else "")
            return replace(model, backward=model.forward if "backward" in directions else None, gaps=(gap,))
        gaps = [gap for direction in directions for gap in built.gaps[direction]]
        with_siblings = functools.cache(lambda: self._with_siblings(kernel, built, apart))
        passes = {}
        for direction in directions:
            usage = built.passes[direction]
            if on_cpu is not None:
                usage = self._with_cpu(usage, on_cpu, direction, gaps)
            passes[direction] = self._with_static(usage, with_siblings, direction, gaps)
        return replace(
            model, forward=passes["forward"], backward=passes.get("backward"), gaps=tuple(dict.fromkeys(gaps))
        )

    def _with_siblings(self, kernel: Any, built: Measured, apart: Collection[Any]) -> tuple[Measured, list[Measured]]:
        everyone = _module_around([kernel], apart) if has_static(built) else []
        whole = self._build_sound(everyone, built.build.block_dim, self._arch) if len(everyone) > 1 else {}
        mine = whole.get(kernel)
        module = [each for each in whole.values() if isinstance(each, Measured)]
        return (mine, module) if isinstance(mine, Measured) else (built, [])

    @staticmethod
    def _with_cpu(usage: Pass, on_cpu: Built, direction: str, gaps: list[Gap]) -> Pass:
        if isinstance(on_cpu, CannotCheck):
            gaps.append(Gap(f"on the CPU, {on_cpu}"))
            return usage
        cpu = on_cpu.passes[direction]
        # With one thread a block, builtins keep their scratch on the call stack. With more, it comes from the arena.
        scratch = 0 if on_cpu.build.block_dim == 1 else cpu.static.high
        margin = None if scratch is None else scratch and 8 * scratch
        if (cpu.needed or 0) <= CPU.limit and (margin is None or (cpu.needed or 0) + margin > CPU.limit):
            gaps.append(Gap("with `enable_cpu_blocks`, the builtins' scratch may take it past the CPU arena"))
        return replace(usage, cpu_needed=cpu.needed)

    def _with_static(
        self, usage: Pass, with_siblings: Callable[[], tuple[Measured, list[Measured]]], direction: str, gaps: list[Gap]
    ) -> Pass:
        mode, named = self._settings.compile, bool(self._settings.gpus)
        doubtful = [gpu for gpu in self._cuda if fit.in_doubt(usage, gpu)]
        chosen: list[Gpu] = {"never": [], "auto": doubtful, "always": self._cuda}[mode]
        found: dict[str, Static] = {}
        # With no GPU named, one compile informs the whole table.
        for gpu in chosen if named else [DEFAULT] * bool(chosen):
            try:
                with self._outcome.compiling():
                    static = compiled_static(*with_siblings(), direction, gpu.arch, self._settings.cache)
            except CannotCheck as error:
                if any(fit.fits(usage, each) for each in ([gpu] if named else self._cuda)):
                    gaps.append(Gap(f"its static shared memory is unknown: {error}"))
                continue
            found[gpu.name] = static
            if not named:
                usage = replace(usage, static=replace(static, exact=False))
        return replace(usage, static_by_gpu=found)


def _module_around(wanted: list[Any], apart: Collection[Any]) -> list[Any]:
    chosen = set(wanted)
    live = [kernel for kernel in internals.live_kernels(wanted[0].module) if kernel in chosen or kernel not in apart]
    return list(dict.fromkeys([*live, *wanted]))


def _weight(built: Built) -> tuple[bool, int, int]:
    """Orders two builds of one kernel by which should be reported."""
    if isinstance(built, CannotCheck):
        return True, 0, 0
    return False, built.shortfall, built.passes["forward"].dynamic


def outline(kernel: Any, block_dim: int | None) -> Kernel:
    """Who a kernel is, with nothing measured."""
    origin = origins.origin_of(kernel)
    return Kernel(
        name=kernel.adj.fun_name,
        span=spans.definition_span(kernel.adj),
        backend="warp",
        forward=Pass(None, None),
        toolchain=internals.TOOLCHAIN,
        qualified_name=kernel.func.__qualname__.replace(".<locals>", ""),
        overload=internals.overload_name(kernel),
        block_dim=block_dim,
        arguments=origin.arguments,
        factory=origin.factory,
        ignores=spans.suppressions(kernel.adj),
    )
