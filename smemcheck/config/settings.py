"""This module holds what a check is asked to do, whichever way it was started."""

from typing import Literal

from msgspec import Struct

from smemcheck.model.gpus import KNOWN, Gpu
from smemcheck.model.kernel import Kernel

CompileMode = Literal["auto", "always", "never"]


class CudaSettings(Struct, frozen=True):
    include: tuple[str, ...] = ()  # absolute folders
    define: tuple[str, ...] = ()
    nvcc: str | None = None
    nvcc_flags: tuple[str, ...] = ()
    dynamic_bytes: dict[str, int] = {}
    arguments: dict[str, tuple[str, ...]] = {}
    optional_names: tuple[str, ...] = ()  # keys of those two whose kernel may be in a file that is not being checked


class Settings(Struct, frozen=True):
    gpus: tuple[Gpu, ...] = ()  # the named targets
    backward: bool = True
    compile: CompileMode = "auto"
    exact_occupancy: bool = False  # under `auto`, also compile where the blocks per SM depend on it
    banks: bool = False  # compile each kernel, and count its bank conflicts
    sizes_only: bool = False  # leave out what the threads of a launch do
    cache: bool = True
    allow_writes: bool = False  # whether the checked code may change the user's files
    executes: bool = False  # whether a program's kernels are executed and watched, as under `sanitize`
    block_seconds: float = 30.0  # of processor time, after which an executed block is abandoned
    cuda: CudaSettings = CudaSettings()

    @property
    def targets(self) -> tuple[Gpu, ...]:
        return self.gpus or KNOWN

    def targets_of(self, kernel: Kernel) -> list[Gpu]:
        return [gpu for gpu in self.targets if not kernel.only_gpus or gpu.name in kernel.only_gpus]
