"""This module holds the job that tries tests for `init`, to learn which of them launch which kernels."""

import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from smemcheck.backends.protocol import Host
from smemcheck.engine.dry_tests.agenda import Agenda, spread
from smemcheck.engine.dry_tests.cases import Case
from smemcheck.engine.dry_tests.job import Runner, TestsJob
from smemcheck.model.kernel import Definition, Gap, Kernel
from smemcheck.model.outcome import Item
from smemcheck.model.source import Label, Span


class Largest:
    """It keeps, for each definition and GPU, the first of its largest instances."""

    def __init__(self, kernels: Iterable[Kernel] = ()) -> None:
        self.kernels: dict[object, Kernel] = {}
        for kernel in kernels:
            self.offer(kernel)

    def offer(self, kernel: Kernel) -> bool:
        """Tell whether it is larger than any so far."""
        if kernel.gaps or not kernel.is_counted:
            return False
        key = (kernel.span, kernel.only_gpus, kernel.backward_use)
        if key in self.kernels and _size(self.kernels[key]) >= _size(kernel):
            return False
        self.kernels[key] = kernel
        return True


def _size(kernel: Kernel) -> int:
    return max(usage.dynamic + usage.static.low for _, usage in kernel.passes())


class TrialJob(TestsJob, frozen=True):
    """It sends a note with each test's name as it starts, and the kernels of each test that would suit `check`.

    A dry run reports a kernel once, so each test gets only those that no earlier one launched.
    """

    seconds: float | None = None  # within which tests may start; None runs them all, in the order given
    wanted: tuple[Definition, ...] = ()  # the kernels to look for
    part: int = 0
    parts: int = 1
    tried: frozenset[str] = frozenset()

    def runner(self, host: Host) -> Runner:
        return _Trial(self, host)


class _Trial(Runner):
    job: TrialJob

    def __init__(self, job: TrialJob, host: Host) -> None:
        super().__init__(job, host)
        self._found: list[Item] = []
        self._largest = Largest()
        self._agenda: Agenda | None = None

    def add(self, item: Item) -> None:
        self._found.append(item)

    def note(self, span: Span, message: str) -> None:
        """Here a note means that a test starts."""

    def ordered(self, cases: list[Case]) -> Iterable[Case]:
        job = self.job
        tried = {case for case in cases if case.name.spelled(job.folder) in job.tried}
        if job.seconds is None:
            return [case for case in cases if case not in tried]
        self._agenda = Agenda(spread(cases), job.wanted, slice(job.part, None, job.parts))
        return self._within(job.seconds, (case for case in iter(self._agenda.take, None) if case not in tried))

    def _within(self, seconds: float, cases: Iterable[Case]) -> Iterator[Case]:
        end = time.monotonic() + seconds
        for case in cases:
            if time.monotonic() >= end:
                self.host.outcome.add(Gap("the time ran out with tests untried; `--time-budget` gives them more"))
                return
            yield case

    def run_one(self, case: Case, following: Case | None) -> None:
        self.host.outcome.add(Label(case.span, self.test))
        self._found.clear()
        start = time.monotonic()
        super().run_one(case, following)
        larger = []
        if gaps := [item for item in self._found if isinstance(item, Gap)]:
            self.host.outcome.add(gaps[0])
        else:
            larger = [item for item in self._found if isinstance(item, Kernel) and self._largest.offer(item)]
        for kernel in larger:
            self.has_launched = True
            self.host.outcome.add(replace(kernel, test=self.test))
        if self._agenda:
            self._agenda.record(case, seconds=time.monotonic() - start, larger=[kernel.span for kernel in larger])
