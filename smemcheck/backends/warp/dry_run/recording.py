"""This module is a dry run that checks every launch."""

from contextlib import AbstractContextManager

from msgspec.structs import replace

from smemcheck.backends.protocol import Verdict
from smemcheck.backends.warp.dry_run.device import dry_device
from smemcheck.backends.warp.launch.checker import LaunchChecker
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.identity import identity
from smemcheck.model.kernel import Kernel
from smemcheck.model.outcome import Outcome


def recorder(outcome: Outcome) -> Verdict:
    """Return a verdict that stops nothing, and adds each distinct launch to the outcome."""
    recorded: set[object] = set()

    def record(kernel: Kernel, settings: Settings) -> None:
        key = (identity(kernel), kernel.backward_use)
        if key not in recorded:
            recorded.add(key)
            outcome.add(replace(kernel, only_gpus=tuple(each.name for each in settings.gpus)))

    return record


def recording(gpu: Gpu, settings: Settings, outcome: Outcome) -> AbstractContextManager[None]:
    return dry_device(gpu, outcome, LaunchChecker(settings, outcome, recorder(outcome), executes_cpu=True))
