"""Each finding's own suggestion is pasted into the faulty kernel, and the finding must go away."""

import re

import pytest

import smemcheck
from tests.support import CASES, RELEASE, ROOT, Workspace, load, rules


def analyzed(workspace, source):
    case = workspace.load(source)
    return smemcheck.analyze(case.kernel, case.BLOCK_DIM, ["sm_90"], compile="never")


def suggested_code(finding):
    return finding.help.partition(":\n")[2] + "\n"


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
    source = (CASES / f"{name}.py").read_text()
    (finding,) = analyzed(workspace, source).findings
    assert finding.rule == "under-allocation"
    helper = re.sub(r"(?m)^    ", "", suggested_code(finding))
    fixed = re.sub(
        r"(?m)^(@wp.kernel.*\ndef kernel.*\n)", lambda header: f"{helper}\n{header[1]}    reserve()\n", source
    )
    report = analyzed(workspace, fixed)
    assert report.findings == ()
    usage = getattr(report.kernels[0], finding.pass_)
    assert usage.requested - usage.needed < 32 or RELEASE < (1, 16)  # it reserves no more than is missing


@pytest.mark.skipif(RELEASE >= (1, 20), reason="this Warp does not have the fault")
@pytest.mark.parametrize("name", ["return_then_broadcast", "return_then_index", "return_then_transpose"])
def test_returning_a_shared_tile(workspace, name):
    source = (CASES / f"{name}.py").read_text()
    (finding,) = analyzed(workspace, source).findings
    assert "upgrade to Warp 1.20" in finding.help
    assert any("after the call was sized" in place.message for place in finding.related)
    code = suggested_code(finding)
    fixed = re.sub(r"    return (wp\.tile_map.*)\n", lambda line: code.replace("<the tile>", line[1]), source)
    assert analyzed(workspace, fixed).findings == ()


@pytest.mark.parametrize(
    ("name", "view", "use"),
    [
        ("view_renamed", "strip", "    same = strip\n"),
        ("view_into_cholesky", "corner", "    wp.tile_store(dst, wp.tile_cholesky(corner))\n"),
        (
            "broadcast_view_into_dense_param",
            "wp.tile_broadcast(row, shape=(R, C))",
            "    turn(wp.tile_broadcast(row, shape=(R, C)), dst)\n",
        ),
    ],
)
def test_copying_the_view(workspace, name, view, use):
    source = (CASES / f"{name}.py").read_text()
    (finding,) = analyzed(workspace, source).findings
    assert finding.rule == "tile-overrun"
    fixed = source.replace(use, suggested_code(finding).replace("<the view>", view) + use.replace(view, "dense"))
    assert analyzed(workspace, fixed).findings == ()


def test_returning_a_copy_of_the_view(workspace):
    source = (CASES / "view_of_popped_frame.py").read_text()
    (finding,) = analyzed(workspace, source).findings
    assert finding.rule == "dangling-view"
    code = suggested_code(finding)
    fixed = re.sub(r"    return (wp\.tile_view.*)\n", lambda line: code.replace("<the view>", line[1]), source)
    assert analyzed(workspace, fixed).findings == ()
    assert workspace.load(fixed).launch("cpu").numpy()[:8].tolist() == [1.0] * 8


def test_switching_the_backward_pass_off(workspace):
    source = (CASES / "limit_backward_only.py").read_text()
    (finding,) = analyzed(workspace, source).findings
    assert (finding.rule, finding.pass_) == ("over-limit", "backward")
    assert "enable_backward=False" in finding.help
    assert analyzed(workspace, source.replace("enable_backward=True", "enable_backward=False")).findings == ()


def test_a_finding_points_at_the_tile_and_the_missed_call():
    case = load(CASES / "native_allocates_tile.py")
    (finding,) = smemcheck.analyze(case.kernel, 64, compile="never").findings
    shown = [place.source[place.column - 1 : place.end_column - 1] for place in finding.related]
    assert shown[0].startswith("auto scratch = wp::tile_alloc_empty")
    assert shown[1] == "round_trip(src[0])"
    assert (finding.kernel, finding.line) == ("kernel", 23)
    assert "2,048 B short" in finding.message


@pytest.mark.skipif(RELEASE < (1, 12), reason="one sample uses wp.grad")
def test_each_faulty_sample_is_found_and_each_fixed_twin_is_clean():
    faulty_in = {"row_weights": (10, 19), "tone_curve": (10, 19), "smoothed_clamp": (10, 15), "step_limit": (16, 19)}
    folder = ROOT / "samples" / "warp"
    twins = [path.name.removesuffix("_fixed.py") for path in folder.glob("*_fixed.py")]
    expected = {name for name in twins if (span := faulty_in.get(name, (0, 99)))[0] <= RELEASE[1] <= span[1]}
    report = Workspace(folder).report("check", ".", "--compile", "never")
    assert {each["file"].removesuffix(".py") for each in report["findings"] if each["severity"] == "error"} == expected
    assert rules(report, "unchecked") == []
