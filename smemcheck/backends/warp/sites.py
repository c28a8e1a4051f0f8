"""This module holds what the source says of a launch, where nothing has run it."""

from msgspec import Struct
from msgspec.structs import replace

from smemcheck.model.source import Span


class SourceLaunch(Struct, frozen=True, kw_only=True):
    """This is one call of `wp.launch` or the like. None stands for a value that only the running program knows."""

    tiled: bool
    block_dim: int | None
    span: Span
    dim: tuple[int | None, ...] | None = None  # one entry for each axis, as written
    arguments: dict[int, int | bool] = {}  # the constant ones, by position
    sliced: tuple[int, ...] = ()  # the positions of arrays that are cut out of others, and so may not be dense
    shapes: dict[int, tuple[int | None, ...]] = {}  # of arrays, by position
    copies: dict[int, tuple[str, str]] = {}  # the file and the name of the global that an array is made from
    repeats: dict[int, int] = {}  # for each argument that is written out twice, the position of its first time
    pinned: tuple[int, ...] | None = ()  # the arguments that cannot have just any size; None for all
    gradients: dict[int, bool] = {}  # by position, whether an array has one, where the source shows it
    differentiated: bool = False  # a tape records it, or it launches the adjoint
    is_certain: bool = True  # else it launches a variable, which may never hold this kernel there
    is_by_hand: bool = False  # it is `tiled` only in that a plain launch's last extent is its block_dim
    is_on_cpu: bool = False  # it names that device
    overridable: bool = False  # block_dim is the default of a field

    def without_sizes(self) -> "SourceLaunch":
        """Its numbers may be meant for another kernel of the same source. They still show that no size is free."""
        fixed = None if self.pinned is None else (*self.pinned, *self.arguments, *self.shapes, *self.copies)
        return replace(self, arguments={}, shapes={}, copies={}, pinned=fixed)
