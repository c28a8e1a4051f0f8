"""This module holds the parts of PyTorch that would reach for a real GPU by some other way than a tensor."""

import gc
import os
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch.utils import checkpoint
from torch.utils._pytree import tree_leaves, tree_map_only

from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.pytorch.cuda import stand_in_for
from smemcheck.backends.triton.pytorch.memory import is_known, is_stand_in, memory_of, on_host, pinned
from smemcheck.backends.triton.pytorch.streams import nothing
from smemcheck.support.patching import Patches


def install(patches: Patches, answers: Answers) -> None:
    real_generator, real_load, real_save = torch.Generator, torch.load, torch.save
    real_reduce = torch.Tensor._reduce_ex_internal

    def uncompiled(model: Any = None, **_: object) -> Any:
        answers.note("`torch.compile` is off in a dry run: the kernels that it would generate were not checked")
        return (lambda function: function) if model is None else model

    def load(file: Any, map_location: Any = None, *arguments: Any, **keywords: Any) -> Any:
        loaded = real_load(file, "cpu", *arguments, **keywords)
        if not isinstance(map_location, str | torch.device):
            for each in tree_leaves(loaded):
                if isinstance(each, torch.Tensor):
                    pinned(each)  # it may have been saved from a GPU
            return loaded
        return tree_map_only(torch.Tensor | torch.nn.Module, lambda each: each.to(map_location), loaded)

    def save(saved: Any, file: Any, *arguments: Any, **keywords: Any) -> None:
        if isinstance(file, str | os.PathLike) and _holds_stand_in(saved):
            answers.note("the dry run did not write this file, since its tensors have no contents")
        else:
            real_save(saved, file, *arguments, **keywords)

    def reduce(tensor: Any, protocol: int) -> Any:
        """Pickled as a GPU tensor, a stand-in would be read through its null pointer."""
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            if is_stand_in(tensor) and memory_of(tensor).place != "meta":
                if not is_known(tensor):
                    answers.invent("the contents of this saved tensor")
                tensor = on_host(tensor)
            return real_reduce(tensor, protocol)

    class AnyGenerator(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real_generator)

    class Generator(metaclass=AnyGenerator):
        def __new__(cls, device: Any = "cpu") -> Any:
            return real_generator()

    replacements: dict[str, Callable[..., Any]] = {"compile": uncompiled, "load": load, "save": save}
    for name, replacement in replacements.items():
        stand_in_for(patches, torch, name, replacement)
    stand_in_for(patches, torch.library, "wrap_triton", lambda kernel: kernel)
    patches.set(torch, "Generator", Generator)
    patches.set(torch.Tensor, "_reduce_ex_internal", reduce)
    patches.set(torch.Tensor, "record_stream", nothing)
    patches.wrap(torch.autograd.profiler.profile, "__init__", _on_host_only)
    _steady_checkpoint_devices(patches)
    _keep_dynamo_unloaded(patches)


def _on_host_only(construct: Callable[..., None]) -> Callable[..., None]:
    """A profiler that times the GPU prints a stack trace for each event that it fails to record."""
    on_host = {"use_device": None, "use_cpu": True}
    return lambda *arguments, use_cuda=False, **keywords: construct(*arguments, **keywords | on_host)


def _steady_checkpoint_devices(patches: Patches) -> None:
    """Checkpointing compares devices, which it reads once inside an operator, as `meta`, and once outside."""
    checks = getattr(checkpoint, "_allowed_determinism_checks_to_fns", None)
    if checks is not None:
        patches.set(checkpoint, "_allowed_determinism_checks_to_fns", {**checks, "default": lambda each: each.shape})


def _keep_dynamo_unloaded(patches: Patches) -> None:
    """Meta kernels import Dynamo, which takes over a second, only to tell it to skip them."""
    for wrapper in gc.get_referrers(torch._disable_dynamo(nothing).__code__):
        for cell in getattr(wrapper, "__closure__", None) or ():
            if isinstance(kernel := cell.cell_contents, FunctionType) and not hasattr(kernel, "__dynamo_disable"):
                patches.set(kernel, "__dynamo_disable", kernel)


def _holds_stand_in(saved: Any) -> bool:
    leaves = tree_leaves(saved)
    leaves += [tensor for each in leaves if isinstance(each, torch.nn.Module) for tensor in each.state_dict().values()]
    with torch._C.DisableTorchFunction():
        return any(map(is_stand_in, leaves))
