"""This module holds what may be known about a register or a word of memory. None stands for "nothing"."""

import bisect
import enum
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from smemcheck.backends.cuda.ptx.body import Body, Instruction
from smemcheck.backends.cuda.trace.lanes import Lanes, Meeting, Number, merged, number_from, numbers_of, split


@dataclass(eq=False, slots=True)
class Region:
    """This is a declared piece of memory. nvcc keeps all of a function's local variables in one."""

    space: str  # a state space, or "code" for a function
    name: str
    align: int = 1
    is_dynamic: bool = False
    parameter: int | None = None  # which of the kernel's parameters it is
    given: dict[int, int] = field(default_factory=dict)  # of a parameter: the bytes that the launch is known to pass
    size: int | None = None  # of local or static shared memory
    starts: tuple[int, ...] = (0,)  # the offsets at which its variables start

    def variable_at(self, offset: int) -> tuple[int, int]:
        index = max(1, bisect.bisect_right(self.starts, offset))
        return self.starts[index - 1], self.starts[index] if index < len(self.starts) else 1 << 62


class Pointer(Struct, frozen=True, gc=False):
    region: Region
    offset: int
    exact: bool = True  # else it points somewhere into the variable that starts at `offset`
    offsets: Lanes | None = None  # where each thread points, if that is known of a pointer which is not exact

    @property
    def known_offset(self) -> Number | None:
        return self.offset if self.exact else self.offsets

    def at(self, offset: Number | None) -> "Pointer":
        if isinstance(offset, int):
            return Pointer(self.region, offset)
        return Pointer(self.region, 0, False, offset) if self.region.space == "shared" else self.blurred()

    def blurred(self) -> "Pointer":
        if self.known_offset is None:
            return self
        return Pointer(self.region, self.region.variable_at(self.offset)[0], False)

    def plus(self, distance: Number | None) -> "Pointer":
        start = self.known_offset
        if distance == 0:
            return self
        if start is None or distance is None:
            return self.blurred()
        if isinstance(start, int) and isinstance(distance, int):
            return Pointer(self.region, start + distance)
        return self.at(number_from(numbers_of(start) + numbers_of(distance), 4))  # shared addresses have 32 bits

    @property
    def is_private(self) -> bool:
        """Tell whether it points to memory that the TMA unit cannot read a descriptor from."""
        return self.region.space in ("local", "shared")


class Argument(NamedTuple):
    """These are bytes of a kernel parameter, as the host passed them."""

    parameter: int
    offset: int
    size: int


class Part(NamedTuple):
    """These are some bytes of an address. Struct copies move addresses in pieces."""

    whole: "Value"
    offset: int
    size: int


class Mark(enum.Enum):
    PER_THREAD = enum.auto()  # a number that depends on the thread's or block's index
    FROM_HOST = enum.auto()  # worked out from a 64-bit argument, so as an address it is global
    IF_LARGE = enum.auto()  # a test that holds if a run-time number is large enough
    IF_SMALL = enum.auto()  # its opposite


PER_THREAD, FROM_HOST, IF_LARGE, IF_SMALL = Mark

Atom: TypeAlias = Pointer | Mark | None
# An int is a known number, unsigned. A set holds the addresses that different paths give.
Value: TypeAlias = int | Lanes | Pointer | Argument | Part | Mark | frozenset[Atom] | None


class InstructionSite(Struct, gc=False):
    """This is an instruction, with the calls that led to it."""

    body: Body
    instruction: Instruction
    caller: "InstructionSite | None"


def is_address(value: Value) -> bool:
    return type(value) is Pointer or type(value) is frozenset


def is_from_host(value: Value) -> bool:
    return value is FROM_HOST or (isinstance(value, Argument) and value.size == 8)


def atoms(value: Value) -> frozenset[Atom]:
    """Return the places that a value may point to. A null pointer points nowhere."""
    if isinstance(value, frozenset):
        return value
    if isinstance(value, Pointer):
        return frozenset([value])
    return frozenset() if value == 0 else frozenset([FROM_HOST if is_from_host(value) else None])


def any_of(choices: frozenset[Atom]) -> Value:
    """Pointers into one variable merge, so that a pointer which advances in a loop settles."""
    merged: dict[Atom, Atom] = {}
    for choice in choices:
        key = choice.blurred() if isinstance(choice, Pointer) else choice
        merged[key] = key if key in merged else choice
    if len(merged) > 1 and any(isinstance(key, Pointer) for key in merged):
        return frozenset(merged.values())
    return next(iter(merged.values())) if len(merged) == 1 else None


def join(one: Value, other: Value, by_thread: bool | Meeting = False) -> Value:
    """Return a value that is either of two. `by_thread` says that the thread's index decides which, or even how."""
    if one == other:
        return one
    if isinstance(by_thread, Meeting):
        return _for_each_thread(one, other, by_thread)
    if is_address(one) or is_address(other) or is_from_host(one) or is_from_host(other):
        return any_of(atoms(one) | atoms(other))
    if isinstance(one, Part) and isinstance(other, Part) and one[1:] == other[1:]:
        return piece(join(one.whole, other.whole), one.offset, one.size)
    if by_thread and all(value is PER_THREAD or isinstance(value, int) for value in (one, other)):
        return PER_THREAD
    return None


def chosen(test: Value, yes: Value, no: Value) -> Value:
    if isinstance(test, int):
        return yes if test else no
    return join(no, yes, split(test) if isinstance(test, Lanes) else test is PER_THREAD)


def _for_each_thread(one: Value, other: Value, meeting: Meeting) -> Value:
    if isinstance(one, Number) and isinstance(other, Number):
        return merged(one, other, meeting)
    if isinstance(one, Pointer) and isinstance(other, Pointer) and one.region is other.region:
        ours, theirs = one.known_offset, other.known_offset
        if ours is not None and theirs is not None:
            return one.at(merged(ours, theirs, meeting))
    return join(one, other)


def piece(value: Value, offset: int, size: int) -> Value:
    """Return bytes `offset` to `offset + size` of a wider value."""
    if isinstance(value, int):
        return value >> 8 * offset & (1 << 8 * size) - 1
    if isinstance(value, Argument | Part):
        return value._replace(offset=value.offset + offset, size=size) if offset + size <= value.size else None
    if is_address(value) or value is FROM_HOST:
        return Part(value, offset, size)
    return value if value is PER_THREAD else None


def assemble(pieces: list[tuple[Value, int]]) -> Value:
    """Return the value made of these (value, size) pieces, lowest first."""
    first, total = pieces[0][0], 0
    if len(pieces) == 1:
        return first
    if isinstance(first, Argument | Part):
        for value, size in pieces:
            if value != first._replace(offset=first.offset + total, size=size):
                return None
            total += size
        return first.whole if isinstance(first, Part) and total == 8 else first._replace(size=total)
    number = 0
    for value, size in pieces:
        if not isinstance(value, int):
            return None
        number |= (value & (1 << 8 * size) - 1) << 8 * total
        total += size
    return number
