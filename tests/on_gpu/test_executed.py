"""A real GPU gives the numbers that `tests/execution` expects of the CPU."""

import numpy as np
import pytest

from tests.execution.harness import launch, load_kernel, sides_of
from tests.execution.test_faults import CASES
from tests.execution.test_snippets import SNIPPETS

# The sound twins of what is `unchecked` hold instructions that no GPU assembles.
TWINS = [each for each in CASES if each.values[0] != "unchecked"]


@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet(workspace, name):
    code, expected = SNIPPETS[name]
    np.testing.assert_allclose(launch(load_kernel(workspace, native=code)), expected, rtol=1e-5)


@pytest.mark.parametrize(("rule", "expected", "says", "parts"), TWINS)
def test_sound_twin(workspace, rule, expected, says, parts):
    _, sound = sides_of(parts)
    result = launch(load_kernel(workspace, **sound), backward=sound.get("backward", False))
    np.testing.assert_allclose(result, expected, rtol=1e-5)
