"""This module chooses the few tests that launch the most kernels, at their largest sizes."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.config.project import Project
from smemcheck.engine import coverage, merging, targets
from smemcheck.engine.dry_tests.naming import TestName, name_from
from smemcheck.engine.dry_tests.trial import Largest, TrialJob
from smemcheck.engine.run import Run, Status
from smemcheck.model.kernel import Gap, Kernel
from smemcheck.model.outcome import Item, Outcome
from smemcheck.model.source import Label, Span

_LONGEST_TEST_S = 60.0  # a slower one would make every check slow


class Choice(NamedTuple):
    tests: list[str]  # besides those that are configured
    kernels: list[Kernel]  # each at its largest
    tried: int
    gaps: list[Gap]


class Unsized(NamedTuple):
    name: str
    span: Span
    guessed: int | None  # its bytes with guessed arguments


def without_real_sizes(project: Project, status: Status) -> list[Unsized]:
    """Check the project, which also fills the cache. Return the largest first, and those of unknown size last."""
    with contextlib.chdir(project.root):
        run = Run(project, status=status)
        run.add_configured()
        run.gather()
        kernels, defined = merging.merge(run.outcome.kernels), run.defined()
    found = {each.span: Unsized(each.qualified_name, each.span, None) for each in coverage.unreached(kernels, defined)}
    for kernel in (each for each in kernels if each.probed and each.takes_memory):
        known = found[kernel.span].guessed if kernel.span in found else None
        size = max(known or 0, *(usage.dynamic + usage.static.low for _, usage in kernel.passes()))
        found[kernel.span] = Unsized(kernel.qualified_name, kernel.span, size)
    return sorted(found.values(), key=lambda each: (each.guessed is None, -(each.guessed or 0)))


def choose_tests(project: Project, names: Sequence[TestName], seconds: float, status: Status) -> Choice:
    """A test is kept if it is the first to show a kernel at its largest.

    Early tests are first to show much that later ones show too, so the keepers run once more, backwards. That also
    proves that they work without the tests around them. Those that are configured already go before them.
    """
    project = project.with_options(compile="never", timeout=project.config.timeout or _LONGEST_TEST_S)
    run = Run(project, reuse_results=False)
    run.settings = replace(run.settings, sizes_only=True)
    configured = [name_from(entry, project.root, targets.search_path(project)) for entry in project.config.tests]
    status("reading the source")
    run.add_targets(project.config.targets or ["."], project.root)
    # Importing makes the others at their one size.
    wanted = tuple(each for each in run.defined() if each.qualified_name != each.name)
    gpus = [gpu.name for gpu in run.dry_run_gpus]
    parts = max(1, run.width // len(gpus))
    turns = -(-len(gpus) // run.width)
    trials = [
        TrialJob(project.root, gpu, tuple(names), seconds=seconds / turns, wanted=wanted, part=part, parts=parts)
        for gpu in gpus
        for part in range(parts)
    ]
    found = _tried(run, trials, lambda count: status(f"trying tests: {count} so far"))
    tried = len({note.message for note in found.notes})
    largest = list(Largest(found.kernels).kernels.values())
    keepers = {kernel.test for kernel in largest}
    in_order = dict.fromkeys(kernel.test for kernel in found.kernels if kernel.test in keepers)
    if in_order and len(in_order) + len(configured) > 1:
        backwards = (*configured, *(name_from(test, project.root, ()) for test in reversed(in_order)))
        trials = [TrialJob(project.root, gpu, backwards) for gpu in gpus]
        again = _tried(run, trials, lambda count: status(f"narrowing down: {count} run again"))
        largest = list(Largest(again.kernels).kernels.values())
        found.gaps += again.gaps
    kept = {kernel.test: name_from(kernel.test, project.root, ()) for kernel in largest}
    new = sorted(test for test, name in kept.items() if not any(each.includes(name) for each in configured))
    return Choice(new, largest, tried, list(dict.fromkeys(found.gaps)))


def _tried(run: Run, trials: list[TrialJob], tell: Callable[[int], None]) -> Outcome:
    """A test that crashes or hangs takes its process with it, so another goes on after it."""
    found, started = Outcome(), []

    def count(item: Item) -> None:
        if isinstance(item, Label):
            started.append(item)
            tell(len(started))

    while trials:
        start = time.monotonic()
        results = run.results_of(trials, count)
        spent = time.monotonic() - start
        unfinished = []
        for trial, (outcome, _) in zip(trials, results, strict=True):
            outcome.notes = [note for note in outcome.notes if note in started]
            found.extend(outcome)
            tried = {note.message for note in outcome.notes}
            has_died = any(gap.message.startswith(trial.subject) for gap in outcome.gaps)
            left = None if trial.seconds is None else trial.seconds - spent
            if has_died and tried and (left is None or left > 0):
                unfinished.append(replace(trial, seconds=left, tried=trial.tried | tried))
        trials = unfinished
    return found
