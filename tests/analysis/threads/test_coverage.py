"""What is neither shown nor ruled out is counted, and never passed as proved."""

from smemcheck.analysis import limits
from tests.analysis.threads.twins import Twins, each_of
from tests.support import rules

ROW = 'row = wp.tile_load(src, shape=N, storage="shared")\n'
UNPROVED = {
    "index from data": Twins(ROW + "dst[lane] = row[<<ids[lane]||ids[lane] & 63>>]"),
    "index clamped on one side": Twins(ROW + "dst[lane] = row[<<wp.min(ids[lane], ||wp.clamp(ids[lane], 0, >>N - 1)]"),
    "guarded on one side": Twins(ROW + "at = ids[lane]\nif at >= 0<<|| and at < N>>:\n    dst[lane] = row[at]"),
    "loop to a loaded count": Twins(ROW + "for i in range(<<ids[0]||wp.min(ids[0], N)>>):\n    dst[i] = row[i]"),
    "thread under a loaded count": Twins(
        ROW + "if lane < <<ids[0]||wp.min(ids[0], N)>>:\n    dst[lane] = row[lane]", block_dim=128
    ),
    "view at a loaded offset": Twins(
        ROW + "part = wp.tile_view(row, offset=(<<ids[0]||ids[0] & 31>>,), shape=(16,))\ndst[lane] = part[0]"
    ),
    "gather": Twins(ROW + 'at = wp.tile_load(ids, shape=N, storage="shared")\nwp.tile_store(dst, <<row[at]||row>>)'),
    "native pointer": Twins(
        ROW + "poke(row, lane)",
        helpers='@wp.func_native("<<row.data.ptr[f(lane)]||row.data(lane)>> = 1.0f;")\n'
        "def poke(row: Row, lane: int): ...",
    ),
}
# Each level calls the one below twice, so that following every call takes 2**40 steps.
DOUBLING = "@wp.func\ndef level_0(row: Row, at: int):\n    return row[at]\n" + "".join(
    f"@wp.func\ndef level_{depth}(row: Row, at: int):\n"
    f"    return level_{depth - 1}(row, at) + level_{depth - 1}(row, (at * 5 + 1) % N)\n"
    for depth in range(1, 41)
)


@each_of(UNPROVED)
def test_an_access_that_data_decides_is_counted_as_unproved(twins, workspace):
    open_ended, bounded = (twins.report(workspace, side) for side in (0, 1))
    assert open_ended.findings == bounded.findings == ()
    assert 0 < open_ended.coverage.accesses.proved < open_ended.coverage.accesses.total
    assert bounded.coverage.accesses.proved == bounded.coverage.accesses.total


@each_of({"2**40 calls": Twins(ROW + "dst[lane] = level_40(row, lane)", helpers=DOUBLING)})
def test_past_the_limit_on_steps_nothing_that_is_left_is_proved(twins, workspace, monkeypatch):
    monkeypatch.setattr(limits, "MOST_STEPS", 2000)
    report = twins.report(workspace, 0)
    assert report.coverage.accesses.proved < report.coverage.accesses.total
    assert rules(report, "unchecked") == ["unchecked"]


WALK = ROW + "at = int(0)\nfor k in range(4 * n):\n    wp.atomic_add(dst, 0, row[<<at||k>> & 63])\n    at += 1"


@each_of({"an index that a loop carries": Twins(WALK, backward=True, n=2)})
def test_an_adjoint_is_proved_where_the_backward_pass_has_the_same_indices(twins, workspace):
    carried, counted = (twins.report(workspace, side).coverage.accesses for side in (0, 1))
    assert [(each.proved, each.total) for each in (carried, counted)] == [(3, 4), (4, 4)]


@each_of({"a sum": Twins("x = src[lane] * 2.0\nwp.tile_atomic_add(dst, wp.tile_sum(wp.tile(x)))", block_dim=256)})
def test_a_reduction_takes_shared_memory(twins, workspace):
    report = twins.report(workspace, 0)
    assert (report.findings, report.coverage.total) == ((), 1)
