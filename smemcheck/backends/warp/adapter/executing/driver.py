"""A CUDA driver that carries out Warp's calls on the host, in the order of their streams and graphs."""

import ctypes
import functools
import re
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from smemcheck.backends.warp.adapter.executing.arguments import Arguments, Parameters
from smemcheck.backends.warp.adapter.executing.streams import CURRENT_STREAM, Graph, Streams, Work
from smemcheck.backends.warp.adapter.executing.textures import Textures
from smemcheck.backends.warp.adapter.fake_gpu.device_memory import CopyEndpoint, DeviceMemory, address
from smemcheck.backends.warp.adapter.fake_gpu.driver import Driver
from smemcheck.model.gpus import Gpu

_SPATIAL = re.compile(r"wp_(?:mesh|bvh|hash_grid)_\w+_device$")
_HAS_RESULT = re.compile(r"_create_|wp_volume_(?!rebuild|index_rebuild|get_tiles|get_voxels|destroy)")
_SAH, _LBVH = 0, 2  # two of Warp's ways to build a tree; the host lacks the second
_CONSTRUCTOR_POSITIONS = {"wp_bvh_create_device": 3, "wp_mesh_create_device": 6}


class Entry(Protocol):
    """What Warp takes for a loaded kernel's handle."""

    parameters: Parameters

    def work(self, arguments: Arguments, *, threads: int, max_blocks: int, requested: int) -> Work: ...


class Engine(Protocol):
    abandoned: int  # how many launches have not run to their end

    def allocate(self, size: int) -> int: ...

    def release(self, pointer: int) -> None: ...


class _Allocation:
    """Its memory is freed when neither the program nor a graph holds it."""

    def __init__(self, release: Callable[[], object]) -> None:
        weakref.finalize(self, release).atexit = False


class _Memory(DeviceMemory):
    def __init__(self, engine: Engine, streams: Streams) -> None:
        super().__init__()
        self._engine, self._streams = engine, streams

    def allocate(self, size: int) -> int:
        if pointer := self._engine.allocate(size):
            release = functools.partial(self._engine.release, pointer)
            self._blocks[pointer] = _Allocation(functools.partial(self._streams.after_queue, release))
            self._lend_to_captures(self._blocks[pointer])
        return pointer

    def release(self, pointer: int, *size: int) -> None:
        self._lend_to_captures(self._blocks.pop(pointer, None))

    def _lend_to_captures(self, allocation: object) -> None:
        for graph in self._streams.captures():
            graph.held.append(allocation)


class _Upload(Work):
    """CUDA has read pageable memory by the time that its call returns. A graph reads it at each launch."""

    def __init__(self, destination: int, source: Any, size: int, *, is_captured: bool) -> None:
        self._destination, self._source, self._size, self._is_captured = destination, source, size, is_captured

    def postpone(self) -> None:
        if not self._is_captured:
            self._source = ctypes.string_at(self._source, self._size)

    def run(self) -> None:
        ctypes.memmove(self._destination, self._source, self._size)


class ExecutingDriver(Driver):
    def __init__(self, library: Any, gpu: Gpu, *, invented: Callable[[str], None], engine: Engine) -> None:
        super().__init__(library, gpu, invented=invented, values_are_real=lambda: True)
        self.streams, self._engine = Streams(), engine
        self.memory, self._textures = _Memory(engine, self.streams), Textures(library)
        self._constructors: dict[int, int] = {}  # of each BVH
        self._answers["wp_cuda_device_get_name"] = f"{gpu.name} (smemcheck sanitize)".encode()

    def _stand_in_for(self, name: str, real: Any) -> Callable[..., Any]:
        if _SPATIAL.match(name):
            return functools.partial(self._spatial_call, name)
        if name.endswith(("_synchronize", "_query")):
            return functools.partial(self._after_waiting, super()._stand_in_for(name, real))
        return super()._stand_in_for(name, real)

    def _after_waiting(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.streams.synchronize()
        return function(*arguments)

    def _in_order(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Warp passes its descriptors as ctypes pointers, which keep them alive until the call is made."""
        if _HAS_RESULT.search(name):
            return self._after_waiting(function, *arguments)
        if "_destroy_" in name:
            self.streams.after_queue(functools.partial(function, *arguments))
        else:
            self.streams.submit(Work(functools.partial(function, *arguments)))
        return True

    def _utility_call(self, name: str, *arguments: Any) -> bool:
        return bool(self._in_order(name, self._on_host, name, arguments))

    def _volume_call(self, name: str, *arguments: Any) -> Any:
        return self._in_order(name, super()._volume_call, name, *arguments)

    def _spatial_call(self, name: str, *given: Any) -> Any:
        arguments = list(given[1:] if "_create_" in name else given)  # less the context
        position = _CONSTRUCTOR_POSITIONS.get(name)
        if position is not None and arguments[position] == _LBVH:
            arguments[position] = _SAH
        if name == "wp_bvh_rebuild_device":
            arguments.append(self._constructors[arguments[0]])
        result = self._in_order(name, self._host_version(name), *arguments)
        if position is not None:
            self._constructors[result] = arguments[position]
        return result

    def wp_cuda_launch_kernel(self, context: int, entry: Entry, threads: int, max_blocks: int, *rest: Any) -> int:
        _block_dim, _has_loop, _cluster_dim, requested, pointers, stream, _ = rest
        arguments = Arguments(entry.parameters, pointers)
        self.streams.submit(entry.work(arguments, threads=threads, max_blocks=max_blocks, requested=requested), stream)
        return 0

    def wp_memcpy_h2d(self, context: int, destination: Any, source: Any, size: int, *stream: object) -> bool:
        is_captured = self.streams.capture_of(stream[0]) is not None
        self.streams.submit(_Upload(address(destination), address(source), size, is_captured=is_captured), *stream)
        return True

    def wp_memcpy_d2d(self, context: int, destination: Any, source: Any, size: int, *stream: object) -> bool:
        self.streams.submit(Work(functools.partial(self.memory.copy, destination, source, size)), *stream)
        return True

    def wp_memcpy_d2h(self, *arguments: Any) -> bool:
        self.wp_memcpy_d2d(*arguments)
        self.streams.synchronize()
        return True

    def wp_memset_device(self, context: int, pointer: Any, value: int, size: int, *stream: object) -> bool:
        self.streams.submit(Work(functools.partial(ctypes.memset, address(pointer), value, size)), *stream)
        return True

    def wp_texture_create_device(self, context: int, rank: int, shape: Any, *layout: int) -> int:
        return self._textures.create_array(shape, *layout[:2])

    def wp_texture_object_create_device(self, context: int, array: int, rank: int, *options: Any) -> int:
        return self._textures.create(array, rank, options[:-1], options[-1])

    def wp_texture_get_mip_level_array_device(self, context: int, array: int, level: int) -> int:
        return self._textures.level(array, level)

    def wp_texture_copy_device(self, context: int, row_bytes: int, rows: int, layers: int, *places: Any) -> bool:
        destination, source = (self._textures.address_of(CopyEndpoint(*places[at : at + 4])) for at in (0, 4))
        return self.wp_memcpy_d2h(context, destination, source, row_bytes * max(rows, 1) * max(layers, 1), places[8])

    def wp_texture_object_destroy_device(self, context: int, texture: int) -> None:
        self.streams.after_queue(functools.partial(self.library.wp_texture_destroy_host, texture))

    def wp_texture_destroy_device(self, context: int, texture: int, *options: object) -> None:
        self._textures.destroy_array(texture)

    def wp_cuda_context_set_stream(self, context: int, stream: int, waits: bool) -> None:
        if waits and (graph := self.streams.capture_of(CURRENT_STREAM)) and not self.streams.capture_of(stream):
            self.streams.resume_capture(stream, graph)
        self.streams.current = stream

    def wp_cuda_event_record(self, event: int, stream: int, *options: object) -> None:
        self.streams.record_event(event, stream)

    def wp_cuda_stream_wait_event(self, stream: int, event: int, *options: object) -> None:
        self.streams.wait_for_event(stream, event)

    def wp_cuda_stream_wait_stream(self, stream: int, other: int, event: int, *options: object) -> None:
        self.streams.record_event(event, other)
        self.streams.wait_for_event(stream, event)

    def wp_cuda_stream_is_capturing(self, stream: int) -> bool:
        return self.streams.capture_of(stream) is not None

    def wp_cuda_stream_get_capture_id(self, stream: int) -> int:
        graph = self.streams.capture_of(stream)
        return graph.identity if graph else 0

    def wp_cuda_graph_begin_capture(self, context: int, stream: int, *options: object) -> bool:
        self.streams.resume_capture(stream, self.streams.new_graph()[1])
        return True

    def wp_cuda_graph_end_capture(self, context: int, stream: int, graph: Any) -> bool:
        graph._obj.value = self.streams.end_capture(stream)
        return True

    def wp_cuda_graph_pause_capture(self, context: int, stream: int, graph: Any) -> bool:
        graph._obj.value = self.streams.pause_capture(stream)
        return True

    def wp_cuda_graph_resume_capture(self, context: int, stream: int, graph: Any) -> bool:
        self.streams.resume_capture(stream, self.streams.graph(graph))
        return True

    def wp_cuda_graph_create_exec(self, context: int, stream: int, graph: Any, executable: Any) -> bool:
        executable._obj.value = graph.value
        return True

    def wp_cuda_graph_destroy(self, context: int, graph: Any) -> bool:
        self.streams.destroy(graph)
        return True

    def wp_cuda_graph_launch(self, graph: Any, stream: int) -> bool:
        self.streams.submit(self.streams.graph(graph), stream)
        return True

    def wp_cuda_graph_insert_child_graph(self, context: int, stream: int, graph: Any) -> bool:
        return self.wp_cuda_graph_launch(graph, stream)

    def wp_cuda_graph_insert_if_else(self, context: int, stream: int, *arguments: Any) -> bool:
        _arch, _is_ptx, condition, *outputs = arguments
        on_true, on_false = (self._body(stream, output) for output in outputs)
        self.streams.submit(Work(lambda: (on_true if condition[0] else on_false).run()), stream)
        return True

    def wp_cuda_graph_insert_while(self, context: int, stream: int, *arguments: Any) -> bool:
        _arch, _is_ptx, condition, output, _handle = arguments
        body = self._body(stream, output)

        def loop() -> None:
            # A launch that was abandoned may be the one that was to end the loop.
            abandoned = self._engine.abandoned
            while condition[0] and self._engine.abandoned == abandoned:
                body.run()

        self.streams.submit(Work(loop), stream)
        return True

    def _body(self, stream: int, output: Any) -> Graph:
        handle, body = self.streams.new_graph(self.wp_cuda_stream_get_capture_id(stream))
        if output is not None:
            output._obj.value = handle
        return body
