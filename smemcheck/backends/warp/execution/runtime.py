"""The Python side of `cpp/runtime`. A process has one, since it owns the device's memory."""

import ctypes
import enum
import threading
from collections.abc import Callable
from concurrent.futures import Future
from ctypes import c_char_p, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

from smemcheck.backends.warp.execution.compiler import RUNTIME_JOB, Compiler
from smemcheck.support.errors import CannotCheck

TICK_S = 0.25
_MAX_FAULTS = 256


class _Numbered(enum.IntEnum):
    """Counts from 0, as C++ does."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count


class FaultKind(_Numbered):
    RACE = enum.auto()
    BLOCK_RACE = enum.auto()
    QUERY_OVERWRITTEN = enum.auto()
    DIVERGENT_BARRIER = enum.auto()
    DIVERGENT_COLLECTIVE = enum.auto()
    OUTSIDE_OWN_MASK = enum.auto()
    INACTIVE_LANE = enum.auto()
    HANG = enum.auto()
    ARRAY_INDEX = enum.auto()
    TILE_INDEX = enum.auto()
    TILE_VIEW = enum.auto()
    SUBSCRIPT = enum.auto()
    OUTSIDE_MEMORY = enum.auto()
    PAST_REQUEST = enum.auto()
    STACK_OVERFLOW = enum.auto()
    UNWRITTEN_READ = enum.auto()
    MISALIGNED = enum.auto()
    CRASH = enum.auto()
    DIVISION = enum.auto()
    TRAP = enum.auto()
    UNSUPPORTED = enum.auto()
    WAITS_FOR_BLOCK = enum.auto()
    TOO_SLOW = enum.auto()


class Space(_Numbered):
    UNKNOWN = enum.auto()
    GLOBAL = enum.auto()
    FREED = enum.auto()
    TILE = enum.auto()
    TILE_GRADIENT = enum.auto()
    STATIC = enum.auto()
    SCRATCH = enum.auto()
    DYNAMIC = enum.auto()


class Status(_Numbered):
    FINISHED = enum.auto()
    PAUSED = enum.auto()
    ABANDONED = enum.auto()


class Event(ctypes.Structure):
    _fields_ = (("location", c_uint64), ("time", c_uint32), ("thread", c_uint16), ("action", c_uint8))


class Place(ctypes.Structure):
    _fields_ = (
        ("space", c_uint32),
        ("element_size", c_uint32),
        ("origin", c_uint64),
        ("name", c_char_p),
        ("size", c_uint64),
        ("offset", c_int64),
    )


class Fault(ctypes.Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("event", Event),
        ("other", Event),
        ("block", c_uint64),
        ("other_block", c_uint64),
        ("place", Place),
        *((name, c_int64) for name in ("axis", "index", "extent", "length")),
        ("text", c_char_p),
    )


class TraceEntry(ctypes.Structure):
    _fields_ = (("event", Event), ("variable", c_uint32), ("offset", c_uint32), ("size", c_uint64))


class Launch(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("entry", "port", "arguments")),
        *((name, c_uint64) for name in ("thread_count", "next_block", "end_block")),
        *((name, c_uint32) for name in ("grid_size", "block_size", "requested_bytes", "site_bits")),
        *((name, c_uint32) for name in ("is_watched", "os_thread", "stuck_ticks", "slow_ticks", "fault_count")),
        ("is_traced", c_uint32),
        *((name, c_void_p) for name in ("faults", "trace")),
        ("trace_count", c_uint64),
    )


class Runtime:
    def __init__(self, compiler: Compiler, code: bytes) -> None:
        names = ["smemcheck_open", "smemcheck_allocate", "smemcheck_release", "smemcheck_run"]
        start, allocate, release, run = compiler.link(code, "runtime", names)
        if not ctypes.CFUNCTYPE(ctypes.c_bool)(start)():
            help = "lift `ulimit -v`, or set `vm.overcommit_memory` to 0"
            raise CannotCheck("`sanitize` reserves terabytes of address space, which this system refuses", help)
        # These two keep the GIL, which is their lock.
        self.allocate: Callable[[int], int] = ctypes.PYFUNCTYPE(c_uint64, c_uint64)(allocate)
        self.release: Callable[[int], None] = ctypes.PYFUNCTYPE(None, c_uint64)(release)
        self._run = ctypes.CFUNCTYPE(c_uint32, ctypes.POINTER(Launch))(run)
        self._faults = (Fault * _MAX_FAULTS)()
        self._lock = threading.RLock()

    def run(self, launch: Launch) -> tuple[bool, list[Fault]]:
        """Return whether it ran to its end, and its faults."""
        with self._lock:
            launch.faults, launch.os_thread = ctypes.addressof(self._faults), threading.get_native_id()
            while (status := self._run(launch)) == Status.PAUSED:
                pass
            faults = [Fault.from_buffer_copy(self._faults[number]) for number in range(launch.fault_count)]
        return status == Status.FINISHED, faults


_runtime: Runtime | None = None
_starting = threading.Lock()


def the_runtime(compiler: Compiler, wait: Callable[[Future[bytes]], bytes]) -> Runtime:
    global _runtime
    with _starting:
        if _runtime is None:
            _runtime = Runtime(compiler, wait(compiler.start(RUNTIME_JOB, RUNTIME_JOB.key())))
        return _runtime
