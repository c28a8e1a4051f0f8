"""The shape of a rule."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from smemcheck.core.findings import Finding
from smemcheck.core.model import Kernel
from smemcheck.core.settings import Settings

Check = Callable[[Sequence[Kernel], Settings], Iterable[Finding]]


class Rule(NamedTuple):
    name: str
    explanation: str  # its first line is the summary
    check: Check | None = None  # None for a rule that needs more than kernels and settings
