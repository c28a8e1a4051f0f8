"""What one run has seen."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from smemcheck.analysis.domain.paths import Condition
from smemcheck.analysis.domain.sources import ARGUMENT, BLOCK, DATA, OPAQUE
from smemcheck.model.kernel import Direction, Gap
from smemcheck.model.source import Span
from smemcheck.model.threads import DivergentBarrier, Fact, OutOfBounds, Race

Key = tuple[object, ...]  # facts with one key are one fault
_MOST_OTHERS = 2


def doubts_about(fact: Fact) -> int:
    """How many reasons there are to think that it does no harm."""
    return 2 * (fact.basis != "witness") + (isinstance(fact, Race) and fact.is_within_warps)


class Record:
    def __init__(self) -> None:
        self.facts: dict[Key, tuple[Direction, Fact]] = {}
        self.accesses: dict[Span, str] = {}  # each with why it is not proved, if it is not
        self.with_adjoint: set[Span] = set()  # those of them that a backward pass also has an adjoint of
        self.gaps: list[Gap] = []
        self.wanted = 0  # the sources that, if they were known, might settle something
        self._open: dict[Span, int] = {}  # the sources of each question that no data and no launch would settle
        self._faulty_lines: set[tuple[str, int]] = set()
        self._always_outside: dict[Key, tuple[Direction, OutOfBounds] | None] = {}

    def add(self, key: Key, direction: Direction, fact: Fact) -> None:
        """The first fact of a key stays, unless this one is surer, or shows that the forward pass has it too."""
        known_direction, known = self.facts.get(key, (direction, None))
        is_surer = known is not None and doubts_about(fact) < doubts_about(known)
        if not doubts_about(fact):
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

    def access(self, span: Span, doubt: str) -> None:
        self.accesses[span] = self.accesses.get(span) or doubt

    def include(self, facts: Mapping[Key, tuple[Direction, Fact]], accesses: Mapping[Span, str]) -> None:
        """What another run has seen."""
        for key, (direction, fact) in facts.items():
            self.add(key, direction, fact)
        for span, doubt in accesses.items():
            self.access(span, doubt)

    def note_window(self, key: Key, direction: Direction, outside: OutOfBounds | None) -> None:
        """A window that is outside each time that it is reached, in every thread, is a fault whatever guards it."""
        if outside is None or key not in self._always_outside:
            self._always_outside[key] = None if outside is None else (direction, outside)

    def want(self, sources: int) -> None:
        if sources & ARGUMENT or (sources & BLOCK and not sources & (DATA | OPAQUE)):
            self.wanted |= sources

    def want_all(self, conditions: Iterable[Condition]) -> None:
        for condition in conditions:
            self.want(condition.sources)

    def leave_open(self, span: Span, sources: int, conditions: Iterable[Condition] = ()) -> None:
        """A fault here was neither shown nor ruled out, since these sources and conditions are not known."""
        for condition in conditions:
            sources |= condition.sources
        if not sources & (DATA | ARGUMENT | OPAQUE):
            self._open[span] = self._open.get(span, 0) | sources

    def open_questions(self, found: "Record") -> dict[Span, int]:
        """Their sources, but for the lines on which some run has `found` a sure fault."""
        return {span: each for span, each in self._open.items() if (span.file, span.line) not in found._faulty_lines}

    def close(self) -> None:
        for key, found in self._always_outside.items():
            if found is not None:
                self.add(key[:-1], *found)  # less the exact place
