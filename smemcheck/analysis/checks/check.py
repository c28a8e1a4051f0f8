"""This module defines what every check has."""

from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.domain.sources import Sources
from smemcheck.analysis.events import (
    Access,
    AdjointBarrier,
    Barrier,
    BrokenAssertion,
    Context,
    RangeTest,
    Taped,
    Unknown,
)
from smemcheck.analysis.record import Record
from smemcheck.model.threads import Witness


class Check:
    """A check lasts for one run, and overrides the methods for the events that it needs."""

    needs_order = False  # it gets no more events once they may be out of the order of time

    def __init__(self, launch: Launch, sources: Sources, record: Record) -> None:
        self.launch, self.sources, self.record = launch, sources, record

    def on_access(self, access: Access) -> None: ...

    def on_barrier(self, barrier: Barrier) -> None: ...

    def on_unknown(self, unknown: Unknown) -> None: ...

    def on_taped(self, taped: Taped) -> None: ...

    def on_adjoint_barrier(self, barrier: AdjointBarrier) -> None: ...

    def on_range_test(self, test: RangeTest) -> None: ...

    def on_broken_assertion(self, assertion: BrokenAssertion) -> None: ...

    def on_end(self) -> None:
        """This is called for a run that no limit has stopped."""

    def witness(self, context: Context, thread: int | None) -> Witness:
        return Witness(thread, context.iteration, self.launch.first_block)
