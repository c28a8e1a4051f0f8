"""A CUDA driver that does no work: it answers Warp's C calls for one GPU, and keeps device memory on the host."""

import ctypes
import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy

from smemcheck.core.gpus import Gpu

CONTEXT = 0xC0DE
READ_BACK = "values read back from the device; no kernel has written them"
_MEMORY = 24 << 30
# Of one product with each architecture: the table of limits has no such column.
_SM_COUNTS = {75: 40, 80: 108, 86: 82, 87: 16, 89: 128, 90: 132, 100: 148, 103: 148, 110: 20, 120: 170, 121: 48}
_DEVICE_CALL = re.compile(r"wp_(?:cuda|volume|texture|surface)_|.*_device(?:_|$)|wp_memcpy_(?!h2h)|.*_pinned$")
_WORKS_WITHOUT_DRIVER = re.compile(r"wp_cuda_(?:compile|toolkit)|.*_host$")


def _address(pointer: Any) -> int:
    return pointer if isinstance(pointer, int) else ctypes.cast(pointer, ctypes.c_void_p).value or 0


class Driver:
    """Stands in for Warp's native library. A device call with no method here succeeds and does nothing."""

    def __init__(self, library: Any, gpu: Gpu, invented: Callable[[str], None]) -> None:
        self._library, self._gpu, self._invented = library, gpu, invented
        self._handles = itertools.count(0x10000, 0x100)
        self._captures: dict[int, int] = {}
        self._untouched = 0
        self.memory: dict[int, Any] = {}
        self.sm_count = _SM_COUNTS.get(gpu.arch, 32)
        self._answers: dict[str, object] = {
            "wp_cuda_device_get_count": 1,
            "wp_cuda_device_get_name": f"{gpu.name} (smemcheck dry run)".encode(),
            "wp_cuda_device_get_arch": gpu.arch,
            "wp_cuda_device_get_sm_count": self.sm_count,
            "wp_cuda_device_get_max_shared_memory": gpu.limit,
            "wp_cuda_get_max_shared_memory": gpu.limit,
            "wp_cuda_device_is_uva": 1,
            "wp_cuda_device_is_mempool_supported": 1,
            "wp_cuda_context_is_primary": 1,
            "wp_cuda_stream_is_blocking": 1,
            "wp_cuda_get_max_cluster_dim": 8 if gpu.arch >= 90 else 1,
            "wp_cuda_context_get_current": CONTEXT,
            "wp_cuda_device_get_primary_context": CONTEXT,
        }

    def __getattr__(self, name: str) -> Any:
        real = getattr(self._library, name)
        if not _DEVICE_CALL.match(name) or _WORKS_WITHOUT_DRIVER.match(name):
            return real
        if name.startswith(("wp_alloc_", "wp_free_")):
            at = 0 if name.endswith("_pinned") else 1
            act = self._allocate if name.startswith("wp_alloc_") else self.release
            return lambda *arguments: act(arguments[at])
        if name in ("wp_memcpy_h2d", "wp_memcpy_d2h", "wp_memcpy_d2d"):
            return lambda context, destination, source, size, *stream: self._copy(name, destination, source, size)
        if name in ("wp_array_copy_device", "wp_array_fill_device", "wp_memtile_device"):
            return lambda context, *arguments: self._on_host(name, arguments)
        if name in self._answers:
            return lambda *arguments: self._answers[name]
        if real.restype is ctypes.c_void_p or re.search("_create|_from_", name):
            return lambda *arguments: next(self._handles)
        return lambda *arguments: True if real.restype is ctypes.c_bool else 0

    def _allocate(self, size: int) -> int:
        block = numpy.zeros(size + 256, numpy.uint8)  # its pages cost nothing until they are written
        self._untouched = -(-block.ctypes.data // 256) * 256
        self.memory[self._untouched] = block
        return self._untouched

    def release(self, pointer: int, *size: int) -> None:
        self.memory.pop(pointer, None)

    def _copy(self, name: str, destination: Any, source: Any, size: int) -> bool:
        self._untouched = 0
        if name == "wp_memcpy_d2h":
            self._invented(READ_BACK)
        ctypes.memmove(_address(destination), _address(source), size)
        return True

    def _on_host(self, name: str, arguments: tuple[Any, ...]) -> bool:
        self._untouched = 0
        getattr(self._library, name.replace("_device", "_host"))(*arguments)
        return True

    def wp_memset_device(self, context: int, pointer: Any, value: int, size: int, *stream: object) -> bool:
        if value or _address(pointer) != self._untouched:
            ctypes.memset(_address(pointer), value, size)
        self._untouched = 0
        return True

    def wp_cuda_device_get_memory_info(self, ordinal: int, *outputs: Any) -> None:
        self._invented(f"the device's memory, as {_MEMORY >> 30} GiB")
        for output in filter(None, outputs):
            output._obj.value = _MEMORY

    def wp_cuda_get_suggested_block_size(self, context: int, kernel: int, shared: int, block: Any, grid: Any) -> bool:
        self._invented("`get_suggested_block_size`, as 256 threads")
        block._obj.value = 256
        grid._obj.value = self.sm_count * min(self._gpu.max_threads // 256, max(1, self._gpu.blocks_per_sm(shared)))
        return True

    def wp_cuda_event_elapsed_time(self, *events: int) -> float:
        self._invented("the time between two events, as 1 ms")
        return 1.0

    def wp_cuda_graph_begin_capture(self, context: int, stream: int, *options: object) -> bool:
        self._captures[stream] = next(self._handles)
        return True

    def wp_cuda_graph_end_capture(self, context: int, stream: int, graph: Any) -> bool:
        self._captures.pop(stream, None)
        return True

    def wp_cuda_stream_is_capturing(self, stream: int) -> bool:
        return stream in self._captures

    def wp_cuda_stream_get_capture_id(self, stream: int) -> int:
        return self._captures.get(stream, 0)
