"""The cases that were measured on a GPU: each fault is caught, and each sound twin gives its numbers."""

import json

import numpy as np
import pytest

import smemcheck
from tests.execution.harness import needs_execution
from tests.support import ROOT, WARP, load

pytestmark = [needs_execution, pytest.mark.exhaustive]
FOLDER = ROOT / "tests" / "cases"
CASES = {
    f"{kind}/{name}": row
    for kind in ("threads", "blocks")
    for name, row in json.loads((FOLDER / kind / "expected.json").read_text()).items()
    if row["warp"] == WARP
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case, expected = load(FOLDER / f"{name}.py"), CASES[name]
    if not expected["rules"]:
        with smemcheck.sanitize(strict=True):
            np.testing.assert_allclose(case.launch("cuda:0").numpy(), case.expected(), rtol=1e-4, atol=1e-3)
        return
    with pytest.raises(smemcheck.SharedMemoryError) as caught, smemcheck.sanitize(strict=True):
        case.launch("cuda:0")
    findings = [each for each in caught.value.report.findings if each.rule in expected["rules"]]
    assert {expected["line"], *expected.get("also", [])} & {place.line for each in findings for place in each.related}
