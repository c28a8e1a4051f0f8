"""This module gets each job's result: from the cache where it holds, else from a worker."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from smemcheck.backends.protocol import Job
from smemcheck.model.outcome import Item, Outcome
from smemcheck.model.source import Label, Span
from smemcheck.support.errors import UsageError
from smemcheck.support.paths import shown_path
from smemcheck.workers.cache import ResultCache, completed
from smemcheck.workers.messages import Activity, Diverted, Done, Setup

if TYPE_CHECKING:
    from smemcheck.workers.pool import Pool

__all__ = ["Activity", "Result", "results_of"]

_MOST_NAMED = 3


class Result(NamedTuple):
    outcome: Outcome
    sources: Sequence[str]  # the project's own files that the job imported


def results_of(
    jobs: Sequence[Job],
    setup: Setup,
    *,
    width: int,
    reuse: bool,
    progress: Callable[[Item], None] | None = None,
    watch: Callable[[Activity], None] | None = None,
    pool: "Pool | None" = None,
) -> list[Result]:
    """Return the results in the order of `jobs`.

    Each is stored as it arrives, so that an interrupted run keeps its work.
    """
    cache = ResultCache(setup) if reuse else None
    ended: dict[int, tuple[Outcome, Done]] = {}
    stored = {at: found for at, job in enumerate(jobs) if cache and (found := cache.load(job))}
    pending = {at: job for at, job in enumerate(jobs) if at not in stored}

    def finished(at: int, outcome: Outcome, done: Done) -> None:
        if at in stored and stored[at].outdated:
            if (whole := completed(stored.pop(at), done, outcome)) is None:
                return  # the job itself runs next
            outcome, done = whole
        if done.refusal:
            raise UsageError(done.refusal)
        ended[at] = outcome, done
        if cache and (at not in stored or stored[at].was_moved):
            cache.store(jobs[at], done, outcome)

    def busy(running: tuple[Job, ...], compiling: int) -> None:
        if watch is not None:
            watch(Activity(done=len(ended), total=len(jobs), running=running, compiling=compiling))

    for at, found in list(stored.items()):
        if not found.outdated:
            finished(at, found.entry.outcome(), found.entry.done)
        elif replaying := jobs[at].replaying(found.outdated):
            pending = {at: replaying, **pending}
    if len(ended) < len(jobs):
        from smemcheck.workers.pool import Listeners, Pool

        with Pool() if pool is None else contextlib.nullcontext(pool) as workers:
            while len(ended) < len(jobs):
                numbers = list(pending)
                listeners = Listeners(lambda task, *result: finished(numbers[task], *result), progress, busy)  # noqa: B023
                workers.run(list(pending.values()), setup, width, listeners)
                pending = {at: job for at, job in enumerate(jobs) if at not in ended}
                stored.clear()
    in_order = [ended[at] for at in range(len(jobs))]
    if diverted := [each for _, done in in_order for each in done.diverted]:
        job = next(job for job, (_, done) in zip(jobs, in_order, strict=True) if done.diverted)
        in_order[0][0].add(_note_on(diverted, job))
    if cache and (unstored := [at for at, (_, done) in enumerate(in_order) if done.unstored]):
        in_order[0][0].add(_note_on_unstored(jobs[unstored[0]], in_order[unstored[0]][1].unstored, len(unstored)))
    return [Result(outcome, done.sources) for outcome, done in in_order]


def _note_on_unstored(job: Job, reason: str, count: int) -> Label:
    others = f", like {count - 1} more," if count > 1 else ""
    return Label(job.span or Span(os.getcwd(), 0), f"not cached, so this{others} runs on every check: {reason}")


def _note_on(diverted: list[Diverted], job: Job) -> Label:
    """Return one note for the whole run. `job` is the first that wrote."""
    paths = list(dict.fromkeys(shown_path(each.path) for each in diverted))
    named = ", ".join(paths[:_MOST_NAMED])
    if len(paths) > _MOST_NAMED:
        named += f" and {len(paths) - _MOST_NAMED:,} more"
    message = f"the checked code's writes to {named} were diverted to temporary copies"
    return Label(
        diverted[0].span or job.span or Span(diverted[0].path, 0), f"{message}; `--allow-writes` lets them through"
    )
