"""These passes go over a lowered snippet, once all its assignments and uses are known."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from msgspec.structs import replace

from smemcheck.ir import program as ir
from smemcheck.ir.native import PointerAccess
from smemcheck.ir.values import Value

_Branches = tuple[ir.If, ...]  # those around a statement


def tidied(block: ir.Block, parameters: Collection[Value]) -> ir.Block:
    block = _with_fixed_variables(block, parameters)
    discarded = _Uses(block).reads_that_may_be_discarded()
    return _mapped(block, lambda each: replace(each, may_be_discarded=True) if each in discarded else each)


def _mapped(block: ir.Block, change: Callable[[ir.Statement], ir.Statement]) -> ir.Block:
    def mapped(each: ir.Statement) -> ir.Statement:
        if isinstance(each, ir.If):
            return replace(each, then=_mapped(each.then, change), otherwise=_mapped(each.otherwise, change))
        if isinstance(each, ir.Loop):
            return replace(each, test=_mapped(each.test, change), body=_mapped(each.body, change))
        return change(each)

    return tuple(map(mapped, block))


def _with_fixed_variables(block: ir.Block, parameters: Collection[Value]) -> ir.Block:
    """A variable that is assigned once needs no join at the end of each branch."""
    counts = Counter([*parameters, *(value for each in ir.walk(block) for value in ir.changed_by(each))])
    counts.update(value for each in ir.walk(block) for value in ir.results_of(each))

    def fixed(each: ir.Statement) -> ir.Statement:
        if isinstance(each, ir.Assign) and each.is_whole and not each.field and counts[each.target] == 1:
            return ir.Compute("copy", each.operands, (each.target,))
        return each

    return _mapped(block, fixed)


class _Uses:
    """Code often reads past what was written, and then drops that: `x = slots[lane]; if (lane < count) sum += x;`."""

    def __init__(self, block: ir.Block) -> None:
        self._branches: dict[ir.Statement, _Branches] = {}
        self._users = defaultdict[Value, list[ir.Statement]](list)
        self._index(block, ())

    def _index(self, block: ir.Block, around: _Branches) -> None:
        for each in block:
            self._branches[each] = around
            for value in ir.inputs_of(each):
                self._users[value].append(each)
            if isinstance(each, ir.If):
                self._index(each.then + each.otherwise, (*around, each))
            elif isinstance(each, ir.Loop):
                self._index(each.test + each.body, around)

    def reads_that_may_be_discarded(self) -> set[ir.Statement]:
        reads = (each for each in self._branches if isinstance(each, PointerAccess) and each.kind == "read")
        return {each for each in reads if not self._is_sure_to_be_used(each.results[0], self._branches[each])}

    def _is_sure_to_be_used(self, read: Value, around: _Branches) -> bool:
        values, seen = [read], {read}
        for value in values:
            for user in self._users[value]:
                if not set(self._branches[user]) <= set(around):
                    continue
                if isinstance(user, ir.Assign) and self._is_overwritten(user.target, around):
                    continue
                if not isinstance(user, ir.Compute) or user.effect != "none":
                    return True
                if user.opcode not in ("where", "and", "or") or user.operands[0] is value:
                    values += [each for each in user.results if each not in seen]
                    seen.update(user.results)
        return False

    def _is_overwritten(self, variable: Value, around: _Branches) -> bool:
        return any(
            isinstance(each, ir.Assign)
            and each.target is variable
            and each.operands[0].constant is not None
            and self._branches[each][:-1] == around != self._branches[each]
            for each in self._users[variable]
        )
