"""This module is a CUDA driver that runs no kernel. It answers Warp's C calls, and keeps device memory on the host."""

import ctypes
import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

from smemcheck.backends.warp.adapter.fake_gpu.device_memory import CopyEndpoint, DeviceMemory
from smemcheck.model.gpus import Gpu

CONTEXT = 0xC0DE
READ_BACK = "values read back from the device; no kernel has written them"
_HOST_MEMORY = 1  # CUDA's number for it, in a texture copy
_SUGGESTED_BLOCK = 256
_SCRATCH_BYTES = 256  # the host needs none, but Warp refuses an empty buffer
_DEVICE_CALL = re.compile(r"wp_(?:cuda|volume|texture|surface)_|.*_device(?:_|$)|wp_memcpy_(?!h2h)|.*_pinned$")
_WORKS_WITHOUT_DRIVER = re.compile(r"wp_cuda_(?:compile|toolkit)|.*_host$")
# Programs size things by these results, so the host's version of each does the work. Meshes, BVHs and hash grids need
# none: only kernels look into them.
_DONE_ON_HOST = re.compile(
    r"wp_(?:array_(?:copy|fill|inner|scan|sum)|memtile|radix_sort|runlength|segmented_sort|bsr|volume)\w*_device$"
)
_TAKES_CONTEXT = re.compile(r"wp_(?:array_copy|array_fill|memtile|volume_(?:create|from|index_from))_")
# These index by the values that they are given, which is safe only as long as those are the real ones.
_TRUSTS_ITS_INPUT = {
    "wp_bsr_compress": "the blocks of a compressed sparse matrix",
    "wp_bsr_transpose": "the blocks of a transposed sparse matrix",
    "wp_segmented_sort": "the order after a segmented sort",
}


def _answer_scratch_size(context: int, count: int, size: Any) -> bool:
    size._obj.value = _SCRATCH_BYTES
    return True


class Driver:
    """This stands in for Warp's native library. A device call that is not provided for succeeds and does nothing."""

    def __init__(
        self, library: Any, gpu: Gpu, *, invented: Callable[[str], None], values_are_real: Callable[[], bool]
    ) -> None:
        self.library, self.memory, self.sm_count = library, DeviceMemory(), gpu.typical.sms
        self._gpu, self._invented, self._values_are_real = gpu, invented, values_are_real
        self._handles = itertools.count(0x10000, 0x100)
        self._captures: dict[int, int] = {}
        self._empty_volumes: set[int] = set()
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
            "wp_mesh_refit_device": 1,
            "wp_mesh_set_points_device": 1,
        }

    def __getattr__(self, name: str) -> Any:
        real = getattr(self.library, name)
        if not _DEVICE_CALL.match(name) or _WORKS_WITHOUT_DRIVER.match(name):
            return real
        function = vars(self)[name] = self._stand_in_for(name, real)
        return function

    def _stand_in_for(self, name: str, real: Any) -> Callable[..., Any]:
        if name in self._answers:
            return lambda *arguments: self._answers[name]
        if name.startswith(("wp_alloc_", "wp_free_")):
            position = 0 if name.endswith("_pinned") else 1  # after the context
            act = self.memory.allocate if name.startswith("wp_alloc_") else self.memory.release
            return lambda *arguments: act(arguments[position])
        if name.endswith("_temp_storage_size"):
            return _answer_scratch_size
        if name.startswith("wp_volume_"):
            return functools.partial(self._volume_call, name)
        if _DONE_ON_HOST.match(name):
            return functools.partial(self._utility_call, name)
        if real.restype is ctypes.c_void_p or re.search("_create|_from_|_get_mip_level", name):
            return lambda *arguments: next(self._handles)
        success = True if real.restype is ctypes.c_bool else 0
        return lambda *arguments: success

    def _host_version(self, name: str) -> Any:
        return getattr(self.library, name.replace("_device", "_host"), None)

    def _on_host(self, name: str, arguments: tuple[Any, ...]) -> Any:
        function = self._host_version(name)
        if _TAKES_CONTEXT.match(name):
            arguments = arguments[1:]
        self.memory.touch()
        return function(*arguments[: len(function.argtypes)])  # the rest is scratch memory

    def _utility_call(self, name: str, *arguments: Any) -> bool:
        result = next((what for prefix, what in _TRUSTS_ITS_INPUT.items() if name.startswith(prefix)), None)
        if result is None or self._values_are_real():
            self._on_host(name, arguments)
        else:
            self._invented(f"{result}; a kernel was to write its input")
        return True

    def _volume_call(self, name: str, *arguments: Any) -> Any:
        if arguments[0] in self._empty_volumes:
            return None
        if self._host_version(name) is None:
            self._invented("a sparse volume with nothing in it; Warp allocates one on the host from 1.16")
            volume = next(self._handles)
            self._empty_volumes.add(volume)
            return volume
        if name.endswith("_device"):
            return self._on_host(name, arguments)
        return getattr(self.library, name)(*arguments)

    def wp_memcpy_h2d(self, context: int, destination: Any, source: Any, size: int, *stream: object) -> bool:
        self.memory.copy(destination, source, size)
        return True

    wp_memcpy_d2d = wp_memcpy_h2d

    def wp_memcpy_d2h(self, *arguments: Any) -> bool:
        self._invented(READ_BACK)
        return self.wp_memcpy_h2d(*arguments)

    def wp_memset_device(self, context: int, pointer: Any, value: int, size: int, *stream: object) -> bool:
        self.memory.fill(pointer, value, size)
        return True

    def wp_texture_copy_device(self, context: int, row_bytes: int, rows: int, layers: int, *places: Any) -> bool:
        destination, source = CopyEndpoint(*places[:4]), CopyEndpoint(*places[4:8])
        if destination.memory_type == _HOST_MEMORY:
            self._invented(READ_BACK)
        self.memory.copy_texels(destination, source, row_bytes * max(rows, 1) * max(layers, 1))
        return True

    def wp_texture_destroy_device(self, context: int, texture: int, *options: object) -> None:
        self.memory.release_texture(texture)

    def wp_cuda_device_get_memory_info(self, ordinal: int, *outputs: Any) -> None:
        self._invented(f"the device's memory, as {self._gpu.typical.gibibytes} GiB")
        for output in filter(None, outputs):
            output._obj.value = self._gpu.typical.memory

    def wp_cuda_get_suggested_block_size(self, context: int, kernel: int, shared: int, block: Any, grid: Any) -> bool:
        self._invented(f"`get_suggested_block_size`, as {_SUGGESTED_BLOCK} threads")
        blocks_per_sm = min(self._gpu.max_threads // _SUGGESTED_BLOCK, max(1, self._gpu.blocks_per_sm(shared)))
        block._obj.value = _SUGGESTED_BLOCK
        grid._obj.value = self.sm_count * blocks_per_sm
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
