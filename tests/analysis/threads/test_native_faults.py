"""The static pass finds each fault of a native snippet, and nothing in its twin. `sanitize` confirms the table."""

import pytest

import smemcheck
from tests.analysis.threads.native_faults import FAULTS
from tests.execution.harness import BLOCKS, THREADS, Outcome, execute, load_kernel, needs_execution, sides_of
from tests.support import RELEASE

pytestmark = pytest.mark.skipif(RELEASE < (1, 20), reason="written in the language of Warp 1.20")


def assert_only_the_first_has_its_fault(name, faulty, sound):
    rule = name.partition(":")[0]
    assert rule in [each.rule for each in faulty.marked()], faulty.text()
    assert sound.findings == [], sound.text()


@pytest.mark.parametrize("name", FAULTS)
def test_the_static_pass(workspace, name):
    kernels = [load_kernel(workspace, **parts) for parts in sides_of(FAULTS[name])]
    reports = [smemcheck.analyze(each, THREADS, dim=[BLOCKS], compile="never") for each in kernels]
    assert_only_the_first_has_its_fault(name, *(Outcome(list(each.findings), None) for each in reports))


@needs_execution
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [each for each in FAULTS if "named barrier" not in each])
def test_execution_agrees(workspace, name):
    """Execution has no named barriers."""
    outcomes = [execute(workspace, **parts) for parts in sides_of(FAULTS[name])]
    assert_only_the_first_has_its_fault(name, *outcomes)
