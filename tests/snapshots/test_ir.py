"""The IR of kernels that between them have every kind of statement. After a change that is meant: --snapshot-update"""

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

import smemcheck
from smemcheck.support.dumps import DUMP_VARIABLE
from tests.support import NEWEST_MEASURED, ROOT, WARP, load

pytestmark = pytest.mark.skipif(WARP != NEWEST_MEASURED, reason="the IR is that of one Warp release")
CASES = [
    "found/loop_rebinds_view_param",
    "found/pair_holds_view_of_popped_frame",
    "threads/barrier_ragged_fill_loop",
    "threads/barrier_return_before_load",
    "threads/race_native_without_sync",
    "warp/custom_replay_in_while_test",
    "warp/grad_of_block_sum",
    "warp/map_function_with_tiles",
    "warp/stack_backward",
]


class TextFile(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = "txt"


@pytest.mark.parametrize("name", CASES, ids=lambda name: name.partition("/")[2])
def test_ir(name, snapshot, monkeypatch, capsys):
    case = load(ROOT / "tests" / "cases" / f"{name}.py")
    monkeypatch.setenv(DUMP_VARIABLE, "ir")
    smemcheck.analyze(case.kernel, case.BLOCK_DIM, "sm_90", compile="never")
    printed = capsys.readouterr().err
    assert printed[printed.index("function ") :] == snapshot(extension_class=TextFile)
