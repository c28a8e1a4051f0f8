"""This module holds the model of each launch.

A kernel is analysed once for each block_dim, and then only held against the values.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from smemcheck.backends.warp.adapter.frontend.defects import EMPTY_BLOCK_FIXED_IN
from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.interception.launches import Launch
from smemcheck.backends.warp.adapter.releases import DEFAULT_BLOCK_DIM, spelled
from smemcheck.backends.warp.analyzer import Analyzer
from smemcheck.backends.warp.banks.counter import BankCounter
from smemcheck.config.settings import Settings
from smemcheck.model.kernel import WARPS_DEFAULT, Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import calling_site
from smemcheck.model.threads import BlockNeed, Site

BlockDimGuess = Callable[[Kernel], int | None]
Result = TypeVar("Result")


class BlockDim(NamedTuple):
    threads: int
    origin: str


class PerKernel:
    """This is what was worked out for a kernel, for as long as it lives and its module stays as it is."""

    def __init__(self) -> None:
        self._kept: weakref.WeakKeyDictionary[WarpKernel, dict[object, tuple[object, Any]]]
        self._kept = weakref.WeakKeyDictionary()

    def get(self, kernel: WarpKernel, key: object, work_out: Callable[[], Result]) -> Result:
        kept = self._kept.setdefault(kernel, {})
        if key not in kept or kept[key][0] is not kernels.stamp_of(kernel):
            result = work_out()
            kept[key] = (kernels.stamp_of(kernel), result)
        return cast(Result, kept[key][1])


class LaunchModels:
    def __init__(self, outcome: Outcome, guess_block_dim: BlockDimGuess = lambda kernel: None) -> None:
        self._outcome, self._guess = outcome, guess_block_dim
        self._analyzers: dict[object, Analyzer] = {}
        self._kept = PerKernel()
        self._banks: BankCounter | None = None

    def block_dim_of(self, launch: Launch) -> BlockDim:
        if launch.block_dim is not None:
            return BlockDim(launch.block_dim, "launch")
        guessed = self._kept.get(launch.kernel, "guess", lambda: self._guess(kernels.outline(launch.kernel, None)))
        return BlockDim(guessed, "launch site") if guessed else BlockDim(DEFAULT_BLOCK_DIM, WARPS_DEFAULT)

    def model_of(self, launch: Launch, settings: Settings) -> Kernel:
        kernel, block_dim = launch.kernel, self.block_dim_of(launch)
        targets = (settings.gpus, settings.compile)
        if targets not in self._analyzers:
            self._analyzers[targets] = Analyzer(settings, self._outcome, pristine=True)
        analyzer = self._analyzers[targets]
        is_tiled = bool(launch.values.get("dim.tiled"))
        analyze = functools.partial(analyzer.analyze_launched, kernel, block_dim.threads, is_tiled=is_tiled)
        sized = self._kept.get(kernel, (targets, block_dim.threads, is_tiled), analyze)
        sized = sized.with_backward(is_launched=launch.use != "forward")
        if launch.block_dim is None:
            model = sized.at_sites([], block_dim_known=block_dim.origin != WARPS_DEFAULT)
        else:
            is_on_cpu = launch.device.is_cpu
            model = sized.model if settings.sizes_only else sized.at_launch(launch.values, is_on_cpu=is_on_cpu)
        if settings.banks and launch.occasion == "launch":
            self._banks = self._banks or BankCounter(settings, self._outcome)
            model = self._banks.with_counts(kernel, model, launch.values)
        model = replace(model, block_dim_origin=block_dim.origin, launch=calling_site("warp", "jax"))
        return _with_empty_blocks(model) if launch.occasion == "empty blocks" else model


def _with_empty_blocks(model: Kernel) -> Kernel:
    need = BlockNeed(
        Site(model.launch or model.span, "launch_tiled"),
        basis="witness",
        block_dim=0,
        need="at least one thread",
        effect="launches nothing",
        sizes=(DEFAULT_BLOCK_DIM,),
        fixed_in=spelled(EMPTY_BLOCK_FIXED_IN),
    )
    threads = replace(model.forward.threads, block_needs=(*model.forward.threads.block_needs, need))
    return replace(model, forward=replace(model.forward, threads=threads))
