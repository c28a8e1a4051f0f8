"""Each limit, and each construct that is not read, gives an `Unknown`."""

import pytest

from smemcheck.analysis import limits
from smemcheck.backends.warp.adapter.frontend import builtins
from smemcheck.support.dumps import DUMP_VARIABLE
from tests.analysis.threads.twins import Twins, each_of

ROW = 'row = wp.tile_load(src, shape=N, storage="shared")\n'
NATIVE = '@wp.func_native("{}"{})\ndef native(row: Row, lane: int): ...'
CALL = ROW + "native(row, lane)"
UNKNOWNS = {
    "access: native code calls `fill`": Twins(CALL, helpers=NATIVE.format("fill(row);", "")),
    "kernel: native code has a call of `my_sync`": Twins(CALL, helpers=NATIVE.format("my_sync();", "")),
    "adjoint: native code": Twins(CALL, helpers=NATIVE.format("", ', adj_snippet="clear(adj_row);"'), backward=True),
    "approximation: the loop is cut short": Twins(ROW + "for i in range(100000):\n    dst[i] = row[i % N]"),
}
LIMITED = Twins(
    'row = wp.tile_empty(shape=N, dtype=float, storage="shared")\n'
    "wp.tile_scatter_masked(row, lane, 1.0, ids[0] > 0)\nput(row, lane)",
    helpers="@wp.func\ndef put(row: Row, lane: int):\n    row[lane] = row[lane]",
)


@pytest.fixture
def events_of(workspace, monkeypatch, capsys):
    def events(twins):
        monkeypatch.setenv(DUMP_VARIABLE, "events")
        twins.report(workspace, 0)
        return capsys.readouterr().err

    return events


@each_of(UNKNOWNS)
def test_what_is_not_followed(twins, events_of):
    (words,) = [words for words, each in UNKNOWNS.items() if each is twins]
    assert f"Unknown {words}" in events_of(twins)


@each_of({"a load and a read": Twins(ROW + "dst[lane] = row[lane]")})
def test_what_is_followed_in_full_has_none(twins, events_of):
    events = events_of(twins)
    assert ("Access shared read row bytes=0..255 threads=64" in events, "Unknown" in events) == (True, False)


@each_of({"a write under a condition, and a call": LIMITED})
@pytest.mark.parametrize("limit", ["MOST_STEPS", "DEEPEST_CALLS", "MOST_COMPARISONS", "MOST_CONDITIONAL_WRITES"])
def test_a_limit(twins, limit, events_of, monkeypatch):
    assert "Unknown" not in events_of(twins)
    monkeypatch.setattr(limits, limit, 0)
    assert "Unknown kernel" in events_of(twins)


@each_of({"a sum": Twins(ROW + "wp.tile_store(dst, wp.tile_sum(row))")})
def test_a_builtin_that_the_table_lacks(twins, events_of, monkeypatch):
    monkeypatch.delitem(builtins.TABLE, "tile_sum")
    assert "Unknown kernel: `wp.tile_sum` is new to smemcheck" in events_of(twins)
