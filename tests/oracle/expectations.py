"""The measured results that are kept beside the case files."""

import json
from pathlib import Path

import warp as wp

CASES = Path(__file__).parents[1] / "cases"


def expectations(folder):
    """By path, for the installed Warp. A case that this version refuses to build has no entry."""
    by_case = json.loads((CASES / folder / "expected.json").read_text())
    return {
        CASES / folder / f"{name}.py": by_version[wp.config.version]
        for name, by_version in by_case.items()
        if wp.config.version in by_version
    }
