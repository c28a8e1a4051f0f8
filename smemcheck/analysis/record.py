"""A record holds what the checks have seen: faults, accesses, and the questions that are left open."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from smemcheck.analysis.domain import numbers
from smemcheck.analysis.domain.paths import Condition
from smemcheck.analysis.domain.sources import ARGUMENT, BLOCK, DATA, OPAQUE, sources_of
from smemcheck.analysis.events import Unknown
from smemcheck.model.accesses import AccessSite
from smemcheck.model.kernel import Direction
from smemcheck.model.source import Span
from smemcheck.model.threads import ArrayRace, DivergentBarrier, Fact, Race

Key = tuple[object, ...]  # facts with one key are one fault
_MOST_OTHERS = 2


def doubts_about(fact: Fact) -> int:
    """Count how many reasons there are to think that it does no harm."""
    return 2 * (fact.basis != "witness") + (isinstance(fact, Race | ArrayRace) and fact.is_within_warps)


class Record:
    def __init__(self) -> None:
        self.facts: dict[Key, tuple[Direction, Fact]] = {}
        self.accesses: dict[Span, str] = {}  # each with why it is not proved, if it is not
        self.with_adjoint: set[AccessSite] = set()  # the accesses of a backward pass
        self.unknowns: list[Unknown] = []  # those that leave the kernel unchecked
        self.wanted = 0  # the sources that, if they were known, might settle something
        self.compared = {False: 0, True: 0}  # the sources of tests that split threads, by whether the block is in them
        self.may_leave_tile = False  # an index that no data went into is not proved to be inside its tile
        self.breaks_assertion = False
        self.may_overlap = False  # blocks are not proved to keep to their own elements of the arrays
        self._open: dict[Span, int] = {}  # the sources of each question that no data and no launch would settle
        self._faulty_lines: set[tuple[str, int]] = set()

    def add(self, direction: Direction, fact: Fact, *identity: object) -> None:
        """Facts of one type with the same `identity` are one fault."""
        self._merge((type(fact), *identity), direction, fact)

    def _merge(self, key: Key, direction: Direction, fact: Fact) -> None:
        """The first fact of a key stays, unless this one is surer, or shows that the forward pass has it too."""
        known_direction, known = self.facts.get(key, (direction, None))
        is_surer = known is not None and doubts_about(fact) < doubts_about(known)
        if not doubts_about(fact) and not isinstance(fact, ArrayRace):  # that says nothing of the line's tiles
            sites = (fact.first.site, fact.second.site) if isinstance(fact, Race) else (fact.site,)
            self._faulty_lines.update((each.span.file, each.span.line) for each in sites)
        is_forward_too = (known_direction, direction) == ("backward", "forward")
        if known is None or is_forward_too or (direction == known_direction and is_surer):
            self.facts[key] = (direction, fact)
        elif (
            direction == known_direction and isinstance(known, DivergentBarrier) and isinstance(fact, DivergentBarrier)
        ):
            lines = {each.span.line for each in (known.site, *known.others)}
            if fact.site.span.line not in lines and len(known.others) < _MOST_OTHERS:
                self.facts[key] = (direction, replace(known, others=(*known.others, fact.site)))

    def count(self, span: Span, doubt: str) -> None:
        self.accesses[span] = self.accesses.get(span) or doubt

    def include(self, facts: Mapping[Key, tuple[Direction, Fact]], accesses: Mapping[Span, str]) -> None:
        """Add what another run has seen."""
        for key, (direction, fact) in facts.items():
            self._merge(key, direction, fact)
        for span, doubt in accesses.items():
            self.count(span, doubt)

    def want(self, sources: int) -> None:
        if sources & ARGUMENT or (sources & BLOCK and not sources & (DATA | OPAQUE)):
            self.wanted |= sources

    def want_all(self, conditions: Iterable[Condition]) -> None:
        for condition in conditions:
            self.want(condition.sources)
            if condition.varies and condition.sources & (ARGUMENT | OPAQUE) == ARGUMENT:
                for sources in numbers.compared_in(condition.truth) if condition.truth else [condition.sources]:
                    self.compared[sources & (BLOCK | DATA) == BLOCK] |= sources

    def leave_open(self, span: Span, sources: int, conditions: Iterable[Condition] = ()) -> None:
        """A fault here was neither shown nor ruled out, since these sources and conditions are not known."""
        sources |= sources_of(conditions)
        if sources and not sources & (DATA | ARGUMENT | OPAQUE):
            self._open[span] = self._open.get(span, 0) | sources

    def open_questions(self, found: "Record") -> dict[Span, int]:
        """Return their sources, but for the lines on which some run has `found` a sure fault."""
        return {span: each for span, each in self._open.items() if (span.file, span.line) not in found._faulty_lines}
