"""This module makes `torch.cuda` and `torch.accelerator` answer for the GPU that is being checked."""

import collections
import types
from collections.abc import Callable
from typing import Any

import torch

from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.pytorch.streams import Graph, NullContext, Stream, event_class, nothing
from smemcheck.model.gpus import REGISTERS_PER_SM, STATIC_LIMIT, WARP_SIZE, Gpu
from smemcheck.support.patching import Patches

_IDLE = (
    *("init", "synchronize", "set_device", "set_device_index", "set_stream", "empty_cache", "ipc_collect", "_sleep"),
    *("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state", "set_rng_state_all"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_accumulated_memory_stats"),
    *("set_per_process_memory_fraction", "set_sync_debug_mode", "graph_pool_handle"),
)
_MEMORY_COUNTERS = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")


def stand_in_for(patches: Patches, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Replace a function so that a module which imports it by name is not left with the stand-in afterwards."""
    current = [replacement]

    def call(*arguments: Any, **keywords: Any) -> Any:
        return (current[0] if current else getattr(owner, name))(*arguments, **keywords)

    call.__name__ = call.__qualname__ = name
    patches.callback(current.clear)
    patches.set(owner, name, call)


def _always(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def install(patches: Patches, gpu: Gpu, answers: Answers) -> None:
    product, (major, minor), stream = gpu.typical, divmod(gpu.arch, 10), Stream()
    properties = types.SimpleNamespace(
        name=product.name,
        major=major,
        minor=minor,
        total_memory=product.memory,
        multi_processor_count=product.sms,
        max_threads_per_multi_processor=gpu.max_threads,
        max_threads_per_block=1024,
        regs_per_multiprocessor=REGISTERS_PER_SM,
        warp_size=WARP_SIZE,
        shared_memory_per_block=STATIC_LIMIT,
        shared_memory_per_block_optin=gpu.limit,
        shared_memory_per_multiprocessor=gpu.per_sm,
        L2_cache_size=32 * 2**20,
        uuid="00000000-0000-0000-0000-000000000000",
        is_integrated=0,
        is_multi_gpu_board=0,
        gcnArchName=product.name,
    )

    def invented(value: Any, message: str) -> Callable[..., Any]:
        def answer(*_: object, **__: object) -> Any:
            answers.note(message)
            return value

        return answer

    no_memory = "nothing is allocated, so the dry run invented this memory figure"
    functions: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(_IDLE, nothing),
        **dict.fromkeys(_MEMORY_COUNTERS, invented(0, no_memory)),
        "memory_stats": invented(collections.defaultdict(int), no_memory),
        "memory_summary": invented("", no_memory),
        "mem_get_info": invented((product.memory, product.memory), product.disclosure()),
        "get_device_name": invented(product.name, product.disclosure()),
        "get_device_properties": invented(properties, product.disclosure()),
        "is_available": _always(True),
        "device_count": _always(1),
        "current_device": _always(0),
        "current_device_index": _always(0),
        "current_accelerator": _always(torch.device("cuda")),
        "get_arch_list": _always([f"sm_{gpu.arch}"]),
        "is_bf16_supported": lambda including_emulation=True: including_emulation or major >= 8,
        "is_tf32_supported": _always(major >= 8),
        "is_current_stream_capturing": _always(False),
        "current_stream": _always(stream),
        "default_stream": _always(stream),
        "stream": NullContext,
        "get_rng_state": lambda *_, **__: torch.zeros(16, dtype=torch.uint8, device="cpu"),
        "get_rng_state_all": lambda: [torch.cuda.get_rng_state()],
    }
    for module in (torch.cuda, torch.accelerator):
        for name, function in functions.items():
            if hasattr(module, name):
                stand_in_for(patches, module, name, function)
    stand_in_for(patches, torch.cuda, "get_device_capability", _always((major, minor)))
    stand_in_for(patches, torch.backends.cuda, "is_built", _always(True))
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        stand_in_for(patches, torch.cuda.nvtx, name, nothing)
    classes = {"Stream": Stream, "ExternalStream": Stream, "Event": event_class(answers), "CUDAGraph": Graph}
    for name, replacement in (classes | dict.fromkeys(("device", "device_of", "graph"), NullContext)).items():
        patches.set(torch.cuda, name, replacement)
    if torch.version.cuda is None:  # a CPU build
        patches.set(torch.version, "cuda", "12.8")
