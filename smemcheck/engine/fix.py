"""This module applies fixes to copies of the user's files, and keeps those that a new analysis confirms."""

import contextlib
import linecache
import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck import fixes
from smemcheck.config.project import Project
from smemcheck.engine import targets
from smemcheck.engine.callers import UncheckedCallers
from smemcheck.engine.judge import Judged
from smemcheck.fixes import Proposal, Proposer
from smemcheck.fixes.draft import Draft
from smemcheck.fixes.source import Unfixable
from smemcheck.model.diagnostics import Diagnostic, Edit, Fix
from smemcheck.model.kernel import Kernel
from smemcheck.rules import bank_conflict, over_budget, over_limit, under_allocation
from smemcheck.support import overlay
from smemcheck.support.errors import UsageError
from smemcheck.support.files import write_atomically
from smemcheck.support.paths import shown_path

TOO_LARGE = (over_limit.RULE.name, over_budget.RULE.name)
OF_A_WHOLE_KERNEL = (*TOO_LARGE, under_allocation.RULE.name)
_MOST_FOLLOW_UPS = 4


class Change(NamedTuple):
    old: bytes
    new: bytes


class Fixed(NamedTuple):
    diagnostic: Diagnostic
    safe: bool
    after: Kernel | None  # the kernel as the fix left it


class Repairs(NamedTuple):
    changes: dict[str, Change]
    fixed: list[Fixed]
    judged: Judged  # the changed files
    unfixed: list[Diagnostic]  # its diagnostics, whose help says why


class Fault(NamedTuple):
    """This is a finding as it can be recognised after edits have moved its lines."""

    rule: str
    severity: str
    kernel: object
    direction: str | None
    gpu: str | None
    detail: str


class Trial(NamedTuple):
    """These are the files after one further fix, and their analysis."""

    changes: dict[str, Change]
    judged: Judged
    proposal: Proposal


class _State(NamedTuple):
    changes: dict[str, Change]
    judged: Judged
    proposer: Proposer  # reads these files


class _Pick(NamedTuple):
    diagnostic: Diagnostic
    rank: int  # among the diagnostic's remedies
    proposal: Proposal

    @property
    def fault(self) -> Fault:
        return fault_of(self.diagnostic)


class Refused(Exception):
    """The analysis of the edited files speaks against the edits."""

    def __init__(self, reason: str, objections: Iterable[Diagnostic] = ()) -> None:
        super().__init__(reason)
        self.kernels = {fault_of(each).kernel for each in objections}


class Fixer:
    """`analyse` checks the same targets again on each call. `refusal` says why a file may not be changed, if so."""

    def __init__(
        self, analyse: Callable[[], Judged], refusal: Callable[[str], str], callers: UncheckedCallers, *, unsafe: bool
    ) -> None:
        self._analyse, self._refusal, self._callers, self._unsafe = analyse, refusal, callers, unsafe
        self._refused: dict[tuple[Fault, int], str] = {}

    def repair(self, judged: Judged, wanted: Callable[[Diagnostic], bool] = lambda _: True) -> Repairs:
        """Write nothing. It ends where no fix is left that holds, so a second run changes nothing."""
        state, fixed = _State({}, judged, Proposer()), list[Fixed]()
        refusals_are_stale = False
        suspects: set[Fault] = set()  # they failed among others, and are tried alone
        while True:
            picks = self._picks(state, filter(wanted, state.judged.diagnostics))
            if not picks and not refusals_are_stale:
                return Repairs(state.changes, _as_first_placed(fixed, judged), state.judged, self._explained(state))
            if not picks:
                self._refused.clear()
                refusals_are_stale = False
                continue
            picks = [each for each in picks if each.fault not in suspects] or picks[:1]
            try:
                state, done = self._verified(state, picks)
            except Refused as refusal:
                blamed = {each.fault for each in picks if each.fault.kernel in refusal.kernels}
                suspects |= blamed or {each.fault for each in picks}
                if len(picks) == 1:
                    self._refused[picks[0].fault, picks[0].rank] = str(refusal)
            else:
                fixed += done
                refusals_are_stale = bool(self._refused)

    def tried(self, repairs: Repairs, diagnostic: Diagnostic) -> Trial:
        """Analyse the files after the diagnostic's one remedy, safe or not, and leave the verdict to the caller."""
        state = _State(repairs.changes, repairs.judged, Proposer())
        (pick,) = self._options(state, diagnostic)
        if isinstance(pick, str):
            raise Refused(pick)
        after = self._applied(state, [pick])
        return Trial(after.changes, after.judged, pick.proposal)

    def accepts(self, fix: Fix) -> bool:
        return fix.safe or self._unsafe

    def explained(self, trial: Trial) -> list[Diagnostic]:
        return self._explained(_State(trial.changes, trial.judged, Proposer()))

    def _options(self, state: _State, diagnostic: Diagnostic) -> list[_Pick | str]:
        """Return, for each of its remedies, the edits or what stands against them."""
        with showing(state.changes):
            outcomes = list(state.proposer.outcomes(diagnostic))
        options: list[_Pick | str] = []
        for rank, outcome in enumerate(outcomes):
            if isinstance(outcome, Unfixable):
                options.append(str(outcome))
                continue
            objections = [self._refusal(edit.file) for edit in outcome.fix.edits]
            objections.append(self._refused.get((fault_of(diagnostic), rank), ""))
            options.append(next(filter(None, objections), "") or _Pick(diagnostic, rank, self._vetted(state, outcome)))
        return options

    def _vetted(self, state: _State, proposal: Proposal) -> Proposal:
        """A change to a helper is safe only if all the project's kernels that may call it are verified."""
        for file, helper in sorted(proposal.helpers) if proposal.fix.safe else ():
            seen = {(each.span.file, each.span.line) for each in state.judged.measured}
            homes = [each.home for each in state.judged.diagnostics if each.home]
            unseen = [each for each in homes if (each.file, each.line) not in seen]
            if caller := self._callers.one_of(state.proposer.read(file), helper, unseen):
                doubt = f"{caller} may call `{helper}` too, and this run does not check all of it"
                return proposal._replace(fix=replace(proposal.fix, safe=False), doubts=(doubt,))
        return proposal

    def _pick(self, state: _State, diagnostic: Diagnostic) -> _Pick | None:
        picks = (each for each in self._options(state, diagnostic) if isinstance(each, _Pick))
        return next((each for each in picks if self.accepts(each.proposal.fix)), None)

    def _picks(self, state: _State, diagnostics: Iterable[Diagnostic]) -> list[_Pick]:
        """One fix often ends several findings, so each kernel and each line gets one at a time."""
        picks: list[_Pick] = []
        for diagnostic in sorted(diagnostics, key=_urgency):
            if diagnostic.remedies and all(each.diagnostic.home != diagnostic.home for each in picks):
                pick = self._pick(state, diagnostic)
                if pick is not None and not any(_clash(pick, each) for each in picks):
                    picks.append(pick)
        return picks

    def _verified(self, before: _State, picks: list[_Pick]) -> tuple[_State, list[Fixed]]:
        """A fix can bring a second fault to light, or save too little. Then further fixes must settle that."""
        targeted = Counter(each.fault for each in picks)
        allowed = _faults(before.judged) - targeted
        state, is_unsafe = before, set()
        for _ in range(_MOST_FOLLOW_UPS + 1):
            is_unsafe |= {each.fault.kernel for each in picks if not each.proposal.fix.safe}
            state = self._applied(state, picks)
            extra = _faults(state.judged) - allowed
            unsettled = [each for each in state.judged.diagnostics if fault_of(each) in extra]
            if not unsettled:
                return state, _gone(before.judged, state.judged, is_unsafe)
            if stubborn := [each for each in unsettled if fault_of(each) in targeted and each.rule not in TOO_LARGE]:
                raise Refused("the usual edit does not end it", stubborn)
            if stuck := [each for each in unsettled if self._pick(state, each) is None]:
                raise Refused(f"after its edits, {' '.join(stuck[0].message.split())}", stuck)
            picks = self._picks(state, unsettled)
        raise Refused("its edits lead from one finding to the next", unsettled)

    def _applied(self, state: _State, picks: Sequence[_Pick]) -> _State:
        draft = Draft(state.proposer.read)
        try:
            for pick in picks:
                fixes.apply(draft, pick.proposal.remedy, pick.proposal.variables)
        except Unfixable as error:
            raise Refused(str(error)) from None
        changes = dict(state.changes)
        for file, source in draft.sources.items():
            old = changes[file].old if file in changes else source.original.encoded()
            changes[file] = Change(old, source.encoded())
        with showing(changes):
            judged = self._analyse()
        if {kernel_key(each) for each in state.judged.measured} - {kernel_key(each) for each in judged.measured}:
            raise Refused("after its edits, not every kernel is checked")
        return _State(changes, judged, Proposer())

    def _explained(self, state: _State) -> list[Diagnostic]:
        explained = []
        for diagnostic in state.judged.diagnostics:
            options = self._options(state, diagnostic)
            # What is left to pick was held back for being unsafe.
            held = next((each.proposal for each in options if isinstance(each, _Pick)), None)
            fix, advice = held.fix if held else None, diagnostic.help
            if held and held.doubts:
                advice += f"\nnot fixed without `--unsafe-fixes`: {held.doubts[0]}"
            elif held is None and diagnostic.direction is not None and diagnostic.rule != bank_conflict.RULE.name:
                advice += f"\nnot fixed: {_in_one_sentence(map(str, options))}"
            explained.append(replace(diagnostic, fix=fix, help=advice.lstrip()))
        return explained


def _in_one_sentence(reasons: Iterable[str]) -> str:
    """Return what stood against each remedy, and then what that leaves to the author."""
    distinct = list(dict.fromkeys(filter(None, reasons)))
    obstacles = [each for each in distinct if not each.startswith(fixes.AUTHORS_CALL)]
    questions = [each.removeprefix(fixes.AUTHORS_CALL) for each in distinct if each not in obstacles]
    if questions or not obstacles:
        obstacles.append(fixes.AUTHORS_CALL + (", or ".join(questions) or "what the kernel is meant to compute"))
    return "; ".join(obstacles)


def fault_of(diagnostic: Diagnostic) -> Fault:
    if diagnostic.severity == "unchecked":
        detail = re.sub(r"\d+", "", diagnostic.message)
    elif diagnostic.labels and diagnostic.rule not in OF_A_WHOLE_KERNEL:
        detail = diagnostic.labels[0].span.text.strip()
    else:
        detail = ""
    kernel = kernel_key(diagnostic.kernel) or diagnostic.kernel_name
    return Fault(diagnostic.rule, diagnostic.severity, kernel, diagnostic.direction, diagnostic.gpu, detail)


def kernel_key(kernel: Kernel | None) -> object:
    if kernel is None:
        return None
    return kernel.span.file, kernel.qualified_name, kernel.title, kernel.block_dim


def _faults(judged: Judged) -> Counter[Fault]:
    return Counter(map(fault_of, judged.diagnostics))


def _gone(before: Judged, after: Judged, is_unsafe: set[object]) -> list[Fixed]:
    gone, kernels = _faults(before) - _faults(after), {kernel_key(each): each for each in after.measured}
    fixed = []
    for diagnostic in before.diagnostics:
        fault = fault_of(diagnostic)
        if gone[fault] > 0:
            gone[fault] -= 1
            fixed.append(Fixed(diagnostic, fault.kernel not in is_unsafe, kernels.get(fault.kernel)))
    return fixed


def _as_first_placed(fixed: list[Fixed], first: Judged) -> list[Fixed]:
    """Return the fixes, each with its kernel's line from before any edit, and in that order."""
    homes = {kernel_key(each): each.span for each in first.measured}
    return [
        each._replace(diagnostic=replace(each.diagnostic, home=home))
        for key, home in homes.items()
        for each in fixed
        if kernel_key(each.diagnostic.kernel) == key
    ]


def _urgency(diagnostic: Diagnostic) -> tuple[bool, int]:
    """Copies change a kernel's size, so sizes come last. The largest instance of a factory covers the others."""
    passes = diagnostic.kernel.passes() if diagnostic.kernel else []
    return diagnostic.rule in OF_A_WHOLE_KERNEL, -max((usage.dynamic for _, usage in passes), default=0)


def _clash(one: _Pick, other: _Pick) -> bool:
    def touch(first: Edit, second: Edit) -> bool:
        return first.file == second.file and first.line <= second.end_line and second.line <= first.end_line

    return any(touch(mine, theirs) for mine in one.proposal.fix.edits for theirs in other.proposal.fix.edits)


def showing(changes: dict[str, Change]) -> AbstractContextManager[object]:
    return overlay.showing({file: change.new for file, change in changes.items()})


def write_changes(changes: dict[str, Change]) -> None:
    """The files were verified together, so one that has changed meanwhile, or cannot be written, stops them all."""
    written: list[str] = []
    try:
        for file, change in changes.items():
            with open(file, "rb") as stream:
                if stream.read() != change.old:
                    raise UsageError(f"{shown_path(file)} changed while it was being fixed, so no file was written")
        for file, change in changes.items():
            write_atomically(file, change.new)
            written.append(file)
            linecache.checkcache(file)
    except OSError as error:
        raise UsageError(f"cannot fix {shown_path(file)}: {error.strerror}") from None
    finally:
        for file in written if len(written) < len(changes) else ():
            with contextlib.suppress(OSError):  # it then keeps its fix
                write_atomically(file, changes[file].old)


def refusal_to_write(file: str, project: Project, named: Sequence[str]) -> str:
    """Return why a file is not the user's to change, or nothing.

    `named` are the files that were asked to be checked.
    """
    real = os.path.realpath(file)
    folders = {os.path.realpath(project.root), *(os.path.dirname(os.path.realpath(each)) for each in named)}
    if not any(real.startswith(os.path.join(folder, "")) for folder in folders):
        return f"{shown_path(file)} is outside the project"
    if file not in named and targets.is_excluded(file, project):
        return f"{shown_path(file)} is excluded"
    is_writable = all(os.access(each, os.W_OK) for each in (real, os.path.dirname(real)))
    if not is_writable or not os.stat(real).st_mode & stat.S_IWUSR:
        return f"{shown_path(file)} is read-only"
    return ""
