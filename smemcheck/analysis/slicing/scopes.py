"""This module finds the variables that end with a branch or a loop, which a join can then leave out."""

from collections import Counter
from collections.abc import Set

from smemcheck.ir import program as ir
from smemcheck.ir.values import Value


def declared_in(body: ir.Block, variables: Set[Value]) -> dict[ir.Statement, set[Value]]:
    """Return, for each branch and loop, those that nothing outside it mentions."""
    inside: dict[ir.Statement, Counter[Value]] = {}

    def mentions(block: ir.Block) -> Counter[Value]:
        counts = Counter[Value]()
        for each in block:
            counts.update(value for value in (*ir.inputs_of(each), *ir.results_of(each)) if value in variables)
            if isinstance(each, ir.If | ir.Loop):
                inside[each] = mentions(
                    each.then + each.otherwise if isinstance(each, ir.If) else each.test + each.body
                )
                counts.update(inside[each])
        return counts

    total = mentions(body)
    return {each: {value for value in counts if counts[value] == total[value]} for each, counts in inside.items()}
