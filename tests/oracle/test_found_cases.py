"""The smallest example of each fault that the oracle brought to light, and a `_fixed` twin with its workaround."""

import pytest

from tests.oracle.expectations import expectations
from tests.oracle.properties import analyze

EXPECTED = expectations("found")
each_case = pytest.mark.parametrize("path", EXPECTED, ids=lambda path: path.stem)
# The CPU multiplies with the argument's real strides. MathDx is built for the annotation's.
ONLY_ON_A_GPU = {"matmul_of_broadcast_param"}


@pytest.fixture(scope="module")
def measured(oracle):
    return oracle.measure_all(EXPECTED)


def expected_sizes(path):
    passes = {name: EXPECTED[path][name] for name in ("forward", "backward") if name in EXPECTED[path]}
    return {name: (sizes["requested"], sizes["needed"]) for name, sizes in passes.items()}


@each_case
def test_smemcheck_reports_what_was_measured(path):
    report = analyze(path)
    rows = {name: getattr(report.kernels[0], name) for name in expected_sizes(path)}
    assert sorted({finding.rule for finding in report.findings}) == EXPECTED[path]["errors"]
    assert {name: (row.requested, row.needed) for name, row in rows.items()} == expected_sizes(path)


@each_case
def test_expectation_still_matches_a_run(measured, path):
    measurement, errors = measured[path], set(EXPECTED[path]["errors"])
    assert {name: (p.requested, p.peak) for name, p in measurement.passes.items()} == expected_sizes(path)
    if measurement.null_access:
        assert errors
    elif path.stem not in ONLY_ON_A_GPU:
        assert measurement.faults == errors
    assert not (errors and path.stem.endswith("_fixed"))
