"""This module holds the dry run's device, with the figures that a loaded kernel would have."""

from contextlib import AbstractContextManager

from smemcheck.backends.warp.adapter.fake_gpu.stand_in import stand_in
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.interception.launches import Listener
from smemcheck.backends.warp.analyzer import Analyzer
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.outcome import Outcome


def dry_device(
    gpu: Gpu, outcome: Outcome, listener: Listener, made: list[WarpKernel] | None = None
) -> AbstractContextManager[None]:
    """Launches go to `listener`, new kernels to `made`, and each answer that had to be made up to `outcome`."""
    analyzer = Analyzer(Settings(gpus=(gpu,), compile="never"), Outcome(), pristine=True)
    return stand_in(
        gpu,
        outcome,
        listener,
        analyze=lambda kernel, block_dim: analyzer.analyze_launched(kernel, block_dim).model,
        made=made,
    )
