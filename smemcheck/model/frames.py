"""This module holds the stack of shared memory: frames of buffers, and the calls between them."""

from typing import Literal, NamedTuple

from msgspec import Struct

from smemcheck.model.source import Span

BufferKind = Literal["tile", "gradient", "stack", "workspace", "native"]
CallKind = Literal["helper", "adjoint", "callback", "grad", "custom-grad", "replay", "builtin"]


class Life(NamedTuple):
    """These are the first and last step of its frame that touch a buffer."""

    first: int
    last: int


class Promotion(Struct, frozen=True):
    """This is the operation that moved a tile from registers to shared memory."""

    operation: str
    span: Span
    late: bool  # it happened outside the function that holds the tile, after calls to that function were sized


class Buffer(Struct, frozen=True):
    name: str
    kind: BufferKind
    size: int  # aligned bytes
    span: Span
    shape: tuple[int, ...] = ()
    dtype: str = ""
    operation: str = ""
    promotion: Promotion | None = None
    live: Life | None = None  # None for the whole frame
    accumulated: bool = False  # its only use is to be added to another tile
    replaces_input: bool = False  # the tile that it is computed from is not used again
    unrolled: bool = False  # made in a loop that Warp unrolled


class Call(Struct, frozen=True):
    callee: str  # a frame's key
    kind: CallKind
    span: Span
    step: int = 0


class Frame(Struct, frozen=True):
    """This is one compiled function. It takes all its buffers on entry, and its callees stack theirs on top."""

    key: str
    name: str
    span: Span
    buffers: tuple[Buffer, ...] = ()
    calls: tuple[Call, ...] = ()

    @property
    def size(self) -> int:
        return sum(buffer.size for buffer in self.buffers)
