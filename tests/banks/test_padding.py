import pytest

import smemcheck
from smemcheck.fixes.source import Unfixable
from tests.banks.paddings import LOAD, USES, assert_padding_keeps_the_results, kernel_text, padded
from tests.execution.harness import needs_execution


@needs_execution
@pytest.mark.slow
@pytest.mark.parametrize("use", USES)
def test_numbers_and_gradients_stay_on_the_cuda_branches(workspace, use):
    with smemcheck.sanitize():
        assert_padding_keeps_the_results(workspace, use, elements=1)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (LOAD + "wp.tile_cholesky_inplace(t)", "`wp.tile_cholesky_inplace` may need a dense tile"),
        (LOAD + "view = wp.tile_transpose(t)\nwp.tile_reshape(view, (256,))", "`wp.tile_reshape` may need"),
        (LOAD + "wp.tile_sort(t[0, :], t[1, :])", "`wp.tile_sort` may need"),
        (LOAD + "wp.tile_store(dst, doubled(t))", "its use on line"),
        (LOAD + "copy = t", "its use on line"),
        (LOAD + "t = t * 2.0", "used for other tiles too"),
        ("t = wp.tile_matmul(src, src)", "neither loaded nor filled"),
    ],
)
def test_a_tile_that_may_have_to_be_dense_is_left(workspace, body, reason):
    with pytest.raises(Unfixable, match=reason):
        padded(workspace, kernel_text(body), 1)
