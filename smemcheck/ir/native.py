"""This module defines the operations that only native snippets have. A pointer is an integer: the address of a byte."""

from typing import Literal

from msgspec import Struct

from smemcheck.ir.program import Operation
from smemcheck.model.source import Span

# Labels an access to an array through a pointer of another type. After its indices come an offset and a size.
BYTES = "bytes"


class SharedVariable(Struct, frozen=True, eq=False):
    """A block has one of each `__shared__` variable, which outlives every call of its snippet."""

    name: str
    span: Span
    itemsize: int  # of the smallest scalar in it
    row: tuple[int, ...] = ()  # its lengths after the first, where it is an array of scalars
    is_extern: bool = False


class NativeOperation(Operation, frozen=True, eq=False, kw_only=True):
    @property
    def cooperates(self) -> bool:
        """Say whether it does so by itself. One that takes a pointer does so only if that is to shared memory."""
        return True

    @property
    def notes(self) -> list[str]:
        return []


class SharedAddress(NativeOperation, frozen=True, eq=False, kw_only=True):
    """This gives the address of a variable. Its operand is the size in bytes, if that is known."""

    variable: SharedVariable

    @property
    def notes(self) -> list[str]:
        return [self.variable.name]


class TileAddress(NativeOperation, frozen=True, eq=False, kw_only=True):
    """This gives the address of an element. The operands are a tile and its indices."""


class PointerAccess(NativeOperation, frozen=True, eq=False, kw_only=True):
    """The operands are an address and, for a write, the value. An `async` write may land at any time until a wait."""

    kind: Literal["read", "write", "atomic", "async"]
    size: int
    alignment: int
    may_be_discarded: bool = False  # of a read: its result is used only under some condition, or is overwritten

    @property
    def cooperates(self) -> bool:
        return False

    @property
    def notes(self) -> list[str]:
        return [f"{self.size} B"]


class ArrayAlignment(NativeOperation, frozen=True, eq=False, kw_only=True):
    """An array is accessed with a wider type than its own. The operands are the array, and the byte in it."""

    alignment: int

    @property
    def cooperates(self) -> bool:
        return False


class AsyncControl(NativeOperation, frozen=True, eq=False, kw_only=True):
    """A `commit` closes a group of asynchronous copies. A `wait` leaves only the last `groups` in flight."""

    kind: Literal["commit", "wait"]
    groups: int = 0


class BlockBarrier(NativeOperation, frozen=True, eq=False, kw_only=True):
    """A barrier that votes has a predicate as its operand."""

    vote: Literal["", "count", "all", "any"] = ""


class NamedBarrier(NativeOperation, frozen=True, eq=False, kw_only=True):
    """The operands are the barrier's number, and the count of threads that it waits for."""

    waits: bool = True  # false for `bar.arrive`


CollectiveKind = Literal["sync", "index", "up", "down", "xor", "ballot", "all", "any", "reduce", "match", "active"]


class WarpCollective(NativeOperation, frozen=True, eq=False, kw_only=True):
    """The operands are a mask, then a value, and for a shuffle a lane or a distance, and a width."""

    kind: CollectiveKind


class Unfollowed(NativeOperation, frozen=True, eq=False, kw_only=True):
    """This stands for code that is not followed. It may write all that its operands point into."""

    reason: str
    # What it may be: a use of its `operands` alone, a `call` that may hold a barrier, a use of shared `memory` of
    # its own, or a `barrier`.
    extent: Literal["operands", "call", "memory", "barrier"] = "operands"

    @property
    def cooperates(self) -> bool:
        return self.extent in ("memory", "barrier")

    @property
    def notes(self) -> list[str]:
        return [f"unknown {self.extent}: {self.reason}"]
