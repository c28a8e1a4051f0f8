"""`--banks` as users run it. `tests/cases/banks` has ncu's counts on an H200."""

import html.parser
import json

import pytest

from smemcheck.rules.bank_conflict import EXAMPLE
from tests.support import CASES, FACTORY, WARP, rules

pytestmark = pytest.mark.slow
LAYOUTS = CASES.parent / "banks"
MEASURED = json.loads((LAYOUTS / "expected.json").read_text())
PROGRAM = """
import warp as wp

@wp.func
def column_total(src: wp.array2d(dtype=float), row: int, count: int, lane: int):
    rows = wp.tile_load(src, shape=(128, 32), offset=(128 * row, 0), storage="shared")
    total = float(0.0)
    for other in range(16):
        for k in range(count):
            total = wp.max(total, rows[lane, k] * rows[other, k])
    return total

@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), count: int, dst: wp.array2d(dtype=float)):
    row, lane = wp.tid()
    first = wp.tile_load(src[row], shape=32, storage="shared")
    dst[row, lane] = column_total(src, row, count, lane) + first[0]  # <script>

if __name__ == "__main__":
    wp.launch_tiled(kernel, dim=[8], inputs=[wp.ones((1024, 32)), 32, wp.zeros((8, 128))], block_dim=128)
"""


@pytest.mark.skipif(WARP != "1.20.1", reason="they were measured on Warp 1.20.1")
@pytest.mark.parametrize("with_mathdx", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_the_measured_cases_get_ncus_counts(workspace, with_mathdx):
    names = [name for name in MEASURED if name.startswith("product") == with_mathdx]
    report = workspace.report("run", "--banks", "--gpu", "sm_90", LAYOUTS / "layouts.py", *names)
    counted = [(row["forward"]["banks"]["wavefronts"], row["forward"]["banks"]["ideal"]) for row in report["kernels"]]
    assert sorted(counted) == sorted((MEASURED[name]["wavefronts"], MEASURED[name]["ideal"]) for name in names)
    said = " ".join(each["message"] for each in report["findings"] if each["rule"] == "bank-conflict")
    for row in (MEASURED[name] for name in names):
        assert row["report"] in (None, f"takes {row['wavefronts']:,} " in said)


def test_a_program_is_padded_in_the_helper_that_has_the_tile(workspace):
    path = workspace.write("program.py", PROGRAM)
    assert "banks" not in workspace.report("run", "program.py")["kernels"][0]["forward"]
    report = workspace.report("run", "--banks", "program.py")
    (finding,) = report["findings"]
    assert (finding["rule"], finding["severity"], finding["fix"]) == ("bank-conflict", "warning", None)
    assert "rows[lane, k]" in finding["related"][0]["source"]
    assert "read `rows` with a stride of 128 B" in finding["related"][0]["message"]
    assert "an estimate" in finding["help"] and report["kernels"][0]["forward"]["banks"]["assumptions"] == []

    before = path.read_text()
    assert "+    rows = wp.tile_view(rows_padded" in workspace.run("run", "--banks", "--diff", "program.py").stdout
    assert path.read_text() == before
    after = workspace.report("run", "--banks", "--fix", "program.py")
    wavefronts = [each["kernels"][0]["forward"]["banks"]["wavefronts"] for each in (report, after)]
    assert not after["findings"] and 3 * wavefronts[1] < wavefronts[0] and "rows_padded" in path.read_text()


def test_a_kernel_that_was_not_counted_is_named(workspace):
    workspace.write("lib.py", FACTORY)
    assert "was not counted" in workspace.run("check", "--banks").stdout
    assert "was not counted" not in workspace.run("check").stdout


def test_no_padding_that_takes_the_kernel_off_a_gpu(workspace):
    source = EXAMPLE.faulty.replace("shape=(64, 64)", "shape=(126, 128)")  # 65,536 B with the allocator's
    path = workspace.write("kernels.py", source)
    before = path.read_text()
    (finding,) = workspace.report("check", "--banks", "--fix", "--gpu", "h100", "--gpu", "t4")["findings"]
    assert path.read_text() == before and "not fixed: padded, " in finding["help"]


def test_the_source_alone_gives_a_count_with_its_assumptions_and_a_page(workspace):
    workspace.write("program.py", PROGRAM.partition("if __name__")[0])
    report = workspace.report("explain", "--banks", "--block-dim", "128", "--html", "page.html", "program.py")
    assert rules(report, "warning") == ["bank-conflict"]
    assert any("integer arguments" in each for each in report["kernels"][0]["forward"]["banks"]["assumptions"])
    tags = []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed((workspace.folder / "page.html").read_text())
    assert "script" not in dict(tags)
    in_conflict = [each for tag, each in tags if tag == "rect" and each["fill"] == "#c62828"]
    assert len({each["y"] for each in in_conflict}) == 32 and len({each["x"] for each in in_conflict}) <= 4
    assert sum("hsl(4 " in each.get("style", "") for _, each in tags) == 1
