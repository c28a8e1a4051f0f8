"""What a check is asked to do, whichever way it was started."""

import functools
import os
from typing import Literal

from msgspec import Struct

from smemcheck.core.gpus import KNOWN, Gpu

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
    cache: bool = True
    cuda: CudaSettings = CudaSettings()

    @property
    def targets(self) -> tuple[Gpu, ...]:
        return self.gpus or KNOWN


def cache_folder() -> str:
    """smemcheck's own cache, apart from Warp's and Triton's. It may be missing or read-only."""
    chosen = os.environ.get("SMEMCHECK_CACHE_DIR")
    return os.path.abspath(chosen) if chosen else _users_cache_folder()


@functools.cache
def _users_cache_folder() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("smemcheck")
