"""Find shared-memory faults in NVIDIA Warp, Triton and CUDA kernels, with no GPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = ["Report", "SharedMemoryError", "SharedMemoryWarning", "analyze", "check", "dry_run", "guard", "sanitize"]

if TYPE_CHECKING:
    from smemcheck.api import Report, SharedMemoryError, SharedMemoryWarning, analyze, check, dry_run, guard, sanitize


def __getattr__(name: str) -> Any:
    # Loaded on first use: pytest imports this package in every run, with the plugin on or off.
    if name in __all__:
        return getattr(import_module("smemcheck.api"), name)
    raise AttributeError(f"module 'smemcheck' has no attribute {name!r}")
