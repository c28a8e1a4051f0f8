"""From live Warp kernels to the model."""

import re
from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.inspection.screening import may_use_shared
from smemcheck.backends.warp.adapter.releases import allocator_bytes
from smemcheck.backends.warp.builds import Builder, Built, Shape, worse_of
from smemcheck.backends.warp.examine_threads import ThreadExaminer
from smemcheck.backends.warp.sites import SourceLaunch
from smemcheck.backends.warp.sizes.measure import Measured
from smemcheck.backends.warp.static_memory import blockers
from smemcheck.backends.warp.static_memory.sizes import ModuleBuild, StaticMemory
from smemcheck.config.settings import Settings
from smemcheck.ir.program import aligned
from smemcheck.model.gpus import CPU, DEFAULT
from smemcheck.model.kernel import Gap, Kernel, Pass, Static
from smemcheck.model.outcome import Outcome
from smemcheck.support.errors import CannotCheck


class Examiner:
    """`pristine` judges modules as a new process would build them, whatever this one has built before."""

    def __init__(self, settings: Settings, outcome: Outcome, pristine: bool) -> None:
        self._settings, self._outcome = settings, outcome
        self._builder = Builder(pristine=pristine, cache=settings.cache)
        self._threads = ThreadExaminer()
        self._blockers = blockers.OversizedSiblings(self._static_of)
        self._named_archs = [gpu.arch for gpu in settings.gpus if not gpu.is_cpu]
        self._arch = self._named_archs[0] if self._named_archs else DEFAULT.arch

    def examine(
        self, wanted: Sequence[WarpKernel], block_dim: int, apart: Container[WarpKernel] = (), *, launched: bool = False
    ) -> list[Kernel]:
        """The sizes of each concrete kernel. Kernels in `apart` are left out of their module's build."""
        built = self._builder.build(wanted, Shape(block_dim, self._arch), apart)
        # Only an FFT's workspace depends on the architecture. The largest stands for all the targets.
        with_fft = [each for each in wanted if isinstance(found := built[each], Measured) and found.frames.workspaces]
        for arch in sorted(set(self._named_archs) - {self._arch}):
            for kernel, other in self._builder.build(with_fft, Shape(block_dim, arch), apart).items():
                built[kernel] = worse_of(built[kernel], other)
        on_cpu: dict[WarpKernel, Built] = {}
        if CPU in self._settings.gpus:
            on_cpu = self._builder.build(wanted, Shape(kernels.cpu_block_dim(block_dim), None), apart)
            if not self._named_archs:
                built = on_cpu
        return [
            self._model(each, block_dim, built=built[each], on_cpu=on_cpu.get(each), apart=apart, launched=launched)
            for each in wanted
        ]

    def examine_launched(self, kernel: WarpKernel, block_dim: int) -> Kernel:
        """As `examine`, but a kernel that cannot reach shared memory is not built: Warp's errors in it go unseen."""
        if self._settings.compile == "always" or may_use_shared(kernel) or blockers.are_possible(kernel, block_dim):
            return self.examine([kernel], block_dim, launched=True)[0]
        nothing = Pass(0, 0, static=Static(0, allocator_bytes(block_dim)), cpu_needed=0)
        backward = nothing if self._has_backward(kernel) else None
        return replace(kernels.outline(kernel, block_dim), forward=nothing, backward=backward)

    def at_launch(self, kernel: WarpKernel, model: Kernel, values: Mapping[str, int]) -> Kernel:
        """Adds what its threads do to a model that this examiner made, for a launch with these values."""
        return model if self._settings.sizes_only else self._threads.at_launch(kernel, model, values)

    def at_sites(
        self, kernel: WarpKernel, model: Kernel, sites: Sequence[SourceLaunch], block_dim_known: bool
    ) -> Kernel:
        """As `at_launch`, for what the source says of its launches. That may be nothing."""
        if not block_dim_known and model.forward.requested is None:
            return replace(model, gaps=tuple(_advised(gap, model.block_dim) for gap in model.gaps))
        return self._threads.at_sites(kernel, model, sites, block_dim_known=block_dim_known)

    def _has_backward(self, kernel: WarpKernel) -> bool:
        return self._settings.backward and kernels.has_backward(kernel)

    def _model(
        self,
        kernel: WarpKernel,
        block_dim: int,
        *,
        built: Built,
        on_cpu: Built | None,
        apart: Container[WarpKernel],
        launched: bool,
    ) -> Kernel:
        model = kernels.outline(kernel, block_dim)
        has_backward = self._has_backward(kernel)
        if isinstance(built, CannotCheck):
            return replace(model, backward=model.forward if has_backward else None, gaps=(Gap.of(built),))
        directions = ["forward", "backward"] if has_backward else ["forward"]
        gaps = [gap for direction in directions for gap in built.gaps[direction]]
        static = self._static(kernel, built, apart)
        forward = static.settle("forward", gaps)
        passes = {"forward": forward}
        if has_backward:
            passes["backward"] = (
                static.settle_unlaunched(forward, gaps) if launched else static.settle("backward", gaps)
            )
        elif kernels.has_backward(kernel) and (fatal := static.fatal_backward(forward, gaps)):
            passes["backward"] = fatal
            model = replace(model, backward_use="unused")
        if on_cpu is not None:
            passes = {direction: _with_cpu(usage, on_cpu, direction, gaps) for direction, usage in passes.items()}
        self._threads.remember(kernel, block_dim, built, has_backward=has_backward)
        if self._named_archs or not self._settings.gpus:
            model = replace(model, blockers=self._blockers.of(kernel, block_dim, apart, gaps))
        # Built, it is known whether it has the allocator, so that every byte beyond that is its own.
        model = replace(model, idle_static=aligned(built.passes["forward"].static.low))
        distinct_gaps = tuple(dict.fromkeys(gaps))
        return replace(model, forward=passes["forward"], backward=passes.get("backward"), gaps=distinct_gaps)

    def _static(self, kernel: WarpKernel, built: Measured, apart: Container[WarpKernel]) -> StaticMemory:
        return StaticMemory(
            built, lambda: self._company(kernel, built, apart), settings=self._settings, outcome=self._outcome
        )

    def _static_of(self, kernel: WarpKernel, block_dim: int) -> StaticMemory | None:
        built = self._builder.build([kernel], Shape(block_dim, self._arch), ())[kernel]
        return self._static(kernel, built, ()) if isinstance(built, Measured) else None

    def _company(self, kernel: WarpKernel, built: Measured, apart: Container[WarpKernel]) -> ModuleBuild:
        whole = self._builder.build_with_siblings(kernel, Shape(built.build.block_dim, self._arch), apart)
        if isinstance(mine := whole.get(kernel), Measured):
            return ModuleBuild(mine, [each for each in whole.values() if isinstance(each, Measured)])
        return ModuleBuild(built, [])


def _with_cpu(usage: Pass, on_cpu: Built, direction: str, gaps: list[Gap]) -> Pass:
    if isinstance(on_cpu, CannotCheck):
        gaps.append(Gap(f"on the CPU, {on_cpu}"))
        return usage
    cpu = on_cpu.passes[direction]
    room = CPU.limit - (cpu.needed or 0)
    # With one thread a block, builtins keep their scratch on the call stack. With more, it comes from the arena.
    scratch = 0 if on_cpu.build.block_dim == 1 else cpu.static.high
    if room >= 0 and (scratch is None or 8 * scratch > room):
        gaps.append(Gap("with `enable_cpu_blocks`, the builtins' scratch may take it past the CPU arena"))
    return replace(usage, cpu_needed=cpu.needed)


def _advised(gap: Gap, assumed: int | None) -> Gap:
    """Warp's refusal can be the fault of an assumed block_dim only if its words hold that number."""
    if gap.help or not re.search(rf"(?<![:\w/-]){assumed}\b", gap.message):
        return gap
    return replace(gap, help=f"if it is launched with another block_dim than {assumed}, give that one")
