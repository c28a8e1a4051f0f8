"""The registry lists the checks, and hands each event to them."""

from smemcheck.analysis import events
from smemcheck.analysis.checks.alignment import AlignmentCheck
from smemcheck.analysis.checks.arrays.block_overlap import BlockOverlapCheck
from smemcheck.analysis.checks.arrays.races import ArrayRaceCheck
from smemcheck.analysis.checks.arrays.repeated_atomics import RepeatedAtomicCheck
from smemcheck.analysis.checks.block_size import BlockSizeCheck
from smemcheck.analysis.checks.bounds import BoundsCheck
from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.checks.coverage import CoverageCheck
from smemcheck.analysis.checks.divergence import DivergenceCheck
from smemcheck.analysis.checks.gradients import GradientCheck
from smemcheck.analysis.checks.native_barriers import NativeBarrierCheck
from smemcheck.analysis.checks.partial_tiles import PartialTileCheck
from smemcheck.analysis.checks.races import RaceCheck
from smemcheck.analysis.checks.shared_ranges import SharedRangeCheck
from smemcheck.analysis.checks.simultaneous_writes import SimultaneousWriteCheck
from smemcheck.analysis.checks.stack_overflow import StackOverflowCheck
from smemcheck.analysis.checks.strides import StrideCheck
from smemcheck.analysis.checks.uneven_arguments import UnevenArgumentCheck
from smemcheck.analysis.checks.uninitialized import UninitializedCheck
from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.domain.sources import Sources
from smemcheck.analysis.record import Record
from smemcheck.support import dumps

CHECKS: tuple[type[Check], ...] = (
    CoverageCheck,
    BoundsCheck,
    UnevenArgumentCheck,
    AlignmentCheck,
    StrideCheck,
    BlockSizeCheck,
    SharedRangeCheck,
    DivergenceCheck,
    NativeBarrierCheck,
    PartialTileCheck,
    RaceCheck,
    ArrayRaceCheck,
    BlockOverlapCheck,
    RepeatedAtomicCheck,
    SimultaneousWriteCheck,
    UninitializedCheck,
    StackOverflowCheck,
    GradientCheck,
)
_METHODS = {
    events.Access: "on_access",
    events.Barrier: "on_barrier",
    events.Unknown: "on_unknown",
    events.Taped: "on_taped",
    events.AdjointBarrier: "on_adjoint_barrier",
    events.RangeTest: "on_range_test",
    events.BrokenAssertion: "on_broken_assertion",
}


class Checks:
    def __init__(self, launch: Launch, sources: Sources, record: Record) -> None:
        self._checks = [each(launch, sources, record) for each in CHECKS]
        self._connect()

    def _connect(self) -> None:
        self._handlers = {
            kind: [getattr(check, name) for check in self._checks if name in vars(type(check))]
            for kind, name in _METHODS.items()
        }
        if dumps.is_wanted("events"):
            for handlers in self._handlers.values():
                handlers.insert(0, lambda event: dumps.show(f"  {events.text_of(event)}"))

    def consume(self, event: events.Event) -> None:
        for handler in self._handlers[type(event)]:
            handler(event)
        if type(event) is events.Unknown and event.leaves == "order":
            self._checks = [each for each in self._checks if not each.needs_order]
            self._connect()

    def end(self) -> None:
        for check in self._checks:
            check.on_end()
