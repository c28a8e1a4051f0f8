"""This check finds where a launch that is differentiated gets a wrong gradient.

A stale value counts once the run has reached the statements behind it. The reverse sweep has the accesses of the
forward pass in the opposite order, on the gradients, and only the barriers of adjoints and replays. So two accesses
race there if no such barrier stands between them, which can be seen as the forward pass goes.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy
from msgspec.structs import replace

from smemcheck.analysis.adjoints.flow import Activity, Cause, Place, StaleValue
from smemcheck.analysis.checks.adjoint_accesses import TapedAccess, gradient_in_frame
from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.checks.races import conflict_between
from smemcheck.analysis.domain.grid import Launch
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.sources import Sources
from smemcheck.analysis.domain.values import Buffer
from smemcheck.analysis.events import Access, AdjointBarrier, Barrier, Taped
from smemcheck.analysis.record import Record
from smemcheck.ir.program import TileOperation
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.threads import Race, Site, WrongGradient

_MOST_KEPT = 16  # of a statement's executions, and of the accesses to one memory since a barrier


class _Execution(NamedTuple):
    path: Path
    time: int
    accesses: list[TapedAccess]


class GradientCheck(Check):
    needs_order = True

    def __init__(self, launch: Launch, sources: Sources, record: Record) -> None:
        super().__init__(launch, sources, record)
        self._statement: Taped | None = None
        self._time = 0
        self._accesses: list[TapedAccess] = []  # of the statement, which come after the barrier of its adjoint
        self._executions = defaultdict[Place, list[_Execution]](list)
        self._stale: dict[StaleValue, Activity] = {}
        self._pending = defaultdict[object, deque[TapedAccess]](lambda: deque(maxlen=_MOST_KEPT))
        self._forward_barrier: tuple[int, Site] | None = None  # the latest, with its time
        self._last_in_adjoint: Taped | None = None  # the statement whose adjoint has the latest barrier
        self._cleared: Buffer | None = None  # by the adjoint of a helper, just before the latest barrier
        self._found: list[WrongGradient] = []

    def on_taped(self, taped: Taped) -> None:
        self._finish_statement()
        self._statement, self._time = taped, self._time + 1
        self._stale |= taped.stale
        executions = self._executions[taped.place]
        del executions[_MOST_KEPT // 2 : 1 - _MOST_KEPT // 2]  # the first and the last stand for all
        executions.append(_Execution(taped.path, self._time, self._accesses))

    def on_access(self, access: Access) -> None:
        if self._cleared and access.kind == "assign" and access.context.operation.role == "load":
            self._check_frames(self._cleared, access)
        if self._statement and not access.context.timeline and access.measure:
            self._time += 1
            self._accesses.append(TapedAccess(access, self._statement, self._time))

    def on_barrier(self, barrier: Barrier) -> None:
        if self._statement is None or barrier.scope == "none":
            return
        if barrier.context.timeline:  # the program's own gradient or replay has it
            self.on_adjoint_barrier(AdjointBarrier(is_of_replay=True))
        else:
            self._time += 1
            self._forward_barrier = (self._time, barrier.context.site)

    def on_adjoint_barrier(self, barrier: AdjointBarrier) -> None:
        if barrier.is_of_replay:
            self._finish_statement()
        elif self._statement and self._last_in_adjoint and self._last_in_adjoint is not self._statement:
            self._check_scratch(self._last_in_adjoint, self._statement)
        self._last_in_adjoint = None if barrier.is_of_replay else self._statement
        self._pending.clear()
        self._cleared = barrier.cleared

    def on_end(self) -> None:
        self._finish_statement()
        for value, activity in self._stale.items():
            self._check_stale(value, activity)
        # Threads that race in the forward pass have that to mend first.
        races = [fact for _, fact in self.record.facts.values() if isinstance(fact, Race)]
        racing = {access.site.span for race in races for access in (race.first, race.second)}
        for fact in self._found:
            if fact.cause not in ("race", "repeated-store") or fact.site.span not in racing:
                place = fact.loop if fact.cause == "not-replayed" else None
                self.record.add("backward", fact, fact.is_race, place or fact.site.span, fact.subject)

    def _finish_statement(self) -> None:
        accesses, self._accesses = self._accesses, []
        for access in (each for each in accesses if each.adjoint and each.statement.activity):
            if access.adjoint == "take" and access.event.element:
                self._check_repetition(access)
            for earlier in self._pending[access.memory]:
                self._check_order(earlier, access)
            self._pending[access.memory].append(access)

    def _check_repetition(self, store: TapedAccess) -> None:
        """Each thread that stores to an element takes its whole gradient, or what the others have left of that."""
        assert store.statement.activity is not None
        _, counts = numpy.unique(store.footprint.addresses, return_counts=True)
        if counts.size and (threads := int(counts.max())) > 1:
            activity = store.statement.activity
            activity = activity._replace(outputs=frozenset([store.name])) if store.event.region else activity
            site = store.event.context.site
            fact = WrongGradient(site, "witness", "repeated-store", store.name, site, threads=threads)
            if self._go_together([store.path], store.event.sources):
                self._report(fact, activity, needs_all_outputs=True)

    def _check_order(self, first: TapedAccess, second: TapedAccess) -> None:
        is_ordered_forward = self._forward_barrier is not None and self._forward_barrier[0] > first.time
        if first.adjoint == second.adjoint != "take" or not is_ordered_forward or not first.shares_memory_with(second):
            return
        assert self._forward_barrier and first.statement.activity and second.statement.activity
        conflict = conflict_between(first.footprint, second.footprint)
        sources = first.event.sources | second.event.sources
        # A barrier of the program's own is there because the two do meet.
        is_meant = conflict is None and self._forward_barrier[1].operation.endswith("()") and first.may_meet(second)
        if (conflict is None and not is_meant) or not self._go_together([first.path, second.path], sources):
            self.record.want(sources)
            return
        # What is harmed is the gradient that one of them takes or reads, or that is added just as it is cleared.
        giver = next((each for each in (first, second) if each.adjoint == "add"), second)
        harmed = [each for each in (first, second) if each.adjoint != "add" or each is first]
        inputs = frozenset[str]().union(*(each.statement.activity.inputs for each in harmed if each.statement.activity))
        activity = Activity(inputs, giver.statement.activity.outputs if giver.statement.activity else frozenset())
        if first.event.region and self._requires_grad(first.name) is False:
            return
        taker, other = (second, first) if first.adjoint == "add" else (first, second)
        fact = WrongGradient(
            taker.event.context.site,
            "data" if is_meant else "witness",
            "race",
            first.name,
            other.event.context.site,
            barrier=self._forward_barrier[1],
            is_within_warps=conflict is not None and conflict.is_within_warps,
        )
        self._report(fact, activity)

    def _check_scratch(self, first: Taped, second: Taped) -> None:
        """The adjoint of a sum of registers hands out its gradient through static memory, with no barrier after."""
        one, other = first.place.statement, second.place.statement
        if not isinstance(one, TileOperation) or not isinstance(other, TileOperation) or not second.activity:
            return
        if one.role != "reduce" or _instantiation(one) != _instantiation(other) or self.launch.block_dim <= WARP_SIZE:
            return
        is_of_registers = not any(each.tile.shared for each in other.operands if each.tile)
        if is_of_registers and self._go_together([first.path, second.path]):
            sites = [Site(each.span, each.name) for each in (one, other)]
            self._report(WrongGradient(sites[0], "witness", "scratch", "", sites[1]), second.activity)

    def _check_frames(self, cleared: Buffer, load: Access) -> None:
        """The adjoint of a load has no barrier, so its helper's frame is freed while its gradient is still read."""
        loaded, statement = load.buffer, self._statement
        if loaded is None or statement is None or statement.activity is None or loaded.base < cleared.base:
            return
        one, other = (gradient_in_frame(each, cleared.base, self.launch.block_dim) for each in (cleared, loaded))
        if (conflict := conflict_between(one, other)) is not None:
            fact = WrongGradient(load.context.site, "witness", "frame", loaded.name, Site(cleared.span, ""))
            self._report(replace(fact, is_within_warps=conflict.is_within_warps), statement.activity)

    def _check_stale(self, value: StaleValue, activity: Activity) -> None:
        cause = value.cause
        executions = (self._executions[each] for each in (cause.reader, cause.writer))
        for user, reader, writer in itertools.product(self._executions[value.user][:1], *executions):
            if self._shows(cause, reader, writer) and self._go_together([reader.path, writer.path, user.path]):
                fact = WrongGradient(cause.written_at, "witness", cause.kind, cause.subject, value.used_at)
                self._report(replace(fact, loop=cause.loop), activity)
                return

    def _shows(self, cause: Cause, reader: _Execution, writer: _Execution) -> bool:
        """Tell whether the two come in the order of the cause, and meet."""
        is_within_map = cause.reader == cause.writer and bool(getattr(cause.reader.statement, "callbacks", None))
        if (writer.time > reader.time) != cause.is_later and not is_within_map:
            return False
        if not cause.memory:
            return bool((reader.path.may & writer.path.may).any())
        reads = [each for each in reader.accesses if each.event.reads]
        writes = [each for each in writer.accesses if each.event.writes]
        for access in (*reads, *writes):
            self.record.want(access.event.sources)
        return any(read.meets(write) for read in reads for write in writes)

    def _go_together(self, paths: Iterable[Path], addresses: int = 0) -> bool:
        """Tell whether a run that takes one of these paths takes all, whatever its `addresses` come to."""
        each_path = [{each.key: each for each in path.unknowns} for path in paths]
        conditions = {key: each for found in each_path for key, each in found.items()}
        self.record.want_all(conditions.values())
        branches = [each for each in conditions.values() if not each.is_iteration]
        if any(
            each.opposite_key in conditions or self.sources.share_data(each.sources, addresses) for each in branches
        ):
            return False
        return any(all(each.key in found for each in branches) for found in each_path)

    def _requires_grad(self, array: str) -> bool | None:
        flag = self.launch.value(f"{array}.requires_grad", self.sources)
        self.record.want(flag.sources)
        return None if flag.constant is None else bool(flag.constant)

    def _report(self, fact: WrongGradient, flow: Activity, *, needs_all_outputs: bool = False) -> None:
        """Some input and some output of a taped launch have gradients. Where it is not known which, all must be hit."""
        assert self._statement is not None
        whole = self._statement.whole
        inputs, outputs = ({name: self._requires_grad(name) for name in sorted(names)} for names in flow)
        harmed = tuple(name for name, flag in inputs.items() if flag is not False)
        if not harmed or all(flag is False for flag in outputs.values()):
            return
        assumed = [] if any(inputs.values()) or self._are_all(flow.inputs, whole.inputs) else [harmed[0]]
        if needs_all_outputs and not any(outputs.values()) and not self._are_all(flow.outputs, whole.outputs):
            assumed.append(next(name for name, flag in outputs.items() if flag is None))
        self._found.append(
            replace(fact, basis="data" if assumed else fact.basis, inputs=harmed, assumed=tuple(assumed))
        )

    def _are_all(self, arrays: frozenset[str], among: frozenset[str]) -> bool:
        return all(self._requires_grad(each) is False for each in among - arrays)


def _instantiation(operation: TileOperation) -> tuple[object, ...]:
    return (operation.name, *((tile.dtype, tile.shape, tile.shared) for tile in operation.tiles))
