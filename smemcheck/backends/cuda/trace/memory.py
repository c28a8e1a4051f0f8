"""This module holds what one path has stored. Debug builds keep nearly every pointer in local memory between uses."""

import itertools
import operator
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from smemcheck.backends.cuda.trace.lanes import Meeting
from smemcheck.backends.cuda.trace.values import (
    Argument,
    InstructionSite,
    Pointer,
    Region,
    Value,
    any_of,
    assemble,
    atoms,
    is_address,
    is_from_host,
    join,
    piece,
)

K = TypeVar("K")
V = TypeVar("V")

_PAGE_WORDS = 256
_TENSOR_MAP_BYTES = 128


class Slot(Struct, gc=False):
    start: int  # within its word
    size: int
    value: Value
    stored_at: InstructionSite


Word = tuple[Slot, ...]  # eight aligned bytes, in order
Page = dict[int, Word]


class Memory:
    """Paths share pages until one of them writes, so a branch costs little however large the frame is."""

    __slots__ = ("_own", "_pages")

    def __init__(self) -> None:
        self._pages: dict[tuple[Region, int], Page] = {}
        self._own: set[tuple[Region, int]] = set()

    def copy(self) -> "Memory":
        twin = Memory()
        twin._pages = self._pages.copy()
        self._own = set()
        return twin

    def word(self, region: Region, index: int) -> Word:
        page = self._pages.get((region, index // _PAGE_WORDS))
        return page.get(index, ()) if page else ()

    def load(self, pointer: Pointer, size: int) -> Value:
        region, offset, exact = pointer.region, pointer.offset, pointer.exact
        if region.parameter is not None:
            if exact and all(place in region.given for place in range(offset, offset + size)):
                return int.from_bytes([region.given[offset + index] for index in range(size)], "little")
            return Argument(region.parameter, offset, size) if exact else Argument(region.parameter, -size, size)
        if exact and size == 8 and region.space == "local" and region.size is not None and offset >= region.size:
            return 0  # only an unrolled iteration that never runs reads past the frame, so call it a null pointer
        if exact:
            return _read(self.word(region, offset // 8), offset % 8, size)
        if size != 8:
            return None
        # An array of addresses. The variable's end is not known, so trust it only where all that is there agrees.
        words = [(word[0].size, _read(word, 0, 8)) for _, word in self.words_of(pointer)]
        values = [value for width, value in words if width == 8 or is_address(value) or is_from_host(value)]
        choices = frozenset().union(*map(atoms, values))
        kinds = {isinstance(choice, Pointer) and choice.is_private for choice in choices}
        return any_of(choices) if len(kinds) == 1 else None

    def store(self, pointer: Pointer, size: int, value: Value, site: InstructionSite, surely: bool) -> None:
        region, offset, exact = pointer.region, pointer.offset, pointer.exact
        if isinstance(value, Pointer) and value.offsets and region.space != "local":
            value = value.blurred()  # whoever reads it may be another thread
        if not exact:
            self._store_somewhere(pointer, size, value, site)
            return
        index, start = divmod(offset, 8)
        old = self.word(region, index)
        if region.space != "local" and not is_address(value) and not is_from_host(value):
            if not old and offset % _TENSOR_MAP_BYTES:  # else keep its site, in case this is a descriptor's copy
                return
            value = None  # other threads write here too, so a number would not stay true
        if start + size > 8:
            for each in range(index, (offset + size + 7) // 8):
                self._set(region, each, (Slot(0, 8, None, site),))
            return
        if old and not surely:
            value = join(_read(old, start, size), value)
        slot = Slot(start, size, value, site)
        self._set(region, index, _written(old, slot) if old and size < 8 else (slot,))

    def _store_somewhere(self, pointer: Pointer, size: int, value: Value, site: InstructionSite) -> None:
        """Store at an unknown index. A number is taken not to land on an address, as their types differ."""
        is_pointer = size == 8 and (is_address(value) or is_from_host(value))
        if is_pointer and not self.word(pointer.region, pointer.offset // 8):
            self._set(pointer.region, pointer.offset // 8, (Slot(0, 8, value, site),))
        for index, word in list(self.words_of(pointer)):
            if is_pointer:
                self._set(pointer.region, index, (Slot(0, 8, join(_read(word, 0, 8), value), site),))
            elif any(isinstance(slot.value, int) for slot in word):
                kept = (replace(slot, value=None) if isinstance(slot.value, int) else slot for slot in word)
                self._set(pointer.region, index, tuple(kept))

    def forget(self, pointer: Pointer) -> None:
        """Code that cannot be seen may have written to this variable."""
        for index, word in list(self.words_of(pointer)):
            self._set(pointer.region, index, (Slot(0, 8, None, word[0].stored_at),))

    def clear(self, region: Region, size: int) -> None:
        for page in range(size // 8 // _PAGE_WORDS + 1):
            self._pages.pop((region, page), None)
            self._own.discard((region, page))

    def words_of(self, pointer: Pointer) -> Iterator[tuple[int, Word]]:
        """Return what is stored in the variable that `pointer` points into."""
        low, high = pointer.region.variable_at(pointer.offset)
        first, last = low // 8, (high - 1) // 8
        numbers: range | list[int] = range(first // _PAGE_WORDS, last // _PAGE_WORDS + 1)
        if len(numbers) > len(self._pages):
            numbers = [number for region, number in self._pages if region is pointer.region]
        for number in numbers:
            page = self._pages.get((pointer.region, number), {})
            yield from ((index, word) for index, word in page.items() if first <= index <= last)

    def absorb(self, other: "Memory", by_thread: bool | Meeting) -> bool:
        """Take in what another path stored, and say whether that changed anything."""
        changed = False
        for key, theirs in differences(self._pages, other._pages):
            if (ours := self._pages.get(key)) is None:
                self._pages[key], changed = theirs, True
                other._own.discard(key)
                continue
            for index, word in differences(ours, theirs):
                old = ours.get(index)
                if (new := _joined(old, word, by_thread) if old else word) is not old:
                    self._set(key[0], index, new)
                    changed = True
        return changed

    def _set(self, region: Region, index: int, word: Word) -> None:
        key = (region, index // _PAGE_WORDS)
        if key not in self._own:
            self._pages[key] = dict(self._pages.get(key, {}))
            self._own.add(key)
        self._pages[key][index] = word


def differences(ours: dict[K, V], theirs: dict[K, V]) -> list[tuple[K, V]]:
    """Return the items of `theirs` that are not the very objects in `ours`.

    Most are, so the search stays out of Python.
    """
    absent = itertools.repeat(ours)  # not None, which is a value
    return list(
        itertools.compress(theirs.items(), map(operator.is_not, theirs.values(), map(ours.get, theirs, absent)))
    )


def _cut(slot: Slot, start: int, end: int) -> Slot | None:
    """Return the part of a slot that lies between two offsets."""
    start, end = max(start, slot.start), min(end, slot.start + slot.size)
    if end - start == slot.size:
        return slot
    if end <= start:
        return None
    return Slot(start, end - start, piece(slot.value, start - slot.start, end - start), slot.stored_at)


def _read(word: Word, start: int, size: int) -> Value:
    if len(word) == 1 and word[0].start == start and word[0].size == size:
        return word[0].value
    pieces = [(part.value, part.size) for slot in word if (part := _cut(slot, start, start + size))]
    return assemble(pieces) if pieces and sum(length for _, length in pieces) == size else None


def _written(word: Word, new: Slot) -> Word:
    below = [part for slot in word if (part := _cut(slot, 0, new.start))]
    above = [part for slot in word if (part := _cut(slot, new.start + new.size, 8))]
    return (*below, new, *above)


def _joined(ours: Word, theirs: Word, by_thread: bool | Meeting) -> Word:
    """Return `ours` itself where it already covers `theirs`."""
    values = [join(slot.value, _read(theirs, slot.start, slot.size), by_thread) for slot in ours]
    if all(value == slot.value for value, slot in zip(values, ours, strict=True)):
        return ours
    return tuple(replace(slot, value=value) for value, slot in zip(values, ours, strict=True))
