"""This module holds the fixes that a rule can choose, as places and facts. `fixes/` turns them into edits.

A span names the expression or statement that starts where it does, or else the first statement of its line.
"""

from typing import Literal

from msgspec import Struct

from smemcheck.model.source import Span


class DenseCopy(Struct, frozen=True):
    """Hand an operation a dense tile in place of a view.

    `span` is a call of a builtin or a helper, whose operand is the keyword `parameter` or else argument `position`.
    With no `position` it is `b = view`, or the expression to copy.
    """

    span: Span
    parameter: str = ""
    position: int | None = None
    copy_back: bool = False  # the operation writes that operand


class DenseArguments(Struct, frozen=True):
    """Make a `DenseCopy` at every call of the helper that `span` calls, since a generic one keeps its first strides."""

    span: Span
    position: int


class ReturnCopy(Struct, frozen=True):
    """Have the `return` at `span` give shared tiles of their own in place of views. A `def` means its one result."""

    span: Span


class UpdateInPlace(Struct, frozen=True):
    """Write into a tile where `tile = value` binds its name anew. `span` may be the loop around that."""

    span: Span
    is_parameter: bool = False


class Reserve(Struct, frozen=True):
    """Call a helper that holds `size` unused bytes, so that the request covers them."""

    kernel: Span
    size: int


class Barrier(Struct, frozen=True):
    """Synchronise the block at a statement, in both passes."""

    span: Span
    where: Literal["before", "after"]


class ReadBeforeWrite(Struct, frozen=True):
    """Have every thread read the old value: by a barrier, from a copy, or by an atomic addition."""

    read: Span
    write: Span
    is_one_element: bool = False  # that every thread reads and writes


class MaskedWrite(Struct, frozen=True):
    """Have every thread reach `t[i] = x` or `t[i] += x`, as a scatter that only some of them give a value."""

    span: Span
    guard: Span  # the `if` or `for` that only some threads pass, or its condition


class SingleUpdate(Struct, frozen=True):
    """Have an update of an element that every thread repeats take effect once."""

    span: Span


class OneThreadAdds(Struct, frozen=True):
    """Have the first thread alone make an addition that every thread repeats."""

    span: Span
    thread_index: str  # a variable that holds it, if there is one


class Hoist(Struct, frozen=True):
    """Move an operation that every thread must reach to before a branch: one around it, or an early `return`."""

    span: Span
    guard: Span  # the `if`, or its condition


class ReadEverywhere(Struct, frozen=True):
    """Have every thread read an element, where a branch keeps the index in range."""

    span: Span
    guard: Span


class Unguard(Struct, frozen=True):
    """Have the whole block run the tile operations behind a condition that only picks threads."""

    span: Span
    guard: Span


class WrapIndex(Struct, frozen=True):
    """Make the `tile_extract` at `span` a subscript, which counts a negative index from the end."""

    span: Span
    axis: int


class EnlargeStack(Struct, frozen=True):
    span: Span
    push: Span
    capacity: int


class ReuseStack(Struct, frozen=True):
    """Make the stack at `span` before its loop, and clear it on each iteration."""

    span: Span


class ZeroFill(Struct, frozen=True):
    """Make the `tile_empty` at `span` a `tile_zeros`."""

    span: Span


class DropArgument(Struct, frozen=True):
    """Take a promise such as `aligned=True` out of a call."""

    span: Span
    parameter: str
    is_out_of_bounds: bool = False  # so Warp then pads a load with zeros, and cuts a store short


class DisableBackward(Struct, frozen=True):
    kernel: Span


class PadRows(Struct, frozen=True):
    """Make each row of the tile at `span` longer by some `elements`, which nothing uses."""

    span: Span
    rank: int
    elements: int


SavingKind = Literal["accumulate", "in-place", "alias", "loop"]  # the least intrusive first


class Saving(Struct, frozen=True):
    """This is a rewrite of the operation at `span` that frees `size` bytes."""

    kind: SavingKind
    span: Span
    size: int


class Shrink(Struct, frozen=True):
    """Apply savings, in their order, until `excess` bytes are gone."""

    excess: int
    savings: tuple[Saving, ...]


class AuthorsChoice(Struct, frozen=True):
    """This is what `--fix` says where it has no edit. `question` completes "only the author can decide"."""

    question: str


class AllOf(Struct, frozen=True):
    """These are remedies that only help together, such as a copy of each of two operands."""

    parts: tuple["Remedy", ...]


Remedy = (
    DenseCopy
    | ReturnCopy
    | UpdateInPlace
    | Reserve
    | Barrier
    | MaskedWrite
    | SingleUpdate
    | Hoist
    | ZeroFill
    | DropArgument
    | DisableBackward
    | Shrink
    | DenseArguments
    | ReadBeforeWrite
    | OneThreadAdds
    | ReadEverywhere
    | Unguard
    | WrapIndex
    | EnlargeStack
    | ReuseStack
    | PadRows
    | AuthorsChoice
    | AllOf
)
