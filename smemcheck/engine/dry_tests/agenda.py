"""This module works out which test to try next, when there is time for only some of them."""

import linecache
import math
import os
import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from smemcheck.engine.dry_tests.cases import Case
from smemcheck.model.kernel import Definition
from smemcheck.model.source import Span

_WORDS_FOR_LARGE = {"large", "larger", "largest", "big", "huge", "many", "max", "long", "wide"}
_NAME_WEIGHT = 3  # of a word in a test's name, against one in its source
_MOST_MATCHES = 50
Function = tuple[str, str]  # a test's file, and its name without parameters


@dataclass
class _Lead:
    """These are the tests whose wording suggests that they launch one kernel."""

    matches: list[tuple[float, Function]]  # with their scores, the likeliest last
    followed: int = 0

    def urgency(self) -> tuple[int, float]:
        return -self.followed, self.matches[-1][0] if self.matches else 0.0


class Agenda:
    """Half of the time goes to leads, and half to the files that have so far shown the most for their time."""

    def __init__(self, cases: Sequence[Case], wanted: Sequence[Definition], share: slice) -> None:
        """Workers divide the kernels and the tests by `share`, but a lead may go to any test."""
        self._waiting: dict[Function, list[Case]] = {}
        self._by_file: dict[str, list[Case]] = {}
        for case in reversed(cases):
            self._waiting.setdefault(_function_of(case), []).append(case)
        for case in reversed(cases[share]):
            self._by_file.setdefault(case.name.path, []).append(case)
        wording = _Wording(list(self._waiting))
        self._leads = {_place(each.span): _Lead(wording.matches(_words_of(each))) for each in wanted[share]}
        self._leads["", 0] = _Lead(wording.matches(_WORDS_FOR_LARGE))
        self._from_leads: set[Case] = set()
        self._advance_of_leads = 0.0  # seconds
        self._gains: Counter[str] = Counter()  # by file
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def take(self) -> Case | None:
        if not self._by_file:
            return None
        case = self._by_lead() if self._advance_of_leads <= 0 else None
        if case is None:
            file = max(self._by_file, key=lambda each: (1 + self._gains[each]) / (1 + self._seconds[each]))
            case = self._by_file[file][-1]
        self._waiting[_function_of(case)].remove(case)
        if rest := [each for each in self._by_file.get(case.name.path, ()) if each is not case]:
            self._by_file[case.name.path] = rest
        else:
            self._by_file.pop(case.name.path, None)
        return case

    def record(self, case: Case, *, seconds: float, larger: Sequence[Span]) -> None:
        """`larger` are the kernels that it showed for the first time, or larger than before."""
        self._seconds[case.name.path] += seconds
        self._gains[case.name.path] += len(larger)
        self._advance_of_leads += seconds if case in self._from_leads else -seconds
        for span in larger:
            self._leads.pop(_place(span), None)

    def _by_lead(self) -> Case | None:
        for lead in sorted(self._leads.values(), key=_Lead.urgency, reverse=True):
            while lead.matches:
                _, function = lead.matches.pop()
                if cases := self._waiting[function]:
                    lead.followed += 1
                    self._from_leads.add(cases[-1])
                    return cases[-1]
        return None


class _Wording:
    """It ranks tests by the words that they share with a kernel's name. A rare word counts for more."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._count = len(functions)
        self._uses: defaultdict[str, dict[Function, int]] = defaultdict(dict)
        sources = {file: _sources_in(file) for file in {file for file, _ in functions}}
        for function in functions:
            file, name = function
            own_name = name.rpartition("::")[2]
            # A suite may add the device to a function's name.
            defined = max(filter(own_name.startswith, sources[file]), key=len, default="")
            for word in _words(sources[file].get(defined, "")):
                self._uses[word][function] = 1
            for word in _words(f"{os.path.basename(file)} {name}"):
                self._uses[word][function] = _NAME_WEIGHT

    def matches(self, words: set[str]) -> list[tuple[float, Function]]:
        """Return the matching tests, with the best last."""
        scores: defaultdict[Function, float] = defaultdict(float)
        for word in sorted(words):
            for function, weight in self._uses[word].items():
                scores[function] += weight * math.log(self._count / len(self._uses[word]))
        return sorted((score, function) for function, score in scores.items() if score)[-_MOST_MATCHES:]


def spread(cases: Sequence[Case]) -> list[Case]:
    """One case of each test function comes before the second of any, and neighbours are set apart."""
    shuffled = random.Random(0).sample(cases, len(cases))
    seen: Counter[Function] = Counter()
    ranks = {}
    for case in shuffled:
        ranks[case.name] = seen[_function_of(case)]
        seen[_function_of(case)] += 1
    return sorted(shuffled, key=lambda case: ranks[case.name])


def _function_of(case: Case) -> Function:
    return case.name.path, re.sub(r"\[.*|\d+$", "", case.name.inside)


def _sources_in(file: str) -> dict[str, str]:
    """Return by name, the text from each test function's `def` to the next one's."""
    _, *parts = re.split(r"\bdef (test\w*)", "".join(linecache.getlines(file)))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _words_of(definition: Definition) -> set[str]:
    module = os.path.splitext(os.path.basename(definition.span.file))[0]
    return _words(f"{module} {definition.qualified_name}") - {"kernel"}


def _words(text: str) -> set[str]:
    """Return each name, and its parts."""
    names = set(re.findall(r"\w+", text))
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", " ".join(names))
    return {word.lower() for word in (*names, *parts)}


def _place(span: Span) -> tuple[str, int]:
    return os.path.realpath(span.file), span.line
