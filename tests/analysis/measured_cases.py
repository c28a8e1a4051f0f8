"""The measured cases, and where a report differs from them."""

import json

import pytest
from packaging.version import Version

from tests.support import CASES, NEWEST_MEASURED, WARP, Workspace

FOLDERS = [CASES, CASES.parent / "found"]


def measured(folder, version=WARP):
    """By case, what was measured on this Warp. Only an older release may go without."""
    everything = json.loads((folder / "expected.json").read_text())
    cases = {name: by_version[version] for name, by_version in everything.items() if version in by_version}
    if cases:
        return cases
    if Version(version) >= Version(NEWEST_MEASURED):
        pytest.fail(f"no case is measured on Warp {version}: measure them, and raise NEWEST_MEASURED")
    pytest.skip(f"these cases were not measured on Warp {version}")


def differences(folder, cases, *, with_static):
    """By case and figure, what smemcheck found and what was measured."""
    mode = "always" if with_static else "auto"
    report = Workspace(folder).report("check", "--gpu", "sm_90", "--compile", mode, *(f"{name}.py" for name in cases))
    wrong = {}
    for name, expected in cases.items():
        (row,) = [each for each in report["kernels"] if each["file"] == f"{name}.py" and each["name"] == "kernel"]
        mine = [each for each in report["findings"] if each["file"] == f"{name}.py" and each["kernel"] == "kernel"]
        pairs = {
            "errors": (sorted({each["rule"] for each in mine if each["severity"] != "warning"}), expected["errors"])
        }
        for direction in ("forward", "backward"):
            for key, value in expected.get(direction, {}).items():
                if key != "static":
                    pairs[direction, key] = (row[direction][key], value)
                elif with_static:
                    pairs[direction, key] = (row[direction]["gpus"]["sm_90"]["static"], value)
        wrong |= {(name, key): (found, value) for key, (found, value) in pairs.items() if found != value}
    return wrong
