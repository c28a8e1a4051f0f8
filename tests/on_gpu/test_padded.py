"""Padding keeps a kernel's numbers and gradients on a real GPU, where MathDx makes the products."""

import pytest

from tests.banks.paddings import USES, assert_padding_keeps_the_results


@pytest.mark.parametrize("elements", [1, 4])
@pytest.mark.parametrize("use", USES)
def test_numbers_and_gradients_stay(workspace, use, elements):
    assert_padding_keeps_the_results(workspace, use, elements)
