"""The slicer cuts each function down to the statements that its tile operations, barriers and stores depend on."""

import copy
import dataclasses
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from smemcheck.analysis.slicing.array_uses import ArrayUses
from smemcheck.analysis.slicing.scopes import declared_in
from smemcheck.analysis.slicing.shared_flow import statements_reached
from smemcheck.analysis.slicing.thread_tests import ThreadTest, may_stride_by_a_block, thread_tests
from smemcheck.ir import program as ir
from smemcheck.ir.native import NativeOperation, PointerAccess
from smemcheck.ir.program import Assign, Call, Compute, Function, If, Jump, Loop, Operation, Return, Statement
from smemcheck.ir.values import Value

SMALL = 32  # the size of a helper that costs next to nothing to follow
_FEW_VALUES = 12


@dataclass
class Summary:
    """A summary says what a function does, together with all that it calls."""

    cooperates: bool = False  # it has a tile operation or a barrier
    is_opaque: bool = False  # its result does not follow from its arguments and the arrays
    reads_arrays: bool = False
    size: int = 0  # its statements, with a loop counted as many
    stored: frozenset[str] = frozenset()  # the names of the arrays that it writes
    returns_integers: bool = False

    def include(self, other: "Summary") -> None:
        self.cooperates |= other.cooperates
        self.is_opaque |= other.is_opaque
        self.reads_arrays |= other.reads_arrays
        self.size += other.size
        self.stored |= other.stored


@dataclass
class Slice:
    needed: set[Value]
    used: set[Value]  # by any statement of the whole function
    mutable: set[Value]  # the function's own, and those that outlive the loop that defines them
    array_accesses: Set[Statement]  # those that can take part in a race, and the calls that are followed for arrays
    thread_tests: dict[Statement, ThreadTest]
    body: ir.Block = ()
    # The loops that only global arrays depend on, each with whether it has another inside.
    array_loops: dict[Loop, bool] = field(default_factory=dict)
    carried: dict[Loop, dict[Value, Value | None]] = field(default_factory=dict)  # with their steps
    declared_in: dict[Statement, set[Value]] = field(default_factory=dict)  # the variables that end with each block
    masked_reads: dict[Operation, Operation] = field(default_factory=dict)  # each with the one scatter that it feeds


class Slicer:
    """One serves a whole build, so that a helper is sliced once."""

    def __init__(self, build: ir.Build) -> None:
        self.call_graph = build.call_graph
        self._slices: dict[tuple[Function, bool, bool, bool], Slice] = {}
        self.aliases: Mapping[str, str] = {}
        self._has_untile = any(each.role == "untile" for function in build.functions for each in function.operations)
        self.reach_shared = statements_reached(build.functions)

    @cached_property
    def summaries(self) -> dict[Function, Summary]:
        found: dict[Function, Summary] = {}
        for group in self.call_graph.groups_callees_first():
            total = Summary()
            for function in group:
                total.include(_own_summary(function))
                total.cooperates |= not self.reach_shared.isdisjoint(function.statements if self.reach_shared else ())
                for helper in filter(found.__contains__, function.helpers):
                    total.include(found[helper])
            found |= {each: dataclasses.replace(total, returns_integers=_returns_integers(each)) for each in group}
        return found

    @cached_property
    def arrays(self) -> ArrayUses:
        return ArrayUses(self.call_graph)

    def with_aliases(self, kernel: Function, aliases: Mapping[str, str]) -> "Slicer":
        """Return one for the launches that pass one array as several parameters. Each maps to the first of them."""
        written = {
            aliases.get(each.name, each.name) for each in kernel.parameters if self.arrays.is_written(kernel, each)
        }
        other = copy.copy(self)
        other.aliases, other._slices = aliases, {}
        shared = [each for each in kernel.parameters if aliases.get(each.name, each.name) in written]
        other.arrays = ArrayUses(self.call_graph, shared)
        return other

    def slice(
        self, function: Function, *, for_result: bool, with_values: bool = False, only_arrays: bool = False
    ) -> Slice:
        """With `only_arrays`, it leaves out all that no access to a global array depends on."""
        key = (function, for_result, with_values, only_arrays)
        if key not in self._slices:
            accesses = set(self.arrays.accesses_in(function))
            accesses |= {
                each for each in function.operations if type(each) is Call and may_stride_by_a_block(each.callee)
            }
            seeds = [each for each in function.statements if self._is_seed(each, for_result)]
            valued = accesses if with_values else accesses & self.reach_shared
            self._slices[key] = _Cut(
                function, accesses, valued, for_result=for_result, keeps_lanes=self._keeps_lanes()
            ).around(seeds, only_arrays=only_arrays)
        return self._slices[key]

    def _keeps_lanes(self) -> bool:
        """The floats that `wp.tile` gathers take most of a kernel to work out, and only `wp.untile` gives them back."""
        return self._has_untile

    def _is_seed(self, statement: Statement, for_result: bool) -> bool:
        if type(statement) is Compute:
            return statement.opcode == "assert"
        if isinstance(statement, Call):
            return self.summaries[statement.callee].cooperates
        if isinstance(statement, Compute | PointerAccess):
            return statement in self.reach_shared
        return for_result if isinstance(statement, Return) else isinstance(statement, Operation)


def _own_summary(function: Function) -> Summary:
    statements = function.statements
    with_effects = [each for each in statements if type(each) is Compute and each.effect != "none"]
    kinds = list(map(type, statements))
    snippets = (function, *function.native.bodies.values()) if function.native else ()
    synchronizes = any(isinstance(s, NativeOperation) and s.cooperates for each in snippets for s in each.statements)
    return Summary(
        cooperates=function.has_tiles or ir.TileOperation in kinds or ir.UnknownOperation in kinds or synchronizes,
        is_opaque=function.native is not None or any(each.effect == "atomic" for each in with_effects),
        reads_arrays=any(each.effect in ("read", "query") for each in with_effects),
        size=len(kinds) + (SMALL - 1) * kinds.count(Loop),
        stored=frozenset(each.array for each in with_effects if each.effect in ("write", "atomic")),
    )


def _returns_integers(function: Function) -> bool:
    """They count alone, or as parts of a vector or a struct."""
    returned = [value for each in function.operations if isinstance(each, Return) for value in each.operands]
    wholes = [each for each in returned if each.scalar is None]
    for each in function.statements if wholes else ():
        is_assembly = type(each) is Compute and each.opcode in ("vector", "struct") and each.results[0] in wholes
        if is_assembly or (type(each) is Assign and each.field and each.target in wholes):
            returned += ir.inputs_of(each)
    return function.native is not None or any(value.is_integral for value in returned)


def _may_bear_on_arrays(seed: Statement) -> bool:
    """An operand that is no number and no tile is an array, or a struct that may hold one."""
    return isinstance(seed, Return) or not all(each.scalar or each.tile for each in ir.inputs_of(seed))


def _only_scatter_of(read: Operation, users: dict[Value, list[Statement]], mutable: set[Value]) -> Operation | None:
    """Find the masked write whose value is all that comes of a read."""
    values, scatters = list(read.results), set[Operation]()
    for value in values:
        if value in mutable:
            return None
        for user in users.get(value, ()):
            if isinstance(user, Compute) and user.results and user.effect not in ("write", "atomic"):
                values += [each for each in user.results if each not in values]
            elif isinstance(user, ir.TileOperation) and _is_only_masked_value(value, user):
                scatters.add(user)
            else:
                return None
    return scatters.pop() if len(scatters) == 1 else None


def _is_only_masked_value(value: Value, operation: ir.TileOperation) -> bool:
    parameters = [name for name, argument in operation.arguments.items() if argument is value]
    return "has_value" in operation.arguments and parameters == ["value"]


class _Cut:
    def __init__(
        self,
        function: Function,
        accesses: Set[Statement],
        valued: Set[Statement],
        *,
        for_result: bool,
        keeps_lanes: bool,
    ) -> None:
        """`valued` are the accesses for which it counts what they store."""
        self._function, self._for_result, self._valued = function, for_result, valued
        self._keeps_lanes = keeps_lanes
        self._parents: dict[Statement, If | Loop | None] = {}
        self._writers: dict[Value, list[Statement]] = {}
        self._users: dict[Value, list[Statement]] = {}
        self._jumps: dict[Loop | None, list[Statement]] = {}
        self._kept: set[Statement] = set()
        self._for_tiles: set[Statement] = set()  # those of them that more than global arrays depend on
        self._index(function.body, None)
        self._slice = Slice(set(), set(self._users), set(function.mutable), accesses, thread_tests(function))

    def _index(self, block: ir.Block, parent: If | Loop | None) -> None:
        for statement in block:
            self._parents[statement] = parent
            for value in ir.results_of(statement) + ir.changed_by(statement):
                self._writers.setdefault(value, []).append(statement)
            for value in ir.inputs_of(statement):
                self._users.setdefault(value, []).append(statement)
            if isinstance(statement, If):
                self._index(statement.then + statement.otherwise, statement)
            elif isinstance(statement, Loop):
                self._index(statement.test + statement.body, statement)
            elif isinstance(statement, Jump):
                self._jumps.setdefault(self._loop_around(statement), []).append(statement)

    def _loop_around(self, statement: Statement) -> Loop | None:
        parent = self._parents[statement]
        while isinstance(parent, If):
            parent = self._parents[parent]
        return parent

    def _is_inside(self, statement: Statement | None, loop: Loop) -> bool:
        while statement is not None and statement is not loop:
            statement = self._parents[statement]
        return statement is loop

    def around(self, seeds: list[Statement], *, only_arrays: bool) -> Slice:
        result = self._slice
        self._keep_all(seeds)
        self._for_tiles = set(self._kept)
        if only_arrays:
            self._kept, result.needed, result.thread_tests = set(), set(), {}
            self._keep_all([each for each in seeds if _may_bear_on_arrays(each)])
        self._keep_all(
            [each for each in self._function.statements if each in result.array_accesses or each in result.thread_tests]
        )
        self._keep_cheap_values()
        operations = self._function.operations
        for read in operations if any("has_value" in each.arguments for each in operations) else ():
            if read.role == "read" and (scatter := _only_scatter_of(read, self._users, result.mutable)):
                result.masked_reads[read] = scatter
        result.body = self._copy(self._function.body)
        if self._function.native:  # Python's variables last as long as their function
            result.declared_in = declared_in(result.body, result.mutable - set(self._function.parameters))
        return result

    def _keep_cheap_values(self) -> None:
        """A block's result is often stored by all its threads. Working that out at once saves a second run."""
        for store in self._function.statements:
            is_store = type(store) is Compute and store.effect in ("write", "atomic") and store in self._kept
            if is_store and not self._loop_around(store) and self._is_cheap(ir.inputs_of(store)[-1]):
                self._valued = {*self._valued, store}
                self._kept.remove(store)
                self._keep_all([store])

    def _is_cheap(self, value: Value) -> bool:
        values = [value]
        for each in values:
            writers = [writer for writer in self._writers.get(each, ()) if writer not in self._kept]
            values += [operand for writer in writers for operand in ir.inputs_of(writer) if operand not in values]
            if len(values) > _FEW_VALUES or any(type(w) is not Compute or self._loop_around(w) for w in writers):
                return False
        return True

    def _keep_all(self, seeds: list[Statement]) -> None:
        statements, pending = self._function.statements, list(seeds)
        last = statements.index(seeds[-1]) if seeds else 0
        for at, statement in enumerate(statements if seeds else ()):
            if isinstance(statement, Return) and (at < last or self._loop_around(statement)):  # a seed can follow it
                pending.append(statement)
        while pending:
            pending += self._keep(pending.pop())

    def _keep(self, statement: Statement) -> list[Statement]:
        """Keep it, and return what must be kept with it."""
        if statement in self._kept:
            return []
        self._kept.add(statement)
        more: list[Statement] = list(filter(None, [self._parents[statement]]))
        if isinstance(statement, Loop):
            more += self._jumps.get(statement, [])
        for value in self._inputs_of(statement):
            writers = self._writers.get(value, [])
            loop = writers and (writers[0] if isinstance(writers[0], Loop) else self._loop_around(writers[0]))
            if loop and not self._is_inside(statement, loop):
                self._slice.mutable.add(value)  # each thread has the value of the iteration on which it left
            if value not in self._slice.needed:
                self._slice.needed.add(value)
                more += writers
        return more

    def _inputs_of(self, statement: Statement) -> tuple[Value, ...]:
        if isinstance(statement, Return) and not self._for_result:
            return ()
        if type(statement) is Compute and statement.effect in ("write", "atomic") and statement not in self._valued:
            return statement.operands[:-1]
        if isinstance(statement, Operation) and statement.role == "lanes" and not self._keeps_lanes:
            return tuple(each for each in ir.inputs_of(statement) if each.is_integral or each.tile)
        return ir.inputs_of(statement)

    def _copy(self, block: ir.Block) -> ir.Block:
        kept: list[Statement] = []
        for each in filter(self._kept.__contains__, block):
            if isinstance(each, If):
                kept.append(replace(each, then=self._copy(each.then), otherwise=self._copy(each.otherwise)))
            elif isinstance(each, Loop):
                kept.append(loop := replace(each, test=self._copy(each.test), body=self._copy(each.body)))
                if each in self._slice.thread_tests:
                    self._slice.thread_tests[loop] = self._slice.thread_tests[each]
                self._slice.carried[loop] = self._carried(each)
                if each not in self._for_tiles:
                    self._slice.array_loops[loop] = any(type(inner) in (Loop, Call) for inner in ir.walk(loop.body))
            else:
                kept.append(each)
        return tuple(kept)

    def _carried(self, loop: Loop) -> dict[Value, Value | None]:
        carried: dict[Value, Value | None] = {}
        for statement in filter(self._kept.__contains__, ir.walk(loop.test + loop.body)):
            for value in filter(self._slice.mutable.__contains__, ir.results_of(statement) + ir.changed_by(statement)):
                carried[value] = None if value in carried else self._step_of(statement, loop)
        return carried

    def _step_of(self, statement: Statement, loop: Loop) -> Value | None:
        """Return `step` for `i += step`, where every iteration ends with that and `step` is the same on each."""
        if not isinstance(statement, Assign) or not statement.is_whole or self._parents[statement] is not loop:
            return None
        total = self._function.computed_by.get(statement.operands[0])
        if total is None or total.opcode != "add" or total.operands[0] is not statement.target:
            return None
        step = total.operands[1]
        inside = [each for each in self._writers.get(step, ()) if self._is_inside(each, loop)]
        return step if all(isinstance(each, Compute) and each.opcode == "block_dim" for each in inside) else None
