import pytest

from smemcheck.model.gpus import find_gpu
from smemcheck.model.kernel import Pass, Static
from smemcheck.model.occupancy import in_doubt, occupancy
from tests.support import FACTORY


@pytest.mark.parametrize(
    ("dynamic", "registers", "block_dim", "blocks", "limits", "shed"),
    [
        (40_000, 32, 64, 2, ["shared memory"], 6_976),
        (1_000, 70, 256, 3, ["registers"], None),
        (1_000, 32, 96, 16, ["threads"], None),
        (1_000, 32, 32, 16, ["blocks"], None),
        (40_000, 128, 256, 2, ["shared memory", "registers"], None),
    ],
)
def test_the_resource_that_binds_is_named(dynamic, registers, block_dim, blocks, limits, shed):
    usage = Pass(dynamic, dynamic, static=Static(0, 0, exact=True, registers=registers))
    found = occupancy(usage, find_gpu("sm_86"), block_dim)
    assert (found.blocks, found.limits, found.shed) == (blocks, limits, shed)


def test_a_compile_is_needed_only_where_registers_can_bind():
    usage, gpu = Pass(40_000, 40_000, static=Static(0, 0)), find_gpu("sm_86")
    assert (in_doubt(usage, gpu, 64), in_doubt(usage, gpu, 256)) == (False, True)


@pytest.mark.slow
def test_explain_offers_no_bytes_to_shed_where_they_would_gain_nothing(workspace):
    workspace.write("lib.py", FACTORY)
    arguments = ("explain", "lib:make", "n=4096", "--gpu", "sm_90", "--block-dim", "512")
    found = workspace.report(*arguments)["maps"][0]["forward"]["gpus"]["sm_90"]
    assert found["blocks_per_sm"] == min(4, 65_536 // (512 * -(-found["registers"] // 8) * 8))
    assert "shared memory" not in found["limited_by"] and found["shed_for_one_more"] is None
    unsure = workspace.report(*arguments, "--compile", "never")["maps"][0]["forward"]["gpus"]["sm_90"]
    assert (unsure["blocks_certain"], unsure["limited_by"]) == (False, [])
