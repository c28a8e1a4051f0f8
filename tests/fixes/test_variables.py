"""A fix goes by what the analysis knows of a variable, whatever it is called."""

from smemcheck import fixes
from smemcheck.fixes.draft import Draft
from smemcheck.fixes.source import Source
from smemcheck.model.diagnostics import edited
from smemcheck.model.remedies import ReadBeforeWrite
from tests.analysis.threads.twins import Twins, each_of
from tests.fixes.harness import FILE, locator

ROW = 'row = wp.tile_load(src, shape=N, storage="shared")\n'
DOUBLE = "@wp.func\ndef double(row: Row, {0}: int, other: int):\n    if other < 8:\n        row[{0}] *= 2.0"


def fix_of(twins, workspace, side=0):
    (finding,) = twins.report(workspace, side).findings
    return finding.fix


@each_of(
    {
        name: Twins(ROW + "double(row, <<lane||ids[lane] & 63>>, lane)", helpers=DOUBLE.format(name))
        for name in ("lane", "at")
    }
)
def test_an_update_is_safe_to_move_only_if_each_thread_has_its_own_element(twins, workspace):
    found = [
        next(each.fix for each in twins.report(workspace, side).findings if each.rule == "divergent-barrier")
        for side in (0, 1)
    ]
    assert [each.safe for each in found] == [True, False]


@each_of(
    {
        "a ticket": Twins(
            "ticket = <<ids.shape[0]||wp.atomic_add(ids, 0, 1)>>\n"
            "if lane == 0:\n    dst[0] = wp.tile_sum(wp.tile_full(shape=N, value=float(ticket), dtype=float))[0]"
        )
    }
)
def test_the_result_of_an_atomic_is_not_the_same_in_all_threads(twins, workspace):
    assert [fix_of(twins, workspace, side).safe for side in (0, 1)] == [True, False]


@each_of(
    {"a helper": Twins(ROW + "bump(row, lane)", helpers="@wp.func\ndef bump(row: Row, me: int):\n    row[0] += 1.0")}
)
def test_one_thread_is_picked_by_the_parameter_that_holds_its_index(twins, workspace):
    fixed = edited(twins.text(0), fix_of(twins, workspace).edits)
    assert "wp.tile_scatter_add(row, 0, 1.0, me == 0)" in fixed


@each_of(
    {
        "a helper's branch that is switched off": Twins(
            ROW + "if lane == 0:\n    x = look(row)\n    dst[block] = x + wp.tile_sum(row)[0]",
            helpers="""
            DOUBLES = False

            @wp.func
            def look(row: Row):
                if wp.static(DOUBLES):
                    <<row += row||return 0.0>>
                return 1.0
            """,
        )
    }
)
def test_a_write_counts_though_this_instance_leaves_it_out(twins, workspace):
    fixes = [fix_of(twins, workspace, side) for side in (0, 1)]
    assert [bool(each and each.safe) for each in fixes] == [False, True]


SWEEP = """import warp as wp


@wp.kernel
def kernel(src: wp.array(dtype=float)):
    block, me = wp.tid()
    row = wp.tile_load(src, shape=256, storage="shared")
    for i in range(me, 256, 64):
        row[i] = row[255 - i]
"""


def test_a_function_that_no_run_has_seen_is_taken_to_follow_the_thread():
    source, at = Source.decoded(FILE, SWEEP.encode()), locator(SWEEP)
    draft = Draft(lambda _: source)
    fixes.apply(draft, ReadBeforeWrite(at("row[255 - i]"), at("row[i]")), ())
    assert ("row_before[255 - i]" in draft.source(FILE).text, draft.safe) == (True, False)
