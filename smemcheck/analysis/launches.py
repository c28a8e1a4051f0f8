"""This module decides which searches a launch takes, and remembers them for launches that agree on what matters."""

import functools
import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Set
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.analysis import hand_synchronization, limits
from smemcheck.analysis.domain import aliases
from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.events import Unknown
from smemcheck.analysis.interpreter.taping import TapingSlicer
from smemcheck.analysis.interpreter.variables import variables_of
from smemcheck.analysis.launch_form import rows_that_are_no_blocks
from smemcheck.analysis.open_queries import overwritten_queries
from smemcheck.analysis.record import Key
from smemcheck.analysis.search import Search
from smemcheck.analysis.slicing.slicer import Slicer
from smemcheck.analysis.witnesses import Compared, Facts, facts_at_other_sizes
from smemcheck.ir.program import Function
from smemcheck.model.accesses import AccessSite
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.kernel import LARGEST_BLOCK, Direction
from smemcheck.model.source import Span
from smemcheck.model.threads import Fact, OtherBlock, Race, UnevenArgument
from smemcheck.model.variables import Variables

_LAYOUT = ("dim.rank", "dim.tiled")
_MOST_OTHER_BLOCK_DIMS = 5  # each can only clear a fault


class LaunchResult(NamedTuple):
    facts: dict[Key, tuple[Direction, Fact]]
    accesses: dict[Span, str]  # each with why it is not proved, if it is not
    with_adjoint: Set[AccessSite] = frozenset()  # the accesses of the backward pass
    unknowns: tuple[Unknown, ...] = ()  # those that leave the kernel unchecked
    depends_on: tuple[str, ...] = ()
    variables: tuple[Variables, ...] = ()
    compared: Compared = Compared()
    breaks_assertion: bool = False


class _Results:
    """This keeps results, each for all the launches that agree on the values which it depends on."""

    def __init__(self) -> None:
        self._by_keys: dict[tuple[str, ...], dict[tuple[int | None, ...], LaunchResult]] = {}

    def get(self, values: Mapping[str, int]) -> LaunchResult | None:
        for keys, by_values in self._by_keys.items():
            if (seen := by_values.get(tuple(map(values.get, keys)))) is not None:
                return seen
        return None

    def add(self, values: Mapping[str, int], seen: LaunchResult) -> LaunchResult:
        self._by_keys.setdefault(seen.depends_on, {})[tuple(map(values.get, seen.depends_on))] = seen
        return seen

    def count(self) -> int:
        return sum(map(len, self._by_keys.values()))


class ThreadAnalysis:
    """One serves a kernel at one block_dim. It asks a launch only for the values that an open question turns on."""

    def __init__(
        self, kernel: Function, block_dim: int, slicer: Slicer, *, has_backward: bool, is_probe: bool = False
    ) -> None:
        self.kernel, self._block_dim, self._slicer, self._has_backward = kernel, block_dim, slicer, has_backward
        self._is_probe = is_probe
        self._remembered, self._trials = _Results(), defaultdict[tuple[int, bool], _Results](_Results)
        self._by_layout: dict[tuple[tuple[str, int], ...], LaunchResult] = {}
        self._aliased: dict[int, ThreadAnalysis] = {}
        self._steps = 0

    def cooperates(self, values: Mapping[str, int]) -> bool:
        return self._slicer.summaries[self.kernel].cooperates or bool(values.get("dim.tiled"))

    @functools.cached_property
    def differentiated(self) -> "ThreadAnalysis":
        """This serves the launches that a tape records, and follows their gradients too."""
        return self._on(TapingSlicer(self._slicer, self.kernel) if self._has_backward else self._slicer)

    def as_probe(self) -> "ThreadAnalysis":
        """Return one for a kernel whose sizes are guessed, so that the form of its launch may be too."""
        return ThreadAnalysis(
            self.kernel, self._block_dim, self._slicer, has_backward=self._has_backward, is_probe=True
        )

    def _on(self, slicer: Slicer) -> "ThreadAnalysis":
        return ThreadAnalysis(
            self.kernel, self._block_dim, slicer, has_backward=self._has_backward, is_probe=self._is_probe
        )

    def at_launch(self, values: Mapping[str, int]) -> LaunchResult:
        if not self.cooperates(values):
            return LaunchResult({}, {})
        seen = self._for_arrays(values)._remembered_or_new(values)
        return seen._replace(depends_on=(*seen.depends_on, aliases.ALIASES)) if self._may_have_aliases else seen

    @functools.cached_property
    def _may_have_aliases(self) -> bool:
        arrays = [each for each in self.kernel.parameters if each.array_rank]
        return len(arrays) > 1 and any(self._slicer.arrays.is_written(self.kernel, each) for each in arrays)

    def _for_arrays(self, values: Mapping[str, int]) -> "ThreadAnalysis":
        if not self._may_have_aliases or not (code := values.get(aliases.ALIASES)):
            return self
        if code not in self._aliased:
            names = aliases.decoded(code, [each.name for each in self.kernel.parameters])
            self._aliased[code] = self._on(self._slicer.with_aliases(self.kernel, names))
        return self._aliased[code]

    def _remembered_or_new(self, values: Mapping[str, int]) -> LaunchResult:
        if (seen := self._remembered.get(values)) is not None:
            return seen
        if self._steps > limits.MOST_STEPS_OF_LAUNCHES and self._remembered.count() >= limits.MOST_LAUNCHES:
            return self._at_layout(tuple((key, values[key]) for key in _LAYOUT if key in values))
        return self._remembered.add(values, self._with_variables(values))

    def at_site(self, values: Mapping[str, int]) -> LaunchResult:
        """What the source does not show of a launch may be of any size."""
        return self._with_other_sizes(self.at_launch(values), values, self._block_dim)

    def _with_other_sizes(self, seen: LaunchResult, values: Mapping[str, int], block_dim: int) -> LaunchResult:
        def facts_given(sizes: Mapping[str, int], compares_blocks: bool) -> Facts:
            tried = self._for_arrays(values)._trial({**values, **sizes}, block_dim, seen.depends_on, compares_blocks)
            return {} if tried.breaks_assertion else tried.facts

        return seen._replace(facts=facts_at_other_sizes(seen.compared, values, block_dim, facts_given) | seen.facts)

    def _trial(
        self, values: Mapping[str, int], block_dim: int, likely: Iterable[str], compares_blocks: bool = True
    ) -> LaunchResult:
        known = self._trials[block_dim, compares_blocks]
        blank = Launch(block_dim, {}, compares_blocks=compares_blocks)
        return known.get(values) or known.add(values, self._settle(values, blank, likely, must_prove=False))

    @functools.cached_property
    def at_every_launch(self) -> LaunchResult:
        races = overwritten_queries(self.kernel)
        return LaunchResult({("query", each.first.site.span): ("forward", each) for each in races}, {})

    def likely_takes_lane(self) -> bool:
        """With no launch known, tell whether the last index of `wp.tid()` is the thread, by the guess of `_runs`."""
        guessed, _ = self._search(Launch(self._block_dim, {})._replace(assumes_lane=True), ())
        is_uneven = any(isinstance(fact, UnevenArgument) for _, fact in guessed.facts.values())
        return self._has_several_indices and not is_uneven

    def _with_variables(self, values: Mapping[str, int]) -> LaunchResult:
        seen = self._settle(values, Launch(self._block_dim, {}), (), must_prove=not self._is_probe)
        launch = Launch(self._block_dim, {key: values[key] for key in seen.depends_on if key in values})
        launch = launch._replace(block=0 if launch.block_count == 1 else None, assumes_lane=not launch.extents)
        # Only a fault has a fix, so a sound launch is spared the run.
        return seen._replace(variables=variables_of(self.kernel, self._slicer, launch if seen.facts else None))

    @functools.cached_property
    def _has_several_indices(self) -> bool:
        return any(each.opcode == "tid" and len(each.results) > 1 for each in self.kernel.computed_by.values())

    def _at_layout(self, layout: tuple[tuple[str, int], ...]) -> LaunchResult:
        """For a kernel whose launches keep changing, find all that does not turn on their values."""
        if layout not in self._by_layout:
            seen = self._with_variables(dict(layout))
            limit = Unknown(
                "kernel",
                None,
                f"the analysis stopped at its limit, after {self._remembered.count():,} launches with different values",
                help="bound the indices that come from its arguments, as `wp.clamp` and `%` do",
            )
            self._by_layout[layout] = seen._replace(depends_on=_LAYOUT, unknowns=(*seen.unknowns, limit))
        return self._by_layout[layout]

    def at_any_block_dim(self, values: Mapping[str, int]) -> LaunchResult:
        """Where block_dim is only assumed, a fact counts if it is there at the other likely values too."""
        seen = self.at_site(values)
        seen = seen._replace(facts={key: each for key, each in seen.facts.items() if type(each[1]) is not OtherBlock})
        for block_dim in self._other_block_dims():
            if not seen.facts:
                break
            other = self._with_other_sizes(
                self._for_arrays(values)._trial(values, block_dim, seen.depends_on), values, block_dim
            )
            facts = {key: found for key, found in seen.facts.items() if key in other.facts}
            # A run that stopped short has not cleared what it did not get to.
            seen = seen._replace(facts=facts, unknowns=seen.unknowns + (other.unknowns if facts != seen.facts else ()))
        return seen

    def _other_block_dims(self) -> list[int]:
        shapes = [
            value.tile.shape
            for function in self._slicer.call_graph.reachable(self.kernel)
            for value in function.variables
            if value.tile
        ]
        sizes = [size for shape in shapes for size in (*shape, math.prod(shape)) if 1 < size <= LARGEST_BLOCK]
        if any(each.native for each in self._slicer.call_graph.reachable(self.kernel)):
            sizes += [2 * WARP_SIZE, 4 * WARP_SIZE]  # a snippet's arrays are often for a few warps
        likely = dict.fromkeys([WARP_SIZE, *sorted(set(sizes))])
        return [each for each in likely if each != self._block_dim][:_MOST_OTHER_BLOCK_DIMS]

    def _settle(
        self, values: Mapping[str, int], blank: Launch, likely: Iterable[str], *, must_prove: bool
    ) -> LaunchResult:
        """The `likely` values are given from the start, which saves the runs that would ask for them."""
        asked = dict.fromkeys([*_LAYOUT, *likely])
        if not values.get("dim.tiled"):  # a plain launch's extents decide where the threads are
            asked |= dict.fromkeys(f"dim[{axis}]" for axis in range(values.get("dim.rank", 0)))
        while True:
            given = {key: values[key] for key in asked if key in values}
            seen, wanted = self._runs(blank._replace(values=given), values, must_prove=must_prove)
            new = [key for key in wanted if key not in asked]
            asked |= dict.fromkeys(new)
            if not any(key in values for key in new):
                return seen._replace(depends_on=tuple(asked))

    def _runs(self, launch: Launch, obtainable: Container[str], *, must_prove: bool) -> tuple[LaunchResult, list[str]]:
        if launch.extents or not self._has_several_indices:
            return self._search(launch, obtainable)
        # With no launch known, the last of several indices is likely to be the thread, unless it picks a tile's place.
        guessed, wanted = self._search(launch._replace(assumes_lane=True), ())
        if not (must_prove or guessed.facts or guessed.unknowns):  # a fault of every launch would be one of this
            return guessed, wanted
        seen, wanted = self._search(launch, obtainable)
        if any(isinstance(fact, UnevenArgument) for _, fact in guessed.facts.values()):
            return seen, wanted
        facts = {
            key: (direction, replace(fact, basis="assumed-launch")) for key, (direction, fact) in guessed.facts.items()
        }
        seen = seen._replace(compared=guessed.compared, breaks_assertion=guessed.breaks_assertion)
        return seen._replace(facts=facts | seen.facts, unknowns=seen.unknowns or guessed.unknowns), wanted

    def _search(self, launch: Launch, obtainable: Container[str]) -> tuple[LaunchResult, list[str]]:
        search = Search(self.kernel, self._slicer, obtainable, has_backward=self._has_backward)
        search.cover(launch)
        self._steps += search.steps
        found = search.found
        functions = self._slicer.call_graph.reachable(self.kernel) if found.facts else []
        for key, (_, race) in list(found.facts.items()):
            if hand_synchronization.may_be_ordered(race, functions):
                del found.facts[key]
                if isinstance(race, Race):
                    found.count(race.second.site.span, hand_synchronization.NOT_FOLLOWED)
        for fact in rows_that_are_no_blocks(self.kernel, self._slicer, launch):
            found.add("forward", fact)
        seen = LaunchResult(found.facts, found.accesses, found.with_adjoint, tuple(found.unknowns))
        return seen._replace(compared=search.compared(), breaks_assertion=found.breaks_assertion), list(search.wanted)
