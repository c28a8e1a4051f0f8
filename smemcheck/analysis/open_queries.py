"""This pass finds a BVH or mesh query that goes on after a later one has overwritten its stack.

On CUDA all queries of one kind keep their stack in one static array. No thread index and no value of a launch bears on
that, so this is a data-flow analysis of each function, and needs no run of the interpreter.
"""

import re
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.ir import program as ir
from smemcheck.ir.values import Value
from smemcheck.model.source import Label
from smemcheck.model.threads import Race, RacingAccess, Site

_START = re.compile(r"(tile_)?(?:(bvh)_query_(?:aabb|ray|capsule|sphere)|(mesh)_query_(?:aabb|sphere))(_tiled)?")
_Stack = tuple[str, bool]  # the kind of tree, and whether the query is tiled


class _Start(NamedTuple):
    site: Site
    is_conditional: bool = False  # a branch may leave it out


class _Query(NamedTuple):
    stack: _Stack
    overwritten_by: _Start | None = None


_Open = dict[Value, _Query]


def overwritten_queries(kernel: ir.Function) -> list[Race]:
    return list(_flow_of(kernel, {}).races.values())


def _flow_of(function: ir.Function, followed: "dict[ir.Function, _Flow]") -> "_Flow":
    if function not in followed:
        followed[function] = _Flow(function, followed)
        if any(isinstance(each, ir.Call) or "query" in each.name for each in function.operations):
            followed[function].through(function.body, {})
    return followed[function]


class _Flow:
    def __init__(self, function: ir.Function, followed: "dict[ir.Function, _Flow]") -> None:
        self._function, self._followed = function, followed
        self._jumps: list[tuple[str, _Open]] = []
        self.starts: dict[_Stack, Site] = {}  # one for each stack that it or a helper uses
        self.races: dict[object, Race] = {}

    def through(self, block: ir.Block, state: _Open) -> _Open | None:
        """Return the queries that are open after the block, or None if its end is never reached."""
        for statement in block:
            following: _Open | None = state
            if isinstance(statement, ir.If):
                sides = [self.through(side, dict(state)) for side in (statement.then, statement.otherwise)]
                following = _joined(sides, is_branch=True)
            elif isinstance(statement, ir.Loop):
                following = self._loop(statement, state)
            elif isinstance(statement, ir.Jump | ir.Return):
                self._jumps += [(statement.kind, state)] if isinstance(statement, ir.Jump) else []
                return None
            else:
                self._step(statement, state)
            if following is None:
                return None
            state = following
        return state

    def _loop(self, loop: ir.Loop, entry: _Open) -> _Open | None:
        outer_jumps, exits = self._jumps, list[_Open | None]()
        state: _Open | None = entry
        while state is not None:
            self._jumps = []
            tested = self.through(loop.test, dict(state)) or {}
            if loop.iterator in tested:
                self._use(tested[loop.iterator], Site(loop.span, "for"))
            if loop.condition is None or not loop.condition.constant:
                exits.append(dict(tested))
            ends = [self.through(loop.body, tested), *(each for kind, each in self._jumps if kind == "continue")]
            exits += [each for kind, each in self._jumps if kind == "break"]
            # Only what was open on entry is carried round; the rest is started anew before it is used.
            joined = _joined([state, *ends]) or {}
            carried = {value: joined[value] for value in entry}
            state = None if carried == state else carried
        self._jumps = outer_jumps
        return _joined(exits)

    def _step(self, statement: ir.Operation | ir.Compute | ir.Assign, state: _Open) -> None:
        known = [state[each] for each in statement.operands if each in state]
        operation = statement.operation if isinstance(statement, ir.Compute) else statement
        if isinstance(statement, ir.Assign):
            state.pop(statement.target, None)
            state |= {statement.target: known[0]} if known and not statement.field else {}
        elif isinstance(operation, ir.Operation):
            site = Site(operation.span, operation.name)
            for query in known:
                self._use(query, site)
            if isinstance(operation, ir.Call):
                self._call(operation, state)
            elif found := _START.fullmatch(operation.name):
                stack = (found[2] or found[3], bool(found[1] or found[4]))
                self._start(stack, site, state)
                state[statement.results[0]] = _Query(stack)
        elif known and isinstance(statement, ir.Compute) and statement.opcode in ("copy", "where"):
            # Of two that are merged, the one that was started last is the one that is chosen.
            state[statement.results[0]] = min(known, key=lambda each: each.overwritten_by is not None)

    def _call(self, call: ir.Call, state: _Open) -> None:
        callee = _flow_of(call.callee, self._followed)
        label = Label(call.span, f"`{self._function.name}` calls `{call.callee.name}`")
        for stack, site in callee.starts.items():
            self._start(stack, replace(site, calls=(*site.calls, label)), state)
        for key, race in callee.races.items():
            first, second = (
                replace(each, site=replace(each.site, calls=(*each.site.calls, label)))
                for each in (race.first, race.second)
            )
            self.races.setdefault(key, replace(race, first=first, second=second))

    def _start(self, stack: _Stack, site: Site, state: _Open) -> None:
        self.starts.setdefault(stack, site)
        for value, query in state.items():
            if query.stack == stack and (query.overwritten_by is None or query.overwritten_by.is_conditional):
                state[value] = _Query(stack, _Start(site))

    def _use(self, query: _Query, site: Site) -> None:
        if (start := query.overwritten_by) is not None:
            accesses = RacingAccess(start.site, True, None), RacingAccess(site, False, None)
            race = Race(*accesses, "data" if start.is_conditional else "witness", "", None, is_query=True)
            self.races.setdefault(start.site.span, race)


def _joined(states: list[_Open | None], *, is_branch: bool = False) -> _Open | None:
    reached = [each for each in states if each is not None]
    joined: _Open = {}
    for value in {value: None for each in reached for value in each}:
        options = [each[value] for each in reached if value in each]
        query = next((each for each in options if each.overwritten_by), options[0])
        if is_branch and query.overwritten_by and not all(each.overwritten_by for each in options):
            query = _Query(query.stack, query.overwritten_by._replace(is_conditional=True))
        joined[value] = query
    return joined if reached else None
