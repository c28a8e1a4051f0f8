"""Examining a kernel object that the caller hands over."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from smemcheck.backends.warp import internals
from smemcheck.backends.warp.examine import Examiner, outline
from smemcheck.core.errors import UsageError
from smemcheck.core.model import WARPS_DEFAULT, Gap
from smemcheck.core.outcome import Outcome
from smemcheck.core.settings import Settings


def examine_live(
    kernel: Any, block_dim: int | None, inputs: Sequence[Any] | None, settings: Settings, outcome: Outcome
) -> None:
    if not isinstance(kernel, internals.Kernel):
        raise TypeError(f"expected a function decorated with @wp.kernel, got {type(kernel).__name__}")
    concrete = internals.overloads_of(kernel)
    if kernel.is_generic and inputs is not None:
        try:
            concrete = [internals.overload_for(internals.snapshot_kernel(kernel), inputs)]
        except (RuntimeError, TypeError) as error:
            raise UsageError(f"`inputs` must be all of the launch's arguments, outputs too: {error}") from None
    if not concrete:
        gap = Gap("it is generic and has no overload yet", help="pass the launch's arguments as `inputs`")
        outcome.add(replace(outline(kernel, block_dim), gaps=(gap,)))
    examiner = Examiner(settings, outcome, pristine=True)
    for model in examiner.examine(concrete, block_dim or internals.DEFAULT_BLOCK_DIM):
        outcome.add(replace(model, block_dim_origin="argument" if block_dim else WARPS_DEFAULT))
