"""This module works out where tiles and views lie in the allocations behind them."""

from typing import Literal

from msgspec import Struct

from smemcheck.model.source import Label, Span

OverrunCause = Literal[
    "inherited-strides", "parameter-layout", "dense-operand", "rebound-strides", "no-gradient", "stack-in-adjoint"
]
DanglingCause = Literal["returned", "rebound", "unbound-in-adjoint", "nulled-in-adjoint"]


class Operand(Struct, frozen=True):
    """A view is handed to an operation here: as an argument of the call at `span`, or as the expression there."""

    span: Span | None
    parameter: str = ""
    position: int | None = None
    is_written: bool = False


class Overrun(Struct, frozen=True):
    """This is a tile that addresses bytes `low` to `high` of an allocation of `allocated` bytes."""

    cause: OverrunCause
    operation: str
    span: Span
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    low: int
    high: int
    allocated: int
    trail: tuple[Label, ...] = ()
    operands: tuple[Operand, ...] = ()  # the views whose strides are at fault


class DanglingView(Struct, frozen=True):
    cause: DanglingCause
    function: str
    span: Span
    shape: tuple[int, ...]
    dtype: str
    trail: tuple[Label, ...]
