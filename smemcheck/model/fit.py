"""This module works out whether a pass fits a target."""

from smemcheck.model.gpus import STATIC_LIMIT, Gpu
from smemcheck.model.kernel import Pass

_FIRST_WITHOUT_STATIC_CAP = 90


def bytes_on(usage: Pass, gpu: Gpu) -> tuple[int, int]:
    """Return dynamic and static bytes.

    The CPU has no request and no static memory, only what is taken from its arena.
    """
    if gpu.is_cpu:
        return usage.cpu_needed or 0, 0
    return usage.dynamic, usage.static_on(gpu.name).low


def static_cap(usage: Pass, gpu: Gpu) -> int:
    """How the kernel is built decides it, and not what the target is called."""
    if usage.lifts_static_cap and gpu.arch >= _FIRST_WITHOUT_STATIC_CAP:
        return gpu.limit
    return STATIC_LIMIT


def fits(usage: Pass, gpu: Gpu) -> bool:
    """Tell whether it fits by what is known: static bytes may be a lower bound."""
    dynamic, static = bytes_on(usage, gpu)
    return dynamic + static <= gpu.limit and static <= static_cap(usage, gpu)


def in_doubt(usage: Pass, gpu: Gpu) -> bool:
    """It fits by the lower bound of its static bytes, and might not by the true figure."""
    static = usage.static_on(gpu.name)
    if gpu.is_cpu or static.exact or not fits(usage, gpu):
        return False
    return static.high is None or static.high > min(static_cap(usage, gpu), gpu.limit - usage.dynamic)


def over_static_cap(usage: Pass, gpu: Gpu) -> bool:
    """Tell whether it is over the cap. Its module then does not compile, whether or not this pass is launched."""
    return bytes_on(usage, gpu)[1] > static_cap(usage, gpu)


def cap_in_doubt(usage: Pass, gpu: Gpu) -> bool:
    """The bounds of its static bytes leave open whether its module compiles."""
    static = usage.static_on(gpu.name)
    if gpu.is_cpu or static.exact or over_static_cap(usage, gpu):
        return False
    return static.high is None or static.high > static_cap(usage, gpu)
