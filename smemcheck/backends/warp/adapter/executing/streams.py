"""CUDA's streams and graphs. All streams share one queue, since the program's order is one that a GPU may take."""

import collections
import ctypes
import itertools
import threading
from collections.abc import Callable
from typing import Any

CURRENT_STREAM = 0xFFFF_FFFF_FFFF_FFFF


class Work:
    """Something that the device is to do."""

    def __init__(self, run: Callable[[], object]) -> None:
        self._run = run

    @property
    def is_awaited(self) -> bool:
        """Whether its caller is to wait for it."""
        return False

    def is_ready(self) -> bool:
        """Whether it can run without waiting for a compiler."""
        return True

    def postpone(self) -> None:
        """Take a copy of whatever the caller is about to free."""

    def run(self) -> None:
        self._run()


class Graph(Work):
    def __init__(self, identity: int) -> None:
        self.identity = identity  # of the capture, which the bodies of its conditional nodes share
        self.nodes: list[Work] = []
        self.held: list[object] = []  # memory that must last as long as it does

    @property
    def is_awaited(self) -> bool:
        return True  # its kernels have been compiling since they were captured

    def run(self) -> None:
        for node in self.nodes:
            node.run()


class Streams:
    """Work waits in the queue only while a kernel before it compiles, so that the next ones can compile meanwhile."""

    def __init__(self) -> None:
        self.current = 0
        self.lock = threading.RLock()
        self._queue: collections.deque[Work] = collections.deque()
        self._is_running = False
        self._graphs: dict[int, Graph] = {}  # by handle
        self._handles = itertools.count(0x100, 0x100)
        self._capturing: dict[int, Graph] = {}  # by stream
        self._recorded: dict[int, Graph] = {}  # by event

    def submit(self, work: Work, stream: Any = CURRENT_STREAM) -> None:
        with self.lock:
            if self._capturing and (graph := self.capture_of(stream)):
                work.postpone()
                graph.nodes.append(work)
                return
            self._run_queue(waits=work.is_awaited)
            is_next = not self._queue and not self._is_running and (work.is_awaited or work.is_ready())
            if not is_next:
                work.postpone()
            self._queue.append(work)
            if is_next:
                self._run_queue(waits=True)

    def after_queue(self, action: Callable[[], object]) -> None:
        """For finalisers, which can be called at any point and so must run nothing else."""
        with self.lock:
            if self._queue or self._is_running:
                self._queue.append(Work(action))
            else:
                action()

    def synchronize(self) -> None:
        with self.lock:
            self._run_queue(waits=True)

    def _run_queue(self, *, waits: bool) -> None:
        if self._is_running:
            return
        self._is_running = True
        try:
            while self._queue and (waits or self._queue[0].is_ready()):
                self._queue.popleft().run()
        finally:
            self._is_running = False

    def capture_of(self, stream: Any) -> Graph | None:
        handle = value_of(stream)
        return self._capturing.get(self.current if handle == CURRENT_STREAM else handle)

    def captures(self) -> list[Graph]:
        return list(self._capturing.values())

    def new_graph(self, identity: int = 0) -> tuple[int, Graph]:
        handle = next(self._handles)
        graph = self._graphs[handle] = Graph(identity or handle)
        return handle, graph

    def graph(self, handle: Any) -> Graph:
        return self._graphs[value_of(handle)]

    def destroy(self, handle: Any) -> None:
        identity = value_of(handle)
        for each, graph in list(self._graphs.items()):
            if graph.identity == identity:
                del self._graphs[each]

    def resume_capture(self, stream: int, graph: Graph) -> None:
        self._capturing[stream] = graph

    def pause_capture(self, stream: int) -> int:
        graph = self._capturing.pop(stream)
        return next(handle for handle, each in self._graphs.items() if each is graph)

    def end_capture(self, stream: int) -> int:
        identity = self._capturing[stream].identity
        handle = self.pause_capture(stream)
        self._capturing = {each: graph for each, graph in self._capturing.items() if graph.identity != identity}
        self._recorded = {each: graph for each, graph in self._recorded.items() if graph.identity != identity}
        return handle

    def record_event(self, event: int, stream: int) -> None:
        self._recorded.pop(event, None)
        if graph := self.capture_of(stream):
            self._recorded[event] = graph

    def wait_for_event(self, stream: int, event: int) -> None:
        """A stream that waits for captured work joins that capture."""
        if event in self._recorded:
            self._capturing.setdefault(stream, self._recorded[event])


def value_of(handle: Any) -> int:
    return (handle.value if isinstance(handle, ctypes.c_void_p) else handle) or 0
