"""This module gets each job's result: from the cache where it holds, else from a worker."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from smemcheck.backends.protocol import Job
from smemcheck.model.outcome import Item, Outcome
from smemcheck.model.source import Label, Span
from smemcheck.support.errors import UsageError
from smemcheck.support.paths import shown_path
from smemcheck.workers.cache import ResultCache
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
    cache = ResultCache() if reuse else None
    ended: dict[int, tuple[Outcome, Done]] = {}
    for at, job in enumerate(jobs):
        if cache and (entry := cache.load(cache.key(setup, job))):
            outcome = Outcome()
            outcome.kernels, outcome.gaps, outcome.notes = entry.kernels, entry.gaps, entry.notes
            ended[at] = outcome, entry.done
    missing = [at for at in range(len(jobs)) if at not in ended]

    def finished(task: int, outcome: Outcome, done: Done) -> None:
        if done.refusal:
            raise UsageError(done.refusal)
        at = missing[task]
        ended[at] = outcome, done
        if cache:
            cache.store(cache.key(setup, jobs[at]), done, outcome)

    def busy(running: tuple[Job, ...], compiling: int) -> None:
        if watch is not None:
            watch(Activity(done=len(ended), total=len(jobs), running=running, compiling=compiling))

    if missing:
        from smemcheck.workers.pool import Listeners, Pool

        with Pool() if pool is None else contextlib.nullcontext(pool) as workers:
            listeners = Listeners(finished=finished, found=progress, busy=busy)
            workers.run([jobs[at] for at in missing], setup, width, listeners)
    in_order = [ended[at] for at in range(len(jobs))]
    if diverted := [each for _, done in in_order for each in done.diverted]:
        job = next(job for job, (_, done) in zip(jobs, in_order, strict=True) if done.diverted)
        in_order[0][0].add(_note_on(diverted, job))
    return [Result(outcome, done.sources) for outcome, done in in_order]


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
