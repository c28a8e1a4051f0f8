import json
import urllib.parse

import sarif_pydantic

from tests.support import FAULTY, SOUND

ODD_NAME = "a, b: 100%.py"


def test_json_has_the_documented_fields_and_a_fixed_order(workspace):
    workspace.write("b.py", FAULTY + "print('chatter')\n")
    workspace.write("a.py", SOUND)
    report = workspace.report("check", "--gpu", "h100", "--block-dim", "64")
    assert report == workspace.report("check", "b.py", "--gpu", "sm_90", "a.py", "--block-dim", "64", "--no-cache")
    row, finding = report["kernels"][0], report["findings"][0]
    assert (report["schema"], report["ok"], report["status"]) == (1, False, 1)
    expected = {
        "name": "stage",
        "file": "a.py",
        "line": 7,
        "backend": "warp",
        "block_dim": 64,
        "arguments": {},
        "backward": None,
    }
    assert row.items() >= expected.items()
    assert (
        row["forward"]["gpus"]["sm_90"].items()
        >= {"static": 256, "static_exact": False, "limit": 232448, "fits": True}.items()
    )
    expected = {
        "rule": "tile-overrun",
        "severity": "error",
        "kernel": "strip",
        "pass": "forward",
        "gpu": None,
        "line": 5,
    }
    assert finding.items() >= expected.items()


def test_github_commands_are_escaped(workspace):
    workspace.write(ODD_NAME, FAULTY)
    annotation, summary = workspace.run("check", "--format", "github").stdout.splitlines()
    assert annotation.startswith("::error file=a%2C b%3A 100%25.py,line=5,title=smemcheck tile-overrun::")
    assert "%0Ahelp: " in annotation
    assert "checked 1 of 1" in summary


def test_sarif(workspace):
    workspace.write(ODD_NAME, FAULTY)
    workspace.write("broken.py", "def (")
    assert workspace.run("check", "--format", "sarif", "--output", "report.sarif").stdout == ""
    document = json.loads((workspace.folder / "report.sarif").read_text())
    (run,) = sarif_pydantic.Sarif.model_validate(document).runs
    assert [run.tool.driver.rules[each.rule_index].id for each in run.results] == ["tile-overrun", "unchecked"]
    location = run.results[0].locations[0].physical_location
    assert location.artifact_location.uri == urllib.parse.quote(ODD_NAME)
    assert location.region.start_line == 5
