"""The analyzer takes live Warp kernels through the pipeline for each target, and makes the model of each."""

import functools
import weakref
from collections.abc import Container, Sequence

from msgspec.structs import replace

from smemcheck.analysis.launches import ThreadAnalysis
from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.inspection.screening import may_use_shared
from smemcheck.backends.warp.adapter.releases import allocator_bytes
from smemcheck.backends.warp.builds import Builder, Built, worse_of
from smemcheck.backends.warp.launch_analysis import SizedKernel
from smemcheck.backends.warp.pipeline import BuiltKernel, Target
from smemcheck.backends.warp.static_memory import blockers
from smemcheck.backends.warp.static_memory.sizes import StaticMemory
from smemcheck.config.settings import Settings
from smemcheck.ir.values import aligned
from smemcheck.model.gpus import CPU, DEFAULT
from smemcheck.model.kernel import Gap, Kernel, Pass, Static
from smemcheck.model.outcome import Outcome
from smemcheck.support.errors import CannotCheck


class Analyzer:
    """With `pristine`, it judges modules as a new process would build them, whatever this one has built before."""

    def __init__(self, settings: Settings, outcome: Outcome, pristine: bool) -> None:
        self._settings, self._outcome = settings, outcome
        self._builder = Builder(settings, pristine=pristine)
        self._as_sibling: weakref.WeakKeyDictionary[WarpKernel, dict[int, blockers.Verdict]]
        self._as_sibling = weakref.WeakKeyDictionary()
        self._named_archs = [gpu.arch for gpu in settings.gpus if not gpu.is_cpu]
        self._arch = self._named_archs[0] if self._named_archs else DEFAULT.arch

    def analyze(
        self, wanted: Sequence[WarpKernel], block_dim: int, apart: Container[WarpKernel] = (), *, launched: bool = False
    ) -> list[SizedKernel]:
        """Size each concrete kernel. Kernels in `apart` are left out of their module's build."""
        built = self._builder.build(wanted, Target(block_dim, self._arch), apart)
        # Only an FFT's workspace depends on the architecture. The largest stands for all the targets.
        with_fft = [each for each in wanted if isinstance(found := built[each], BuiltKernel) and found.has_workspace]
        for arch in sorted(set(self._named_archs) - {self._arch}):
            for kernel, other in self._builder.build(with_fft, Target(block_dim, arch), apart).items():
                built[kernel] = worse_of(built[kernel], other)
        on_cpu: dict[WarpKernel, Built] = {}
        if CPU in self._settings.gpus:
            on_cpu = self._builder.build(wanted, Target(kernels.cpu_block_dim(block_dim), None), apart)
            if not self._named_archs:
                built = on_cpu
        return [
            self._sized(kernels.outline(each, block_dim), each, built[each], on_cpu.get(each), apart, launched=launched)
            for each in wanted
        ]

    def analyze_launched(self, kernel: WarpKernel, block_dim: int, *, is_tiled: bool = False) -> SizedKernel:
        """A kernel whose threads do not cooperate is not built, so Warp's errors in it go unseen."""
        is_built = is_tiled or self._settings.compile == "always" or may_use_shared(kernel)
        if is_built or blockers.are_possible(kernel, block_dim):
            return self.analyze([kernel], block_dim, launched=True)[0]
        nothing = Pass(0, 0, static=Static(0, allocator_bytes(block_dim)), cpu_needed=0)
        backward = nothing if self._settings.backward and kernels.has_backward(kernel) else None
        return SizedKernel(replace(kernels.outline(kernel, block_dim), forward=nothing, backward=backward))

    def _sized(
        self,
        model: Kernel,
        kernel: WarpKernel,
        built: Built,
        on_cpu: Built | None,
        apart: Container[WarpKernel],
        *,
        launched: bool,
    ) -> SizedKernel:
        has_backward = self._settings.backward and kernels.has_backward(kernel)
        if isinstance(built, CannotCheck):
            return SizedKernel(replace(model, backward=model.forward if has_backward else None, gaps=(Gap.of(built),)))
        gaps = built.sizes.gaps["forward"] + (built.sizes.gaps["backward"] if has_backward else [])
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
        if model.block_dim and (self._named_archs or not self._settings.gpus):
            for sibling in blockers.suspects(kernel, model.block_dim, apart):
                verdict = self._verdict_on(sibling, model.block_dim)
                model, gaps = replace(model, blockers=model.blockers + verdict.blockers), [*gaps, *verdict.gaps]
        model = replace(
            model,
            forward=passes["forward"],
            backward=passes.get("backward"),
            gaps=tuple(dict.fromkeys(gaps)),
            # Built, it is known whether it has the allocator, so that every byte beyond that is its own.
            idle_static=aligned(built.sizes.passes["forward"].static.low),
        )
        sized = SizedKernel(model, built.threads, wants_gradients=not kernels.file_disables_backward(kernel))
        if kernels.cpu_block_dim(built.build.block_dim) == built.build.block_dim:
            return sized
        cpu_threads = functools.cache(functools.partial(self._with_one_thread, weakref.ref(kernel), apart))
        return sized._replace(cpu_threads=cpu_threads, targets_cpu=on_cpu is not None)

    def _with_one_thread(self, held: weakref.ref[WarpKernel], apart: Container[WarpKernel]) -> ThreadAnalysis | None:
        """Return None for a kernel that Warp refuses to build so, since its launch on the CPU says that itself."""
        kernel = held()
        built = self._builder.build([kernel], Target(1, None), apart)[kernel] if kernel else None
        return built.threads if isinstance(built, BuiltKernel) else None

    def _static(self, kernel: WarpKernel, built: BuiltKernel, apart: Container[WarpKernel]) -> StaticMemory:
        static = StaticMemory(built, self._settings, self._outcome)
        if static.needs_module():
            whole = self._builder.build_with_siblings(kernel, Target(built.build.block_dim, self._arch), apart)
            if isinstance(mine := whole.get(kernel), BuiltKernel):
                static.place_in(mine, [each for each in whole.values() if isinstance(each, BuiltKernel)])
        return static

    def _verdict_on(self, sibling: WarpKernel, block_dim: int) -> blockers.Verdict:
        known = self._as_sibling.setdefault(sibling, {})
        if block_dim not in known:
            known[block_dim] = blockers.Verdict()
            if may_use_shared(sibling):
                built = self._builder.build([sibling], Target(block_dim, self._arch), ())[sibling]
                if isinstance(built, BuiltKernel):
                    known[block_dim] = blockers.judge(sibling, block_dim, self._static(sibling, built, ()))
        return known[block_dim]


def _with_cpu(usage: Pass, on_cpu: Built, direction: str, gaps: list[Gap]) -> Pass:
    if isinstance(on_cpu, CannotCheck):
        gaps.append(Gap(f"on the CPU, {on_cpu}"))
        return usage
    cpu = on_cpu.sizes.passes[direction]
    room = CPU.limit - (cpu.needed or 0)
    # With one thread a block, builtins keep their scratch on the call stack. With more, it comes from the arena.
    scratch = 0 if on_cpu.build.block_dim == 1 else cpu.static.high
    if room >= 0 and (scratch is None or 8 * scratch > room):
        gaps.append(Gap("with `enable_cpu_blocks`, the builtins' scratch may take it past the CPU arena"))
    return replace(usage, cpu_needed=cpu.needed)
