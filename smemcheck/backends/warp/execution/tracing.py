"""A trace lists which thread touched which shared bytes, and where the barriers were, in the order of execution."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy

from smemcheck.backends.warp.execution import runtime
from smemcheck.backends.warp.execution.sites import Locations

# The runtime's `Action`, as far as a trace has it.
WRITES, BARRIER = (1, 3, 4, 5), 6


class Trace(NamedTuple):
    entries: "numpy.ndarray[Any, Any]"  # with the fields of `runtime.TraceEntry`
    locations: Locations
    is_complete: bool


recordings: list[list[Trace]] = []


@contextlib.contextmanager
def recording() -> Iterator[list[Trace]]:
    """Collect a trace of each watched launch that is executed meanwhile."""
    recordings.append([])
    try:
        yield recordings[-1]
    finally:
        recordings.pop()


def record(launch: runtime.Launch, locations: Locations, *, is_complete: bool) -> None:
    data = ctypes.string_at(launch.trace, launch.trace_count * ctypes.sizeof(runtime.TraceEntry))
    recordings[-1].append(Trace(numpy.frombuffer(data, numpy.dtype(runtime.TraceEntry)), locations, is_complete))
