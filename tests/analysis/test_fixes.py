"""Each finding's own edits are applied to the faulty kernel, and the finding must go away."""

import pytest
import warp as wp

import smemcheck
from smemcheck.model.diagnostics import edited
from tests.support import CASES, RELEASE, load, rules


def analyzed(workspace, source):
    case = workspace.load(source)
    return smemcheck.analyze(case.kernel, case.BLOCK_DIM, ["sm_90"], compile="never", dim=1)


def fixed(workspace, name, rule, safe=True):
    """A case's one finding of the rule, and its source after that finding's edits."""
    source = (CASES / f"{name}.py").read_text()
    (finding,) = [each for each in analyzed(workspace, source).findings if each.fix and each.rule == rule]
    assert finding.fix.safe == safe
    return finding, edited(source, finding.fix.edits)


@pytest.mark.parametrize(
    ("name", "releases"),
    [
        ("native_allocates_tile", (10, 99)),
        ("grad_above_own_tile", (12, 99)),
        ("grad_only_tiles", (12, 99)),
        ("grad_inside_custom_grad", (12, 99)),
        ("map_function_with_tiles", (10, 19)),
        ("custom_grad_with_tiles", (10, 15)),
        ("custom_replay_in_while_test", (16, 19)),
    ],
)
def test_reserving_the_missing_frame(workspace, name, releases):
    if not releases[0] <= RELEASE[1] <= releases[1]:
        pytest.skip("this Warp does not have the fault")
    finding, source = fixed(workspace, name, "under-allocation")
    report = analyzed(workspace, source)
    assert report.findings == ()
    usage = getattr(report.kernels[0], finding.pass_)
    assert usage.requested - usage.needed < 32 or RELEASE < (1, 16)  # it reserves no more than is missing


@pytest.mark.skipif(RELEASE >= (1, 20), reason="this Warp does not have the fault")
@pytest.mark.parametrize("name", ["return_then_broadcast", "return_then_index", "return_then_transpose"])
def test_returning_a_shared_tile(workspace, name):
    finding, source = fixed(workspace, name, "under-allocation")
    assert "upgrade to Warp 1.20" in finding.help
    assert any("after the call was sized" in place.message for place in finding.related)
    assert "    return result\n" in source
    assert analyzed(workspace, source).findings == ()


@pytest.mark.parametrize(
    ("name", "safe"), [("view_of_popped_frame", True), ("../found/pair_holds_view_of_popped_frame", False)]
)
def test_returning_a_copy_of_the_view(workspace, name, safe):
    _, source = fixed(workspace, name, "dangling-view", safe)
    assert source.count("tile_assign") == 1
    assert analyzed(workspace, source).findings == ()


@pytest.mark.skipif(RELEASE < (1, 16), reason="a subscript does not wrap yet")
@pytest.mark.parametrize(
    ("name", "rule", "safe", "edit"),
    [
        ("found/loop_rebinds_view_param", "dangling-view", False, "wp.tile_assign(head, wp.tile_view(own"),
        ("found/stack_made_in_loop", "tile-overrun", True, "        wp.tile_stack_clear(pending)"),
        ("found/extract_negative_index", "tile-overrun", False, "= row[-1]"),
        ("threads/block_stack_too_small", "block-mismatch", False, "capacity=64"),
        ("threads/barrier_element_read_backward", "divergent-barrier", True, "\n    value = total[0]"),
        ("threads/race_native_without_sync", "data-race", True, "\n    sync_block()\n    for i"),
        ("threads/race_axis_sum_in_loop", "data-race", True, "sync_block()\n        wp.tile_store"),
        ("threads/race_axpy_overlapping_views", "data-race", True, "(-1.0, right_dense, left)"),
        ("threads/align_reshaped_view_store", "misaligned-access", True, "(dst[b], dense)"),
    ],
)
def test_the_edit_of_a_case(workspace, name, rule, safe, edit):
    _, source = fixed(workspace, f"../{name}", rule, safe)
    assert edit in source
    assert rule not in rules(analyzed(workspace, source))


LAUNCHED = """import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    _, thread = wp.tid()
    row = wp.tile_load(src, shape=64, storage="shared", bounds_check=False)
    row[0] += 1.0
    dst[thread] = row[thread]
"""


@pytest.mark.skipif(RELEASE < (1, 14), reason="the fixes use scatters")
def test_edits_that_rest_on_a_launch(workspace):
    inputs = [wp.zeros(size, dtype=float, device="cpu") for size in (60, 64)]
    report = smemcheck.analyze(workspace.load(LAUNCHED).kernel, 64, compile="never", dim=1, inputs=inputs)
    assert {each.rule: [edit.text.strip() for edit in each.fix.edits] for each in report.findings} == {
        "out-of-bounds": ['row = wp.tile_load(src, shape=64, storage="shared")'],
        "repeated-update": ["wp.tile_scatter_add(row, 0, 1.0, thread == 0)"],
    }


def test_switching_the_backward_pass_off(workspace):
    finding, source = fixed(workspace, "limit_backward_only", "over-limit", safe=False)
    assert finding.pass_ == "backward"
    assert analyzed(workspace, source).kernels[0].backward is None


def test_rolling_a_loop_whose_iterations_each_have_a_tile(workspace):
    _, source = fixed(workspace, "limit_short_lived_tiles", "over-limit")
    report = analyzed(workspace, source)
    assert (report.findings, report.kernels[0].forward.needed) == ((), 2 * 64 * 64 * 4)


CARRIED = """import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), steps: int):
    p = wp.tile_load(src, shape=(8, 8), storage="shared")
    for _ in range(steps):
        y = wp.tile_load(src, shape=(8, 8), storage="shared")
        p = {}
    wp.tile_store(src, p)
"""


@pytest.mark.parametrize(
    ("value", "compiles"),
    [
        ("y", True),
        ("wp.tile_transpose(y)", False),
        ("wp.tile_reshape(y, shape=(8, 8))", False),
        ("y + y", RELEASE >= (1, 14)),
    ],
)
def test_a_loop_that_does_not_compile_cannot_pass_for_fixed(workspace, value, compiles):
    report = smemcheck.analyze(workspace.load(CARRIED.format(value)).kernel, 64, compile="never")
    assert ["does not compile" in each.message for each in report.findings] == ([] if compiles else [True])


def test_a_barrier_is_in_the_backward_pass_too(workspace):
    """Warp calls the adjoint of a native function only if it has a parameter."""
    racy = LAUNCHED.replace("(enable_backward=False)", "").replace("row[0] += 1.0", "row[thread] += row[63 - thread]")
    (finding,) = smemcheck.analyze(workspace.load(racy).kernel, 64, compile="never", dim=1).findings
    kernel = workspace.load(edited(racy, finding.fix.edits)).kernel
    assert smemcheck.analyze(kernel, 64, compile="never", dim=1).findings == ()
    kernel.adj.build(None, kernel.module.options)
    assert any("adj_sync_block" in line for line in kernel.adj.blocks[0].body_reverse)


def test_a_finding_points_at_the_tile_and_the_missed_call():
    case = load(CASES / "native_allocates_tile.py")
    (finding,) = smemcheck.analyze(case.kernel, 64, compile="never").findings
    shown = [place.source[place.column - 1 : place.end_column - 1] for place in finding.related]
    assert shown[0].startswith("auto scratch = wp::tile_alloc_empty")
    assert shown[1] == "round_trip(src[0])"
    assert (finding.kernel, finding.line) == ("kernel", 23)
    assert "2,048 B short" in finding.message
