"""This module stands in for streams, events and graphs. Nothing runs, so there is nothing to order or to wait for."""

import contextlib
from typing import Any

import torch

from smemcheck.backends.triton.answers import Answers

# Long enough that a benchmark, which fills its time with repeats, makes a single one.
_ELAPSED_MS = 1000.0


def nothing(*_: object, **__: object) -> None:
    return None


class NullContext(contextlib.nullcontext[None]):
    """This stands in for `with torch.cuda.device(...)` and its like."""

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()


class Event(NullContext):
    cuda_event = 0
    record = wait = synchronize = nothing

    def query(self) -> bool:
        return True


def event_class(answers: Answers) -> type[Event]:
    class TimedEvent(Event):
        def elapsed_time(self, end: Event) -> float:
            answers.note(f"nothing ran, so the dry run invented a time of {_ELAPSED_MS:g} ms")
            return _ELAPSED_MS

    return TimedEvent


class Stream(NullContext):
    cuda_stream = stream_id = device_index = priority = 0
    device = torch.device("cuda", 0)
    wait_event = wait_stream = synchronize = nothing

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Any = None) -> Any:
        return event or torch.cuda.Event()


class Graph(NullContext):
    """Launches are recorded as they are captured, so a replay adds none."""

    capture_begin = capture_end = replay = reset = pool = instantiate = register_generator_state = nothing
