"""From the runtime's records, which hold numbers and addresses, to facts with lines and names."""

import math
import re
from collections.abc import Sequence
from typing import Literal

from smemcheck.backends.warp.adapter.executing.arguments import ArrayArgument
from smemcheck.backends.warp.execution import runtime
from smemcheck.backends.warp.execution.runtime import FaultKind as Kind
from smemcheck.backends.warp.execution.runtime import Space
from smemcheck.backends.warp.execution.sites import Locations, TileDeclaration
from smemcheck.model import execution
from smemcheck.model.execution import Divergence, Event, Memory, OutOfBounds, Race
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.kernel import Gap

# In the order of the runtime's `Action`.
_ACTIONS: tuple[execution.Action, ...] = (
    *("read", "write", "atomic", "atomic", "async-write", "write"),
    *("barrier", "collective", "exit"),
)
_DIVERGENCES: dict[int, Literal["barrier", "collective", "own-mask", "absent-source", "hang"]] = {
    Kind.DIVERGENT_BARRIER: "barrier",
    Kind.DIVERGENT_COLLECTIVE: "collective",
    Kind.OUTSIDE_OWN_MASK: "own-mask",
    Kind.INACTIVE_LANE: "absent-source",
    Kind.HANG: "hang",
}
_RANGES: dict[int, Literal["index", "view", "push"]] = {
    Kind.ARRAY_INDEX: "index",
    Kind.TILE_INDEX: "index",
    Kind.TILE_VIEW: "view",
    Kind.STACK_OVERFLOW: "push",
}
_GAPS = {
    Kind.DIVISION: (
        "{who} divides an integer by zero, which is undefined on a GPU and stops a CPU",
        "guard the division",
    ),
    Kind.TRAP: ("{who} stopped the launch with {text}", ""),
    Kind.UNSUPPORTED: ("the CPU cannot execute {text}", ""),
    Kind.WAITS_FOR_BLOCK: ("{who} seems to wait for a later block, and blocks are executed one after another", ""),
    Kind.TOO_SLOW: ("block {block:,} ran for too long, and may never end", "raise `--timeout` if it does end"),
}
_ASSIGNED = re.compile(r"\s*([\w.]+)\s*=[^=]")


def is_within_warp(fault: runtime.Fault) -> bool:
    return bool(fault.event.thread // WARP_SIZE == fault.other.thread // WARP_SIZE)


class Decoder:
    def __init__(self, locations: Locations, arrays: Sequence[ArrayArgument]) -> None:
        self._locations, self._arrays = locations, arrays

    def decode(self, fault: runtime.Fault) -> execution.Fault | Gap:
        event = self._event(fault.event, fault.block)
        text = (fault.text or b"").decode(errors="replace")
        if fault.kind in _GAPS:
            message, help = _GAPS[fault.kind]
            who = f"thread {event.thread} of block {event.block:,}"
            return Gap(message.format(who=who, text=text, block=event.block), event.site.span, help)
        other = self._event(fault.other, fault.other_block)
        if fault.kind in _DIVERGENCES:
            has_other = fault.kind not in (Kind.OUTSIDE_OWN_MASK, Kind.HANG)
            return Divergence(event, other if has_other else None, _DIVERGENCES[fault.kind], fault.index)
        memory = self._memory(fault.place, event.site.span.text)
        if fault.kind in _RANGES:
            axis = fault.axis if fault.axis >= 0 else None
            if fault.kind != Kind.ARRAY_INDEX and memory.space == "unknown":
                memory = Memory("tile")  # it is in registers
            elif memory.space == "unknown":
                memory = Memory("global", self._empty_array(event.site.span.text))
            return OutOfBounds(event, memory, _RANGES[fault.kind], axis, fault.index, fault.extent, fault.length)
        match fault.kind:
            case Kind.RACE:
                return Race(event, other, memory, "warp" if is_within_warp(fault) else "block")
            case Kind.BLOCK_RACE:
                return Race(event, other, memory, "grid")
            case Kind.QUERY_OVERWRITTEN:
                return Race(event, other, memory, "query")
            case Kind.SUBSCRIPT:
                extents = map(int, re.findall(r"\[(\d+)\]", text))  # of the array's type
                return OutOfBounds(event, memory, "subscript", index=fault.index, length=next(extents, None))
            case Kind.PAST_REQUEST:
                return execution.PastRequest(event, memory, fault.index + fault.extent, fault.length)
            case Kind.UNWRITTEN_READ:
                return execution.UndefinedRead(event, memory, other.site if fault.other.time else None)
            case Kind.MISALIGNED:
                return execution.Misalignment(event, memory, fault.extent)
        return OutOfBounds(event, memory, "address", extent=max(fault.extent, 1))

    def _event(self, event: runtime.Event, block: int) -> Event:
        return Event(self._locations.site(event.location), _ACTIONS[event.action], event.thread, block)

    def _memory(self, place: runtime.Place, line: str) -> Memory:
        match place.space:
            case Space.GLOBAL | Space.FREED:
                return self._global(place, line)
            case Space.TILE | Space.TILE_GRADIENT:
                return self._tile(place)
            case Space.STATIC | Space.SCRATCH:
                space: execution.Space = "static" if place.space == Space.STATIC else "scratch"
                element, made_at = (place.offset // place.element_size,), self._locations.site(place.origin).span
                return Memory(space, place.name.decode(), element, place.offset, place.size, made_at)
            case Space.DYNAMIC:
                return Memory("dynamic", offset=place.offset, size=place.size)
        return Memory("unknown", offset=place.offset)

    def _tile(self, place: runtime.Place) -> Memory:
        declaration = next(iter(self._locations.path(place.origin)), None)
        if not isinstance(declaration, TileDeclaration):  # a snippet or a builtin allocated it
            return Memory("tile", offset=place.offset, size=place.size, made_at=self._locations.site(place.origin).span)
        assigned = _ASSIGNED.match(declaration.span.text)
        name, shape = assigned[1] if assigned else "", declaration.shape
        if not shape:
            return Memory("tile-stack", name, None, place.offset, place.size, declaration.span)
        element_size = place.size // math.prod(shape)
        strides = [element_size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        space: execution.Space = "tile" if place.space == Space.TILE else "tile-gradient"
        return Memory(space, name, _element(place.offset, strides), place.offset, place.size, declaration.span)

    def _global(self, place: runtime.Place, line: str) -> Memory:
        space: execution.Space = "global" if place.space == Space.GLOBAL else "freed"
        address = place.origin + place.offset
        inside = [each for each in self._arrays if place.origin <= each.address <= place.origin + place.size]
        if not inside:
            return Memory(space, offset=place.offset, size=place.size)
        # Several arguments can be views of one allocation.
        array = min(inside, key=lambda each: (not _holds(each, address), not _is_named(each, line)))
        return Memory(space, array.name, _element(address - array.address, array.strides), place.offset, place.size)

    def _empty_array(self, line: str) -> str:
        return next((each.name for each in self._arrays if not each.address and _is_named(each, line)), "")


def _holds(array: ArrayArgument, address: int) -> bool:
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    low, high = sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches)
    return low <= address - array.address < high + array.element_size


def _is_named(array: ArrayArgument, line: str) -> bool:
    return bool(re.search(rf"\b{re.escape(array.name.removesuffix('.grad').rpartition('.')[2])}\b", line))


def _element(offset: int, strides: Sequence[int]) -> tuple[int, ...]:
    element = [0] * len(strides)
    for axis in sorted(range(len(strides)), key=lambda each: -abs(strides[each])):
        if strides[axis]:
            element[axis], offset = divmod(offset, strides[axis])
    return tuple(element)
