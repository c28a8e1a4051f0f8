"""This module compiles each pass of a kernel to PTX, runs one block of it, and adds the counts to its model."""

import functools
import re
import weakref
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from smemcheck.analysis.launches import ThreadAnalysis
from smemcheck.analysis.slicing.slicer import Slicer
from smemcheck.backends.warp.adapter.compiling import compiler
from smemcheck.backends.warp.adapter.frontend.numbered_source import NumberedBuild, numbered_build
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.interception import packed_launch
from smemcheck.backends.warp.banks.attribution import by_line
from smemcheck.backends.warp.banks.stored import BlockCount
from smemcheck.backends.warp.native.emitted import Emitted
from smemcheck.config.settings import Settings
from smemcheck.ir.program import Build
from smemcheck.model import fit
from smemcheck.model.banks import BankCount
from smemcheck.model.gpus import DEFAULT
from smemcheck.model.kernel import Direction, Gap, Kernel, Pass, Static
from smemcheck.model.occupancy import occupancy
from smemcheck.model.outcome import Outcome
from smemcheck.support.errors import CannotCheck, InternalError
from smemcheck.support.files import digest
from smemcheck.support.fingerprints import own_version
from smemcheck.support.store import cache_read, cache_write

_COMMENT_LINE = re.compile(r"(?m)^\s*//.*\n")  # Warp's comments hold paths and line numbers


class BankCounter:
    """It counts for the first of the targets, and only the first launch of a pass at each block_dim."""

    def __init__(self, settings: Settings, outcome: Outcome) -> None:
        self._cache, self._outcome = settings.cache, outcome
        self._gpu = next((each for each in settings.gpus if not each.is_cpu), DEFAULT)
        self._counted: weakref.WeakKeyDictionary[WarpKernel, dict[object, Pass | Gap]] = weakref.WeakKeyDictionary()

    def with_counts(self, kernel: WarpKernel, model: Kernel, values: Mapping[str, int]) -> Kernel:
        if not model.takes_memory or model.block_dim is None or model.forward.requested is None:
            return model
        passes, gaps = dict(model.passes()), model.gaps
        # One build serves both passes, and is made only if one of them is counted.
        build = functools.cache(
            functools.partial(numbered_build, kernel, model.block_dim, self._gpu.arch, cache=self._cache)
        )
        for direction, usage in model.passes():
            if (direction == "backward" and model.backward_use == "unused") or not fit.fits(usage, self._gpu):
                continue
            known, key = self._counted.setdefault(kernel, {}), (model.block_dim, direction)
            if key not in known:
                try:
                    known[key] = self._counted_pass(kernel, build(), direction, usage, values)
                except CannotCheck as error:
                    known[key] = Gap(f"its bank conflicts were not counted: {error}")
                except Exception as error:  # its other findings still hold
                    known[key] = Gap.of(InternalError(error))
            if isinstance(counted := known[key], Gap):
                gaps = tuple(dict.fromkeys([*gaps, counted]))
            else:
                passes[direction] = replace(usage, banks=counted.banks, static_by_gpu=counted.static_by_gpu)
        return replace(model, forward=passes["forward"], backward=passes.get("backward"), gaps=gaps)

    def _counted_pass(
        self, kernel: WarpKernel, numbered: NumberedBuild, direction: Direction, usage: Pass, values: Mapping[str, int]
    ) -> Pass:
        gpu, block_dim = self._gpu, numbered.build.block_dim
        symbol = numbered.build.entries[0].symbols[direction]
        source = _source_of(numbered, symbol)
        with self._outcome.compiling():
            compiled = compiler.compile_cuda(numbered.build, source, gpu.arch, self._cache, ptx=True)
        if symbol not in compiled.registers:
            raise CannotCheck("it does not compile")
        takes_lane = "dim.rank" not in values and bool(values.get("dim.tiled", True)) and _takes_lane(numbered.build)
        launch = packed_launch.pack(
            kernel, source, values, block_dim, is_adjoint=direction == "backward", takes_lane=takes_lane
        )
        count = self._count(compiled.ptx, symbol, launch, block_dim, usage.requested or 0)
        static = usage.static_on(gpu.name)
        if not static.exact:  # its siblings were left out of this compile
            static = Static(max(static.low, compiled.sizes[symbol]), static.high)
        usage = replace(
            usage, static_by_gpu=usage.static_by_gpu | {gpu.name: replace(static, registers=compiled.registers[symbol])}
        )
        work = replace(count.work, resident_blocks=max(1, occupancy(usage, gpu, block_dim).blocks))
        lines = by_line(count, numbered, usage.frames)
        return replace(usage, banks=BankCount(gpu.name, lines, work, launch.assumptions + count.assumptions))

    def _count(
        self, ptx: str, symbol: str, launch: packed_launch.PackedLaunch, block_dim: int, requested: int
    ) -> BlockCount:
        key = digest(own_version(), ptx, repr((symbol, launch, block_dim, requested)))
        if self._cache and (stored := cache_read("builds", key)):
            return msgspec.msgpack.decode(stored, type=BlockCount)
        from smemcheck.backends.warp.banks.instructions import count_instructions  # only `--banks` pays for it

        count = count_instructions(ptx, symbol, launch, block_dim, requested)
        if self._cache:
            cache_write("builds", key, msgspec.msgpack.encode(count))
        return count


def _takes_lane(build: Build) -> bool:
    analysis = ThreadAnalysis(build.entries[0].function, build.block_dim, Slicer(build), has_backward=False)
    return analysis.likely_takes_lane()


def _source_of(numbered: NumberedBuild, symbol: str) -> str:
    build = numbered.build
    return _COMMENT_LINE.sub("", Emitted(build.source, build.type_sizes, build.block_dim).source_for({symbol}))
