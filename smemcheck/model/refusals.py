"""A refusal is a probe that came to nothing. It travels as a kernel, but only says why one is unreached."""

from smemcheck.model.kernel import Gap, Kernel, Pass
from smemcheck.model.source import Span


def refused(definition: Span, reason: str) -> Kernel:
    return Kernel("", definition, "", Pass(None, None), probed=True, gaps=(Gap(reason),))


def is_refusal(kernel: Kernel) -> bool:
    """A probe that was built is none, even if its threads could not be followed."""
    return kernel.probed and not kernel.name
