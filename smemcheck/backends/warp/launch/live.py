"""This module analyses a kernel object that the caller hands over."""

from msgspec.structs import replace

from smemcheck.backends.protocol import LiveKernel
from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.interception.launch_values import Grid, LaunchValues
from smemcheck.backends.warp.adapter.releases import DEFAULT_BLOCK_DIM
from smemcheck.backends.warp.analyzer import Analyzer
from smemcheck.backends.warp.sites import SourceLaunch
from smemcheck.config.settings import Settings
from smemcheck.model.kernel import WARPS_DEFAULT, Gap
from smemcheck.model.outcome import Outcome
from smemcheck.support.errors import UsageError


def analyze_live(live: LiveKernel, settings: Settings, outcome: Outcome) -> bool:
    kernel, block_dim = live.kernel, live.block_dim
    if not kernels.is_kernel(kernel):
        return False
    concrete = kernels.overloads_of(kernel)
    if kernels.is_generic(kernel) and live.inputs is not None:
        try:
            concrete = [kernels.overload_for(kernel, live.inputs)]
        except (RuntimeError, TypeError) as error:
            raise UsageError(f"`inputs` must be all of the launch's arguments, outputs too: {error}") from None
    if not concrete:
        gap = Gap("it is generic and has no overload yet", help="pass the launch's arguments as `inputs`")
        outcome.add(replace(kernels.outline(kernel, block_dim), gaps=(gap,)))
    analyzer = Analyzer(settings, outcome, pristine=True)
    threads = block_dim or DEFAULT_BLOCK_DIM
    for overload, sized in zip(concrete, analyzer.analyze(concrete, threads), strict=True):
        values = LaunchValues(overload, _grid_of(live, threads), live.inputs or ())
        if block_dim is None and live.dim is None:
            scalars = {at: each for at, each in enumerate(live.inputs or ()) if isinstance(each, int)}
            site = SourceLaunch(tiled=live.tiled, block_dim=None, span=sized.model.span, arguments=scalars)
            model = sized.at_sites([site], block_dim_known=False)
        else:
            model = sized.model if settings.sizes_only else sized.at_launch(values)
        outcome.add(replace(model, block_dim_origin="argument" if block_dim else WARPS_DEFAULT))
    return True


def _grid_of(live: LiveKernel, block_dim: int) -> Grid:
    if live.dim is None or 0 in live.dim:
        return Grid()
    return Grid.of((*live.dim, block_dim) if live.tiled else live.dim, block_dim, is_replaced=live.tiled)
