"""This module holds the parts of Triton beside its compiler that would reach for a GPU, or stop the program."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from triton._C import libtriton
from triton.tools.tensor_descriptor import TensorDescriptor

from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.bounds import forget
from smemcheck.backends.triton.handlers import handler_of
from smemcheck.model.gpus import Gpu
from smemcheck.support.imports import after_import
from smemcheck.support.patching import Patches

_FIRST_WITH_TMA = 90
_VIEWER = "triton.profiler.viewer"
_PROFILER_CALLS = ("activate", "activate_all", "deactivate", "deactivate_all", "finalize", "finalize_all")


def install(patches: Patches, gpu: Gpu, answers: Answers) -> None:
    if hasattr(libtriton.nvidia, "cublas"):
        patches.set(libtriton.nvidia.cublas, "CublasLt", _Blas)
    if gpu.arch >= _FIRST_WITH_TMA:
        patches.wrap(TensorDescriptor, "__post_init__", lambda original: _lenient(original, answers))
    patches.enter_context(after_import("triton.profiler", lambda: _without_profiler(answers)))


class _Blas:
    def __init__(self, workspace: object) -> None:
        """There is no library to load."""

    def matmul(self, a: object, b: object, result: object, *_: object, **__: object) -> None:
        forget([result])

    def gemm(self, a: object, b: object, c: object, result: object, *_: object, **__: object) -> None:
        forget([result])

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *operands: forget(operands)


def _lenient(validate: Callable[[Any], None], answers: Answers) -> Callable[[Any], None]:
    """A misaligned descriptor becomes a finding at the access that uses it, and the program goes on."""

    def validate_all_but_alignment(descriptor: Any) -> None:
        try:
            validate(descriptor)
        except AssertionError as error:
            if "16-byte aligned" not in str(error) or handler_of(AssertionError):
                raise
            answers.note(f"on a GPU the program stops here: {error}")

    return validate_all_but_alignment


def _without_profiler(answers: Answers) -> Patches:
    def start(*_: object, **__: object) -> int:
        answers.note("Triton's profiler is off in a dry run, and writes no profile")
        return 0

    patches, native = Patches(), importlib.import_module("triton._C.libproton").proton
    patches.set(native, "start", start)
    for name in _PROFILER_CALLS:
        patches.set(native, name, _nothing)
    patches.set(sys.modules["triton.profiler.scope"], "set_metric_kernels", _nothing)  # newer ones load kernels
    # The viewer has no profile to read, so the packages that it imports need not be installed.
    if _VIEWER not in sys.modules:
        sys.modules[_VIEWER] = ModuleType(_VIEWER)
        patches.callback(sys.modules.pop, _VIEWER, None)
    viewer = sys.modules[_VIEWER]
    patches.set(sys.modules["triton.profiler"], "viewer", viewer)
    patches.set(viewer, "parse", lambda *_, **__: (None, []))
    patches.set(viewer, "print_tree", _nothing)
    return patches


def _nothing(*_: object, **__: object) -> None:
    pass
