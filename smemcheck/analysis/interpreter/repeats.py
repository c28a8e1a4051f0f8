"""A call that repeats an earlier one is cut short, so that helpers which each call the next twice take linear time.

A helper that gets no tile meets its caller's accesses only before its first barrier. From there on it does what it did
the last time, and all that matters to what follows is the events after its last barrier.
"""

from collections.abc import Callable, Hashable

from msgspec.structs import replace

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.values import AbstractValue, Bundle
from smemcheck.analysis.events import Access, Barrier, Event
from smemcheck.model.source import Label

_FEWEST_STEPS = 50  # of a call that is worth remembering


class _Synchronized(Exception):
    """The repeated call has come to its first barrier."""


class Repeats:
    def __init__(self, consume: Callable[[Event], None]) -> None:
        self._consume = consume
        self._log: list[Access | Barrier] = []  # of the calls that are being recorded
        self._recording = 0
        self._tails: dict[Hashable, list[Access | Barrier]] = {}
        self._stops_in: Path | None = None

    def emit(self, event: Event) -> None:
        self._consume(event)
        if not (self._recording or self._stops_in) or not isinstance(event, Access | Barrier) or event.context.timeline:
            return
        if event.scope != "none" if isinstance(event, Barrier) else event.measure:
            self._log.append(event)
        if self._stops_in and _synchronizes(event, self._stops_in):
            raise _Synchronized

    def follow(
        self,
        callee: Hashable,
        arguments: list[AbstractValue],
        path: Path,
        calls: tuple[Label, ...],
        execute: Callable[[], int],
    ) -> None:
        """Follow a call whose results nothing needs. `execute` runs its body, and returns the steps that it took."""
        if self._stops_in or not all(isinstance(each, Number | Bundle) for each in arguments):
            execute()
        elif (key := (callee, path, *map(_identity, arguments))) in self._tails:
            self._stops_in = path
            try:
                execute()
            except _Synchronized:
                self._stops_in = None
                for event in self._tails[key]:
                    self.emit(_moved(event, 0, calls))
            finally:
                self._stops_in = None
        else:
            start = len(self._log)
            self._recording += 1
            steps = execute()
            self._recording -= 1
            last = next(
                (at for at in reversed(range(start, len(self._log))) if _synchronizes(self._log[at], path)), None
            )
            if last is not None and steps >= _FEWEST_STEPS:
                self._tails[key] = [_moved(event, len(calls), ()) for event in self._log[last + 1 :]]
        if not self._recording:
            self._log.clear()


def _synchronizes(event: Event, entry: Path) -> bool:
    """Say whether every run of the call has this block barrier. A loop is taken to make at least one iteration."""
    if not isinstance(event, Barrier) or event.scope != "block":
        return False
    return all(each.is_known or each.is_iteration for each in event.context.path.since(entry))


def _identity(value: AbstractValue) -> Hashable:
    if isinstance(value, Bundle):
        return (value.name, *map(_identity, (value.number, *value.indices)))
    assert isinstance(value, Number)
    figures = (value.value_hash, value.low, value.high)
    return (value.sources, value.stride, *(lanes.key_of(lanes.bits_of(each)) for each in figures))


def _moved(event: Access | Barrier, outer_calls: int, new_calls: tuple[Label, ...]) -> Access | Barrier:
    """Copy it, with `new_calls` in place of the outermost of the calls that lead to it."""
    site = event.context.site
    site = replace(site, calls=site.calls[: len(site.calls) - outer_calls] + new_calls)
    return replace(event, context=event.context._replace(site=site))
