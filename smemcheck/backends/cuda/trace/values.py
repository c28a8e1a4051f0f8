"""What may be known about a register or a word of memory. None stands for "nothing"."""

import bisect
import enum
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from smemcheck.backends.cuda.ptx.body import Body, Instruction


@dataclass(eq=False, slots=True)
class Region:
    """A declared piece of memory. nvcc keeps all of a function's local variables in one."""

    space: str  # a state space, or "code" for a function
    name: str
    align: int = 1
    is_dynamic: bool = False
    parameter: int | None = None  # which of the kernel's parameters it is
    size: int | None = None  # of local memory
    starts: tuple[int, ...] = (0,)  # the offsets at which its variables start

    def variable_at(self, offset: int) -> tuple[int, int]:
        index = max(1, bisect.bisect_right(self.starts, offset))
        return self.starts[index - 1], self.starts[index] if index < len(self.starts) else 1 << 62


class Pointer(Struct, frozen=True, gc=False):
    region: Region
    offset: int
    exact: bool = True  # else it points somewhere into the variable that starts at `offset`

    def blurred(self) -> "Pointer":
        return Pointer(self.region, self.region.variable_at(self.offset)[0], False) if self.exact else self

    def plus(self, distance: int | None) -> "Pointer":
        if distance == 0:
            return self
        return Pointer(self.region, self.offset + distance) if self.exact and distance is not None else self.blurred()

    @property
    def is_private(self) -> bool:
        """Whether it points to memory that the TMA unit cannot read a descriptor from."""
        return self.region.space in ("local", "shared")


class Argument(NamedTuple):
    """Bytes of a kernel parameter, as the host passed them."""

    parameter: int
    offset: int
    size: int


class Part(NamedTuple):
    """Some bytes of an address. Struct copies move addresses in pieces."""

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
Value: TypeAlias = int | Pointer | Argument | Part | Mark | frozenset[Atom] | None


class Site(Struct, gc=False):
    """An instruction, with the calls that led to it."""

    body: Body
    instruction: Instruction
    caller: "Site | None"


def is_address(value: Value) -> bool:
    return type(value) is Pointer or type(value) is frozenset


def is_from_host(value: Value) -> bool:
    return value is FROM_HOST or (isinstance(value, Argument) and value.size == 8)


def atoms(value: Value) -> frozenset[Atom]:
    """The places that a value may point to. A null pointer points nowhere."""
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


def join(one: Value, other: Value, by_thread: bool = False) -> Value:
    """A value that is either of two. `by_thread` says that the thread's index decides which."""
    if one == other:
        return one
    if is_address(one) or is_address(other) or is_from_host(one) or is_from_host(other):
        return any_of(atoms(one) | atoms(other))
    if isinstance(one, Part) and isinstance(other, Part) and one[1:] == other[1:]:
        return piece(join(one.whole, other.whole), one.offset, one.size)
    if by_thread and all(value is PER_THREAD or isinstance(value, int) for value in (one, other)):
        return PER_THREAD
    return None


def piece(value: Value, offset: int, size: int) -> Value:
    """Bytes `offset` to `offset + size` of a wider value."""
    if isinstance(value, int):
        return value >> 8 * offset & (1 << 8 * size) - 1
    if isinstance(value, Argument | Part):
        return value._replace(offset=value.offset + offset, size=size) if offset + size <= value.size else None
    if is_address(value) or value is FROM_HOST:
        return Part(value, offset, size)
    return value if value is PER_THREAD else None


def assemble(pieces: list[tuple[Value, int]]) -> Value:
    """The value made of these (value, size) pieces, lowest first."""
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
