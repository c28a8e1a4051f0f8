"""These passes go over a lowered snippet, once all its assignments and uses are known."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from msgspec.structs import replace

from smemcheck.ir import program as ir
from smemcheck.ir.native import PointerAccess
from smemcheck.ir.values import Value

_Branches = tuple[ir.If, ...]  # those around a statement


def tidied(block: ir.Block, parameters: Collection[Value]) -> ir.Block:
    block = _with_fixed_variables(block, parameters)
    block = _Fusion(block).fused(block)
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


class _Fusion:
    """All that is known of a float is which threads agree on it, so one statement can stand for a whole formula."""

    def __init__(self, block: ir.Block) -> None:
        self._uses = Counter(value for each in ir.walk(block) for value in ir.inputs_of(each))
        self._mutable = {value for each in ir.walk(block) for value in ir.changed_by(each)}

    def fused(self, block: ir.Block) -> ir.Block:
        kept: dict[object, ir.Statement] = {}  # a formula that can still move is here under its result
        for each in block:
            if isinstance(each, ir.If):
                each = replace(each, then=self.fused(each.then), otherwise=self.fused(each.otherwise))
            elif isinstance(each, ir.Loop):
                each = replace(each, test=self.fused(each.test), body=self.fused(each.body))
            elif isinstance(each, ir.Compute) and _is_formula(each):
                each = self._with_parts(each, kept)
                if self._uses[each.results[0]] == 1 and self._mutable.isdisjoint((*each.operands, *each.results)):
                    kept[each.results[0]] = each
                    continue
            kept[each] = each
        return tuple(kept.values())

    def _with_parts(self, formula: ir.Compute, kept: dict[object, ir.Statement]) -> ir.Compute:
        if not any(each in kept for each in formula.operands):
            return formula
        terms, leaves = [], dict[Value, int]()
        for operand in formula.operands:
            part = kept.pop(operand, None)
            name, inputs = (
                (f"{part.opcode} {part.name}", part.operands) if isinstance(part, ir.Compute) else ("", (operand,))
            )
            terms.append((name, [leaves.setdefault(each, len(leaves)) for each in inputs]))
        digest = zlib.crc32(repr((formula.opcode, formula.name, terms)).encode())
        return replace(formula, opcode="other", name=f"formula_{digest:08x}", operands=tuple(leaves))


def _is_formula(statement: ir.Compute) -> bool:
    kinds = [each.scalar for each in (*statement.operands, *statement.results)]
    is_float = len(statement.results) == 1 and all(each and each.kind == "float" for each in kinds)
    is_constant = all(each.constant is not None for each in statement.operands)
    return is_float and not is_constant and statement.effect == "none"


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
