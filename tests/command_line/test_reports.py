"""What the renderers make of a report, with no analysis behind it."""

import json

import pytest
from msgspec.structs import replace

from smemcheck.config.settings import Settings
from smemcheck.model.accesses import AccessSite
from smemcheck.model.diagnostics import Edit, Fix
from smemcheck.model.gpus import find_gpu
from smemcheck.model.kernel import Kernel, Pass, Static
from smemcheck.model.report import Accesses, Coverage, Finding, Place, Report
from smemcheck.model.source import Span
from smemcheck.report.explain import Explained, explain_text
from smemcheck.report.github import github_report
from smemcheck.report.json_format import json_report
from smemcheck.report.sarif import sarif_report
from smemcheck.report.text import text_report
from smemcheck.report.view import View
from smemcheck.support.errors import UsageError

SETTINGS = Settings(gpus=(find_gpu("sm_86"),))
FAULT = Place("helpers.py", 3, 5, 9, "reads past the end", "    t[n] = 0")
OVERRUN = Finding("tile-overrun", "error", "stage", "forward", None, "a.py", 7, "it overruns", (FAULT,), "shrink it")


@pytest.fixture(autouse=True)
def inside(workspace, monkeypatch):
    monkeypatch.chdir(workspace.folder)


def kernel(size=1024, line=1, **changes):
    usage = Pass(size, size, static=Static(256, 256))
    return replace(Kernel(f"k{line}", Span("a.py", line), "warp", usage, idle_static=256), **changes)


def report(*findings):
    return Report(1, not findings, (), findings, Coverage(2, 9, probed=4, accesses=Accesses(11, 12)))


def text(*findings, kernels=(), **view):
    return text_report(report(*findings), kernels, SETTINGS, View(**view))


def sarif(*findings):
    return json.loads(sarif_report(report(*findings), {"tile-overrun": "Overruns."}, "pyproject.toml"))["runs"][0]


def unreached(line):
    return Finding("unreached-kernel", "warning", f"u{line}", None, None, "a.py", line, "not made", help="a cause\n  x")


def test_a_large_project_fits_a_screen_and_ends_with_its_errors():
    kernels = [kernel(16 * line, line) for line in range(1, 300)] + [kernel(10**6, 400, probed=True)]
    repeats = [replace(OVERRUN, kernel=f"k{line}", line=line) for line in range(1, 50)]
    shown = text(*repeats, *map(unreached, range(60)), kernels=kernels)
    assert len(shown.splitlines()) <= 40
    assert shown.index("`k299`") < shown.index("u0") < shown.index("error[tile-overrun]")
    assert shown.count("t[n] = 0") == 1
    assert "48 more findings of this kind, also in `k2`" in shown
    assert "k400" not in shown
    assert "1 error, 60 warnings; checked 2 of 9" in shown.splitlines()[-1]
    everything = text(*repeats, kernels=[*kernels, kernel(0, 500)], verbose=True)
    assert everything.count("t[n] = 0") == 49
    assert all(f"`k{line}`" in everything for line in (1, 299, 400, 500))


def test_warnings_and_notes_give_way_to_an_error_in_a_large_report_and_not_in_a_small_one():
    places = [tuple(replace(FAULT, line=10 * group + at) for at in range(4)) for group in range(1, 13)]
    warnings = [replace(OVERRUN, severity="warning", message="long " * 30, related=each) for each in places]
    notes = [replace(FAULT, message=f"invented: answer {at}") for at in range(9)] + [replace(FAULT, message="diverted")]
    large = replace(report(*warnings, OVERRUN, *map(unreached, range(9))), notes=tuple(notes))
    shown = text_report(large, [kernel(16, line) for line in range(1, 99)], SETTINGS, View())
    assert len(shown.splitlines()) <= 40
    assert all(part in shown for part in ("diverted", "at 9 places", "helpers.py:10: long", "help: shrink it"))
    small = replace(report(*warnings[:3]), coverage=Coverage(3, 3))
    assert text_report(small, [kernel()], SETTINGS, View()).count("help: shrink it") == 3


def test_namesakes_that_share_a_faulty_line_are_told_apart_by_their_place():
    assert "also in `stage` at a.py:70\n" in text(OVERRUN, replace(OVERRUN, line=70))


def test_unreached_kernels_can_be_left_out():
    assert text(unreached(1), unreached=False).startswith("no findings; ")


def test_every_format_points_at_the_faulty_line_and_counts_accesses():
    assert "--> helpers.py:3\n" in text(OVERRUN)
    assert "the kernel is at a.py:7" in text(OVERRUN)
    assert github_report(report(OVERRUN)).startswith("::error file=helpers.py,line=3,")
    (location,) = sarif(OVERRUN)["results"][0]["locations"]
    assert location["physicalLocation"]["region"] == {"startLine": 3, "startColumn": 5, "endColumn": 9}
    for shown in (text(), github_report(report()), str(sarif())):
        assert "probed 4 more; proved 11 of 12 accesses" in shown


def test_github_gets_a_line_of_the_repository_for_a_fault_in_a_library():
    finding = replace(OVERRUN, related=(replace(FAULT, file="/elsewhere/library.py"),))
    assert github_report(report(finding)).startswith("::error file=a.py,line=7,")


def test_causes_that_share_a_place_are_all_shown():
    gap = Finding("unchecked", "unchecked", None, None, None, None, None, "one cause")
    assert all(cause in text(gap, replace(gap, message="another")) for cause in ("one cause", "another"))


def test_no_line_is_long_and_the_marks_stay_under_the_fault():
    source = "x = " + "a + " * 200 + "t[n]" + " + b" * 200
    place = replace(FAULT, source=source, column=805, end_column=809, message="why " * 100)
    advice = "words " * 16 + "then run `smemcheck check --update-baseline` " + "more " * 100
    lines = text(replace(OVERRUN, message="word " * 200, related=(place,), help=advice)).splitlines()
    assert max(map(len, lines)) <= 150
    at = next(number for number, line in enumerate(lines) if "t[n]" in line)
    assert lines[at].index("t[n]") == lines[at + 1].index("^^^^")
    assert any("`smemcheck check --update-baseline`" in line for line in lines)


def test_a_fix_is_a_diff_in_text_and_replacements_in_sarif(workspace):
    workspace.write("helpers.py", b"\xef\xbb\xbfdef f():\r\n    pass\r\n    t[n] = 0\r\n")
    finding = replace(OVERRUN, fix=Fix(False, (Edit("helpers.py", 3, 1, 4, 1, "    t[n - 1] = 0\r\n"),)))
    assert "make this edit, which may change results\n 3 -     t[n] = 0\n   +     t[n - 1] = 0\n\n" in text(finding)
    insertion = replace(OVERRUN, fix=Fix(True, (Edit("helpers.py", 3, 1, 3, 1, "    wait()\r\n"),)))
    assert "make this edit\n   +     wait()\n 3 |     t[n] = 0\n\n" in text(insertion)
    (change,) = sarif(finding)["results"][0]["fixes"][0]["artifactChanges"]
    region = {"startLine": 3, "startColumn": 1, "endLine": 4, "endColumn": 1}
    assert change["replacements"] == [{"deletedRegion": region, "insertedContent": {"text": "    t[n - 1] = 0\r\n"}}]


@pytest.mark.parametrize(
    "unsure", [kernel(forward=Pass(None, None)), kernel(forward=Pass(None, 64)), kernel(probed=True)]
)
def test_nothing_fits_whose_size_is_unknown_or_guessed(unsure):
    assert "fits" not in text(kernels=[unsure]) + explain_text(Explained(unsure), SETTINGS)
    assert ("guessed" in text(kernels=[unsure])) == unsure.probed
    assert "fits sm_86" in text(kernels=[kernel()])


def test_explain_gives_bounds_as_bounds_and_lists_doubts():
    sites = (AccessSite(Span("a.py", 4, "x = t[ids[i]]", 4, 13), "the index is data"), AccessSite(Span("a.py", 5)))
    shown = explain_text(Explained(kernel(forward=Pass(0, 0, static=Static(0, 32_768), accesses=sites))), SETTINGS)
    assert "0 to 32,768" in shown
    assert "at most 16" in shown
    assert "a.py:4: `t[ids[i]]`: the index is data" in shown
    assert "a.py:5" not in shown


def test_a_file_name_that_is_not_utf8():
    finding = replace(OVERRUN, file="caf\udce9.py", related=())
    assert json.loads(json_report(report(finding)).encode())["findings"][0]["file"] == "caf\udce9.py"
    assert sarif(finding)["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "caf%E9.py"


GPU_NAMES = {
    "sm_61": "GTX 1080 Ti|Tesla P40",
    "sm_72": "Jetson AGX Xavier|xavier-nx",
    "sm_75": "GTX 1660 Super|Quadro RTX 8000|Tesla T4|rtx2080ti",
    "sm_80": "NVIDIA A100-SXM4-80GB|A800|A30",
    "sm_86": "RTX A4000|a6000|RTX A6000|A10G|NVIDIA GeForce RTX 3060 Laptop GPU|RTX 30",
    "sm_89": "RTX 4070 Ti Super|RTX 4090 D|NVIDIA RTX 6000 Ada Generation|RTX 4000 SFF Ada|L40S",
    "sm_90": "NVIDIA H100 80GB HBM3|H100 PCIe|H200 NVL|H20|compute_90",
    "sm_100": "B200|sm_100f",
    "sm_107": "10.7",
    "sm_120": "RTX 5090|RTX PRO 6000|NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
}


@pytest.mark.parametrize("architecture", GPU_NAMES)
def test_products_as_people_and_drivers_name_them(architecture):
    assert {name for name in GPU_NAMES[architecture].split("|") if find_gpu(name).name != architecture} == set()


@pytest.mark.parametrize("name", ["RTX 6000", "super", "sm_86a", ""])
def test_a_name_that_fits_no_one_architecture_is_refused(name):
    with pytest.raises(UsageError, match="unknown GPU"):
        find_gpu(name)


def test_every_architecture_that_warp_compiles_for_is_known():
    import warp as wp

    wp.init()
    if not hasattr(wp, "get_cuda_supported_archs"):
        pytest.skip("this Warp does not list them")
    architectures = wp.get_cuda_supported_archs()
    assert [find_gpu(f"sm_{each}").arch for each in architectures] == list(architectures)


def test_a_fault_that_is_only_a_warning_keeps_its_room_among_missing_imports():
    def missing(at):
        message = f"importing f{at}.py stopped: ModuleNotFoundError: No module named 'library{at % 4}.part{at}'"
        return Finding("unchecked", "unchecked", None, None, None, f"f{at}.py", 1, message, (replace(FAULT, line=at),))

    race = replace(OVERRUN, rule="data-race", severity="warning", related=(FAULT,) * 6)
    shown = text(race, *map(missing, range(40)), *map(unreached, range(9)), kernels=[kernel()] * 30)
    assert len(shown.splitlines()) <= 40
    assert shown.rindex("No module named") < shown.index("warning[data-race]") < shown.index("help: shrink it")
    assert "(and in 9 more files)" in " ".join(shown.split())
