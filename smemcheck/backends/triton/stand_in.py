"""This module runs a PyTorch and Triton program with no GPU, and records what its launches would need."""

import contextlib
import sys
from collections.abc import Iterator

from smemcheck.backends.triton.answers import Answers
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Gap
from smemcheck.model.outcome import Outcome
from smemcheck.support.errors import describe
from smemcheck.support.imports import after_import
from smemcheck.support.patching import Patches


@contextlib.contextmanager
def stand_in(gpu: Gpu, settings: Settings, outcome: Outcome) -> Iterator[None]:
    """Make PyTorch and Triton see `gpu`. Neither is imported unless the program imports it."""
    answers = Answers(outcome)

    def patch_torch() -> Patches:
        with _installing("torch", "PyTorch", outcome) as patches:
            if not gpu.is_cpu:
                from smemcheck.backends.triton import pytorch

                pytorch.install(patches, gpu, answers)
        return patches

    def patch_triton() -> Patches:
        with _installing("triton", "Triton", outcome) as patches:
            from smemcheck.backends.triton.hooks import Hooks

            Hooks(patches, gpu, settings, outcome, answers).install()
        return patches

    with after_import("torch", patch_torch), after_import("triton", patch_triton):
        yield


@contextlib.contextmanager
def _installing(module: str, title: str, outcome: Outcome) -> Iterator[Patches]:
    """Both libraries are reached through private names. Where one has moved, nothing stays half patched."""
    patches = Patches()
    try:
        yield patches
    except (ImportError, AttributeError) as error:
        patches.close()
        version = getattr(sys.modules.get(module), "__version__", "(version unknown)")
        message = f"{title} {version} lacks something that the dry run needs ({describe(error)})"
        outcome.add(Gap(message, help="use Triton 3.6 to 3.9 with PyTorch 2.6 or newer, or upgrade smemcheck"))
