"""This module holds what the sweeps find: where gradients flow, and which values the reverse sweep gets wrong."""

from collections.abc import Mapping, Set
from typing import Literal, NamedTuple

from smemcheck.ir.program import Statement
from smemcheck.model.source import Span
from smemcheck.model.threads import Site, Staleness


class Place(NamedTuple):
    """A statement, as one chain of calls reaches it. Inside the function of a `tile_map`, it is the map."""

    statement: Statement
    calls: tuple[Span, ...]


class Activity(NamedTuple):
    """The gradients of the `outputs` flow through a statement to the `inputs`. Both are arrays, by name."""

    inputs: frozenset[str] = frozenset()
    outputs: frozenset[str] = frozenset()

    def joined(self, other: "Activity") -> "Activity":
        return Activity(self.inputs | other.inputs, self.outputs | other.outputs)


class Cause(NamedTuple):
    """The backward pass has the `reader` see a write that it should not, or miss one that it should see."""

    kind: Staleness
    reader: Place
    writer: Place
    written_at: Site
    subject: str
    loop: Span | None  # the one that is not replayed, or not in order
    is_later: bool  # the forward pass has the writer after the reader
    memory: Literal["", "shared", "global"]  # where the two count only if they meet in an element
    needs_counter: bool = False  # the iterations get the right values in the wrong order, which a sum does not mind


class StaleValue(NamedTuple):
    """The adjoint of the `user` depends on that read."""

    cause: Cause
    user: Place
    used_at: Site


class GradientFlow(NamedTuple):
    active: Mapping[Place, Activity]
    stale: Mapping[StaleValue, Activity]
    whole: Activity  # of the kernel, less the arrays that it both writes and reads
    retraced: Set[Place] = frozenset()  # the backward pass comes to these with the indices of the forward pass
