"""Each row of the builtin table, against an execution of Warp's own CUDA headers on the CPU."""

import re
from collections import defaultdict

import pytest

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.frontend.builtins import TABLE
from tests.execution.harness import needs_execution
from tests.oracle.builtins.comparison import Comparison
from tests.oracle.builtins.mutants import ADJOINT, in_place_of, mutants_of, row_key
from tests.oracle.builtins.probes import GROUPS

pytestmark = needs_execution
# Warp folds the first into a constant, and refuses the second.
NEVER_CALLED = {"len", "select"}
# No program can tell these mutants from their rows.
EQUIVALENT = "|".join(
    [
        r"(tile_(cholesky|ldlt|lu|diag_add|\w+_solve)|where): a barrier last",  # its result is always shared
        r"where: (a barrier first|step 0 \(barrier =\) with the operand '')",  # likewise
        r"tile_atomic_add(_indexed)?: an adjoint that waits never",  # a shared operand gives a shared result
        r"tile_(sort|cholesky_inplace): step \d \(read .\) with the action 'update'",  # it goes on to write them
        r"assign: step 1 \(read src\) one earlier",  # its source is a copy that has just ended in a barrier
    ]
)


@pytest.fixture(scope="module")
def comparisons(tmp_path_factory):
    return {name: Comparison(group, tmp_path_factory.mktemp("probes")) for name, group in GROUPS.items()}


@pytest.mark.parametrize("group", GROUPS)
def test_the_table_says_what_warp_does(group, comparisons):
    comparison = comparisons[group]
    found = {probe.text: comparison.mismatches(probe) for probe in comparison.probes}
    assert {text: mismatches for text, mismatches in found.items() if mismatches} == {}


def test_every_builtin_has_a_probe(comparisons):
    probed = {each.name for group in comparisons.values() for probe in group.probes for each in probe.operations}
    assert TABLE.keys() & internals.context.builtin_functions.keys() - probed == NEVER_CALLED


def uses_of_rows(comparisons):
    uses = defaultdict(list)
    for name, comparison in comparisons.items():
        for probe in comparison.probes:
            for key in dict.fromkeys(map(row_key, probe.operations)):
                uses[key].append((name, probe, [each for each in probe.operations if row_key(each) == key]))
    return [sorted(each, key=lambda use: len(use[1].text)) for each in uses.values()]


def is_killed(mutant, uses, comparisons):
    for group, probe, operations in uses:
        with in_place_of(operations, mutant):
            try:
                if comparisons[group].mismatches(probe):
                    return True
            except IndexError:  # the interpreter cannot take a store that has no step
                return True
    return False


@pytest.mark.exhaustive
def test_a_wrong_row_is_noticed(comparisons):
    tried, survivors = 0, set()
    for uses in uses_of_rows(comparisons):
        operation = uses[0][2][0]
        for description, mutant in mutants_of(operation.builtin).items():
            able = [use for use in uses if GROUPS[use[0]].backward or not description.startswith(ADJOINT)]
            tried += bool(able)
            if able and not is_killed(mutant, able, comparisons):
                survivors.add((operation.name, description))
    print(f"{tried - len(survivors)} of {tried} mutants are killed")
    assert (tried > 500, {each for each in survivors if not re.fullmatch(EQUIVALENT, ": ".join(each))}) == (True, set())
