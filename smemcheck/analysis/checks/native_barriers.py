"""This check finds threads that miss a warp collective, a named barrier, or a barrier by leaving its snippet early."""

import functools
from typing import NamedTuple

import numpy
from msgspec.structs import replace

from smemcheck.analysis.checks.check import Check
from smemcheck.analysis.checks.divergence import awaited, divergence, leaving_snippet
from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.paths import Condition, Path
from smemcheck.analysis.domain.sources import BLOCK, GENERAL, UNREAD
from smemcheck.analysis.events import Arrival, Barrier, Collective, Context, Unknown
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.threads import DivergentBarrier

_ADVICE = "branch on plain arithmetic or on loaded values there, or have `smemcheck sanitize` execute the kernel"


class _Waiting(NamedTuple):
    context: Context
    fact: DivergentBarrier
    kind: str = ""
    absent: Vector | None = None  # None where the data decides


class NativeBarrierCheck(Check):
    @functools.cached_property
    def _unmet(self) -> list[_Waiting]:
        """The lanes of a collective may meet from the two sides of a branch, so these stand only at the end."""
        return []

    @functools.cached_property
    def _left_early(self) -> dict[object, _Waiting]:
        """Threads that return from a snippet hold nothing up if they go on to leave the kernel."""
        return {}

    @functools.cached_property
    def _named(self) -> dict[int | None, list[tuple[Context, Arrival]]]:
        return {}

    def on_barrier(self, barrier: Barrier) -> None:
        context, collective = barrier.context, barrier.collective
        for arrival in barrier.arrivals:
            self._named.setdefault(arrival.name, []).append((context, arrival))
        if barrier.waits != "always" and collective is None:
            return
        if self._left_early:
            self._meet_again(context)
        if collective is not None:
            self._check_collective(context, collective)
        elif context.native and context.path.conditions:
            self._check_unread(context, context.path.unknowns)
            self._hold(context, divergence(self, context, leaving_snippet(context), "barrier"))

    def _hold(self, context: Context, fact: DivergentBarrier | None) -> None:
        if fact is not None:
            self._left_early.setdefault(fact.branch, _Waiting(context, fact))

    def _meet_again(self, context: Context) -> None:
        for key, (earlier, fact, _, _) in list(self._left_early.items()):
            path, is_same_pass = context.path, context.timeline == earlier.timeline
            is_back = not leaving_snippet(context) and {each.key for each in path.unknowns} <= _keys(earlier.path)
            if is_same_pass and is_back and (fact.arrived is None or (path.may & ~earlier.path.may).any()):
                self.record.add(earlier.direction, fact, fact.branch)
                del self._left_early[key]

    def _check_unread(self, context: Context, conditions: list[Condition]) -> None:
        """No data and no launch would tell whether the threads agree on these."""
        for each in conditions:
            is_open = each.sources & (GENERAL | BLOCK) or self.sources.approximations_in(each.sources)
            if each.varies and not each.exited and (each.sources & UNREAD or not is_open):
                reason = f"whether all threads reach `{context.site.operation}` turns on C++ that is not followed"
                unknown = Unknown("kernel", each.span or context.site.span, reason, _ADVICE)
                self.record.unknowns += [unknown] * (unknown not in self.record.unknowns)

    def _check_collective(self, context: Context, collective: Collective) -> None:
        path, mask = context.path, collective.mask
        if not mask.is_exact:
            self.record.leave_open(context.site.span, mask.sources)
            return
        if not path.conditions and mask.constant == (1 << WARP_SIZE) - 1:
            return
        threads = numpy.arange(len(path.may))
        masks, warps = lanes.spread(mask.offset, threads), threads // WARP_SIZE
        if (strangers := path.sure & (masks >> threads % WARP_SIZE & 1 == 0)).any() and not path.selecting(
            mask.sources
        ):
            witness, block_dim = self.witness(context, int(numpy.argmax(strangers))), len(threads)
            own = DivergentBarrier(context.site, "witness", "own-mask", "branch", None, block_dim, witness, None, None)
            self.record.add(context.direction, own, context.site.span)
            return
        named = numpy.bitwise_or.reduceat(masks * path.may, threads[::WARP_SIZE])[warps] >> threads % WARP_SIZE & 1 == 1
        splitting = _among(path, named, lanes.mix("group", warps, masks))
        exempt = leaving_snippet(context)
        diverging = [splitting[each] for each in awaited(context) if each in splitting]
        self._check_unread(context, diverging)
        self._hold(
            context, divergence(self, context, [splitting[each] for each in exempt if each in splitting], "collective")
        )
        if (fact := divergence(self, context, diverging, "collective")) is None:
            return
        absent = None
        if fact.arrived is not None:
            absent = named & ~path.may & numpy.logical_or.reduce([~each.may for each in diverging])
            first = int(numpy.argmax(absent))
            arrived = int((path.may & (warps == warps[first])).sum())
            fact = replace(fact, arrived=arrived, witness=self.witness(context, first))
        self._wait(_Waiting(context, fact, collective.kind, absent))

    def _wait(self, new: _Waiting) -> None:
        path, partners = new.context.path, []
        for each in self._unmet:
            other = each.context.path
            are_apart = not (path.may & other.may).any() or any(
                one.opposite_key in _keys(other) for one in path.unknowns
            )
            if each.kind == new.kind and each.context.operation is not new.context.operation and are_apart:
                partners.append(each)
        if partners:
            self._unmet.remove(partners[0])
        elif not any(each.context.operation is new.context.operation for each in self._unmet):
            self._unmet.append(new)

    def on_end(self) -> None:
        for context, fact, _, _ in self._unmet:
            self.record.add(context.direction, fact, fact.branch)
        for arrivals in self._named.values():
            context, last = next((each for each in reversed(arrivals) if each[1].waits), arrivals[-1])
            is_known = last.name is not None and None not in self._named and last.waits
            is_known &= not any(each.path.unknowns or each.iteration is not None for each, _ in arrivals)
            if is_known and (arrived := sum(each.arrived for _, each in arrivals)) < last.expected:
                branch = next((each.span for each in reversed(context.path.conditions) if each.narrows), None)
                witness = self.witness(context, None)
                fact = DivergentBarrier(
                    context.site, "witness", "barrier", "branch", arrived, last.expected, witness, branch, None
                )
                self.record.add(context.direction, fact, context.site.span)
            else:
                reason = "threads meet at this named barrier from different statements, which is not followed"
                advice = "check it yourself, and add `# smemcheck: ignore[unchecked]` to the kernel's `def` line"
                self.record.unknowns.append(Unknown("kernel", context.site.span, reason, advice))


def _keys(path: Path) -> set[int]:
    return {each.key for each in path.unknowns}


def _among(path: Path, named: Vector, groups: lanes.Integers) -> dict[Condition, Condition]:
    """Return the conditions that split the lanes of some mask, each as it is for those lanes."""
    found, before = {}, numpy.ones(len(named), bool)
    for each in path.conditions:
        narrows = each.narrows and bool((named & before & ~each.may).any())
        varies = each.varies and not lanes.is_uniform_in_groups(each.value_hash, groups, path.may)
        if narrows or varies:
            is_same = (narrows, varies) == (each.narrows, each.varies)
            found[each] = each if is_same else replace(each, narrows=narrows, varies=varies)
        before = each.may
    return found
