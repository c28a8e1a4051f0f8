"""This module finds where threads share out a range: `lane < n`, a loop from `lane` to `n`, or `lane + k * 128`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from smemcheck.ir import program as ir
from smemcheck.ir.native import PointerAccess
from smemcheck.ir.program import Assign, Compute, Function, Loop, Statement
from smemcheck.ir.values import Value
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.source import Span

_COPIES = ("copy", "cast", "wrap")
_SHIFTS = (*_COPIES, "add", "sub", "range")
_INTO_INDICES = ("min", "max", "clamp", "where", "mul", "floordiv", "div", "mod")
_LONGEST_RUN = 8  # of neighbouring elements that one thread takes
_ORDERINGS = (("<",), (">",), ("<=",), (">=",))


class ThreadTest(NamedTuple):
    position: Value
    span: Span
    is_carried: bool  # a loop moves the position on


def thread_tests(function: Function) -> dict[Statement, ThreadTest]:
    """Return those whose position goes on to index something, and whose gaps nothing fills."""
    return dict(_Positions(function).tests())


def may_stride_by_a_block(function: Function) -> bool:
    """Say whether a loop steps by whole warps, or by what the caller passes."""
    steps = [each.operands[2] for each in function.computed_by.values() if each.opcode == "range" and each.operands[2:]]
    return any((each.constant or 1) % WARP_SIZE == 0 or each in function.parameters for each in steps)


class _Positions:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._users = defaultdict[Value, list[Statement]](list)
        for statement in function.statements:
            for value in ir.inputs_of(statement):
                self._users[value].append(statement)
        self._lanes = [each.results[-1] for each in function.computed_by.values() if each.opcode in ("tid", "lane")]
        self._counters = {each.counter for each in function.statements if type(each) is Loop}
        origins = self._lanes or [each for each in function.parameters if each.is_integral]
        self._direct = self._spread(origins, _SHIFTS)
        # A plain launch has its lane as a remainder, and a thread that takes a run starts at a multiple of its lane.
        remainders = [each.results[0] for each in self._computed_from(self._lanes, "mod") if self._has_plain_part(each)]
        products = self._computed_from(origins + remainders, "mul")
        runs = [each.results[0] for each in products if any(map(_is_a_run, each.operands))]
        self._all = self._spread(origins + remainders + runs, _SHIFTS)

    def _computed_from(self, values: list[Value], opcode: str) -> list[Compute]:
        users = (user for value in values for user in self._users[value])
        return [each for each in users if type(each) is Compute and each.opcode == opcode]

    def _has_plain_part(self, statement: Compute) -> bool:
        return any(self._is_plain(leaf) for operand in statement.operands for leaf in self._leaves(operand))

    def tests(self) -> Iterator[tuple[Statement, ThreadTest]]:
        for statement in self._function.statements if self._all else ():
            # A snippet's other tests mostly give its warps or its lanes their parts.
            if self._function.native and type(statement) is not Loop:
                continue
            if (position := self._position_in(statement)) is None:
                continue
            is_carried = self._is_carried(position)
            users = list(self._indexed_by(position)) if is_carried or position in self._direct else []
            if users and not self._is_filled_in(position):
                is_bare = isinstance(statement, Compute) and statement.opcode == "add"
                if span := getattr(users[0] if is_bare else statement, "span", None):
                    yield statement, ThreadTest(position, span, is_carried)

    def _position_in(self, statement: Statement) -> Value | None:
        if type(statement) is Loop:
            return statement.counter if statement.counter in self._all else None
        if type(statement) is not Compute or not all(each.is_integral for each in statement.operands):
            return None
        if statement.opcode == "add":
            return statement.results[0] if self._is_a_bare_step(statement) else None
        position = next(filter(self._all.__contains__, statement.operands), None)
        is_of_sign = any(each.constant == 0 for each in statement.operands)  # as where Warp wraps an index
        if position is None or statement.labels not in _ORDERINGS or is_of_sign:
            return None
        # A test that picks the threads past the end pads a tile, unless they leave.
        picks_the_rest = (statement.labels[0][0] == ">") == (position is statement.operands[0])
        return position if not picks_the_rest or self._makes_them_leave(statement.results[0]) else None

    def _is_a_bare_step(self, total: Compute) -> bool:
        """Say whether it adds a loop's multiple of something to the thread's index, and no test follows."""
        others = [each for each in total.operands if each not in self._lanes]
        leaves = self._leaves(others[0]) if len(others) == 1 else []
        moves = any(isinstance(each, Value) and (each in self._counters or each.unrolled_loops) for each in leaves)
        if not moves or not all(map(self._is_plain, leaves)):
            return False
        users = (user for each in self._alike(total.results[0]) for user in self._users[each])
        return not any(type(each) is Compute and each.opcode == "compare" for each in users)

    def _is_carried(self, position: Value) -> bool:
        steps = [each.results[0] for each in self._users[position] if type(each) is Compute and each.opcode in _SHIFTS]
        is_stepped = any(
            type(each) is Assign and each.target is position for step in steps for each in self._users[step]
        )
        return is_stepped or position in self._counters

    def _makes_them_leave(self, truth: Value) -> bool:
        branches = (user for each in self._spread([truth], ("or",)) for user in self._users[each])
        return any(
            isinstance(each, ir.If) and (each.otherwise or isinstance((each.then or [None])[-1], ir.Return | ir.Jump))
            for each in branches
            if not (isinstance(each, ir.If) and not each.then)  # the first half of an `or`
        )

    def _spread(self, first: Iterable[Value], through: tuple[str, ...]) -> set[Value]:
        found, pending = set[Value](), list(first)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                for user in self._users[value]:
                    if type(user) in (Assign, Loop) or (type(user) is Compute and user.opcode in through):
                        pending += ir.results_of(user) + ir.changed_by(user)
        return found

    def _alike(self, position: Value) -> list[Value]:
        """Return it, and the same sum wherever that is written out again."""
        source, alike = self._function.computed_by.get(position), [position]
        for user in self._users[source.operands[0]] if source and source.opcode == "add" else ():
            if source and type(user) is Compute and (user.opcode, set(user.operands)) == ("add", set(source.operands)):
                alike += user.results
        return alike

    def _indexed_by(self, position: Value) -> Iterator[Statement]:
        values = self._spread(self._alike(position), _SHIFTS + _INTO_INDICES)
        return (each for each in self._function.statements if not values.isdisjoint(_indices_of(each)))

    def _is_filled_in(self, position: Value) -> bool:
        return any(
            self._fills_in(user, each) for each in self._spread([position], _COPIES) for user in self._users[each]
        )

    def _fills_in(self, user: Statement, position: Value) -> bool:
        """Say whether it reaches a block's length further on, as a loop does that is unrolled by hand."""
        if type(user) is not Compute or user.opcode not in ("add", "bit_or", "bit_xor"):
            return False
        if any(type(each) is Assign and each.target is position for each in self._users[user.results[0]]):
            return False  # that is the loop's own step
        if any(self._wraps(each, position) for each in self._users[user.results[0]]):
            return False
        leaves = [leaf for each in user.operands if each is not position for leaf in self._leaves(each)]
        return any(map(_is_a_length, leaves)) and all(map(self._is_plain, leaves))

    def _wraps(self, choice: Statement, position: Value) -> bool:
        """Say whether it is the `where` by which Warp adds a tile's length to a negative index."""
        if type(choice) is not Compute or choice.opcode != "where" or choice.operands[2] is not position:
            return False
        test = self._function.computed_by.get(choice.operands[0])
        return test is not None and test.labels == ("<",) and test.operands[1].constant == 0

    def _leaves(self, value: Value) -> list[Value | Compute]:
        """Return the factors of a product."""
        source = self._function.computed_by.get(value)
        if source is None or value.constant is not None:
            return [value]
        if source.opcode not in ("mul", *_COPIES):
            return [source]
        return [leaf for each in source.operands for leaf in self._leaves(each)]

    def _is_plain(self, leaf: Value | Compute) -> bool:
        return _is_a_length(leaf) or (isinstance(leaf, Value) and (leaf in self._counters or leaf.constant is not None))


def _is_a_length(leaf: Value | Compute) -> bool:
    return leaf.opcode == "block_dim" if isinstance(leaf, Compute) else abs(leaf.constant or 0) >= WARP_SIZE


def _is_a_run(factor: Value) -> bool:
    return 1 < (factor.constant or 0) <= _LONGEST_RUN


def _indices_of(statement: Statement) -> tuple[Value, ...]:
    if isinstance(statement, Compute):
        is_read = statement.effect == "read" or statement.opcode == "subarray"
        return statement.operands[1:] if is_read else statement.operands[1:-1] if statement.effect != "none" else ()
    if isinstance(statement, ir.TileOperation):
        return statement.indices
    if isinstance(statement, PointerAccess):
        return statement.operands[:1]
    return statement.operands if isinstance(statement, ir.Call) else ()
