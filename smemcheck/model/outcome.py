"""This module is where a back end puts what it finds."""

import contextlib
from collections.abc import Iterator

from smemcheck.model.binary import CudaKernel
from smemcheck.model.kernel import Gap, Kernel
from smemcheck.model.source import Label
from smemcheck.model.specialization import TritonKernel
from smemcheck.support import clock

AnyKernel = Kernel | TritonKernel | CudaKernel  # a decoder has to be told of each subclass
Item = Kernel | Gap | Label


class Outcome:
    """It holds kernels, gaps that belong to no kernel, and notes on answers that a dry run invented."""

    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self.gaps: list[Gap] = []
        self.notes: list[Label] = []

    def add(self, item: Item) -> None:
        if isinstance(item, Kernel):
            self.kernels.append(item)
        elif isinstance(item, Gap):
            self.gaps.append(item)
        else:
            self.notes.append(item)

    def extend(self, other: "Outcome") -> None:
        self.kernels += other.kernels
        self.gaps += other.gaps
        self.notes += other.notes

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Wrap compiler runs, whose time does not count towards `--timeout`."""
        with clock.compiling():
            yield
