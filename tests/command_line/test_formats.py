import json
import os
import urllib.parse
from pathlib import Path

import jsonschema
import pytest

from tests.support import FAULTY, SOUND, Workspace

ODD_NAME = "a, b: 100%.py"


@pytest.mark.slow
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


def test_github_commands_are_escaped_and_name_the_faulty_line_from_the_root(workspace):
    workspace.write(f"pkg/{ODD_NAME}", FAULTY)
    annotation, summary = Workspace(workspace.folder / "pkg").run("check", "--format", "github").stdout.splitlines()
    assert annotation.startswith("::error file=pkg/a%2C b%3A 100%25.py,line=8,title=smemcheck tile-overrun::")
    assert "%0Ahelp: " in annotation
    assert "checked 1 of 1" in summary


@pytest.fixture(scope="module")
def sarif(tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    (root / ".git").mkdir()
    package = Workspace(root / "pkg")
    package.write(ODD_NAME, FAULTY)
    package.write("broken.py", "import warp\n@warp.kernel\ndef (")
    (root / "empty").mkdir()
    assert package.run("check", "--format", "sarif", "--output", "report.sarif").stdout == ""
    without_place = Workspace(root / "empty").run("check", "--format", "sarif").stdout
    return json.loads((package.folder / "report.sarif").read_text()), json.loads(without_place)


def places_in(document):
    (run,) = document["runs"]
    places = []
    for result in run["results"]:
        (location,) = (each["physicalLocation"] for each in result["locations"])
        rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"]
        places.append((rule, location["artifactLocation"]["uri"], location["region"]["startLine"]))
    return places


def test_every_sarif_result_has_a_place_from_the_root(sarif):
    odd = urllib.parse.quote(f"pkg/{ODD_NAME}")
    assert places_in(sarif[0]) == [("tile-overrun", odd, 8), ("unchecked", "pkg/broken.py", 3)]
    assert places_in(sarif[1]) == [("unchecked", "empty/pyproject.toml", 1)]


def test_sarif_calls_a_run_failed_only_if_it_checked_nothing(sarif):
    assert [each["runs"][0]["invocations"][0]["executionSuccessful"] for each in sarif] == [True, False]


def test_sarif_is_valid_by_the_official_schema(sarif):
    if not (schema := os.environ.get("SMEMCHECK_SARIF_SCHEMA")):
        pytest.skip("SMEMCHECK_SARIF_SCHEMA does not name OASIS's sarif-schema-2.1.0.json")
    for document in sarif:
        jsonschema.validate(document, json.loads(Path(schema).read_text()), format_checker=jsonschema.FormatChecker())
