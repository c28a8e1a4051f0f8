"""Whether a pass fits a target."""

from smemcheck.core.gpus import Gpu
from smemcheck.core.model import Kernel, Pass
from smemcheck.core.settings import Settings


def targets_of(kernel: Kernel, settings: Settings) -> list[Gpu]:
    return [gpu for gpu in settings.targets if not kernel.only_gpus or gpu.name in kernel.only_gpus]


def bytes_on(usage: Pass, gpu: Gpu) -> tuple[int, int]:
    """Dynamic and static bytes. The CPU has no request and no static memory, only what is taken from its arena."""
    if gpu.is_cpu:
        return usage.cpu_needed or 0, 0
    return usage.dynamic, usage.static_on(gpu.name).low


def static_cap(usage: Pass, gpu: Gpu) -> int:
    return gpu.limit if usage.lifts_static_cap else gpu.static_limit


def fits(usage: Pass, gpu: Gpu) -> bool:
    """By what is known: static bytes may be a lower bound."""
    dynamic, static = bytes_on(usage, gpu)
    return dynamic + static <= gpu.limit and static <= static_cap(usage, gpu)


def in_doubt(usage: Pass, gpu: Gpu) -> bool:
    """It fits by the lower bound of its static bytes, and might not by the true figure."""
    static = usage.static_on(gpu.name)
    if gpu.is_cpu or static.exact or not fits(usage, gpu):
        return False
    return static.high is None or static.high > min(static_cap(usage, gpu), gpu.limit - usage.dynamic)
