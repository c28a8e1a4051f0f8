"""`--fix --unsafe-fixes` on every faulty sample and case, and the numbers that each then gives on a GPU.

Each takes a compile, so run it with `-n auto`.
"""

import pytest

from tests.analysis.test_samples import UNDER_ALLOCATED_ON
from tests.fixes.programs import THREAD_FAULTS, assert_right_numbers, faulty_cases, faulty_samples, fix_copies
from tests.support import RELEASE

pytestmark = pytest.mark.skipif(RELEASE < (1, 20), reason="the lists are those of Warp 1.20")

LEFT_TO_THE_AUTHOR = {
    *("path_length", "price_changes", "unit_embeddings", "limit_backward_only", "limit_static_tips_over"),
    *("assign_past_end", "scatter_past_end", "view_past_end", "overrunning_view_of_popped_frame"),
    *("generic_helper_keeps_first_shape", "grad_of_shared_tile_argument", "param_annotated_with_strides"),
    *("loop_reassigns_shared_tile", "loop_reassigns_view", "view_from_loop_used_after_it"),
    *("sort_broadcast_values", "stride_broadcast_to_lower_rank", "view_renamed_before_other_tile"),
    *("block_cholesky_few_threads", "block_fft_does_not_divide", "block_partial_last_block"),
    *("index_column_into_next_row", "index_constant_arithmetic", "index_helper_block_number"),
    *("index_lane_rounded_up", "index_load_before_array", "index_loop_next_element"),
    *("index_return_off_by_one", "index_view_past_last_column"),
}
# The samples that are left out are faulty only on older releases.
PROGRAMS = [each for each in (THREAD_FAULTS, *faulty_samples(), *faulty_cases()) if each.stem not in UNDER_ALLOCATED_ON]


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_program_is_fixed_and_gives_the_right_numbers_unless_only_its_author_can_fix_it(workspace, path):
    left, fixed = fix_copies(workspace, [path])[path.name], workspace.folder / path.name
    if path.stem in LEFT_TO_THE_AUTHOR:
        assert left and all("only the author can decide" in each["help"] for each in left), left
    else:
        assert (left, fixed.read_bytes() != path.read_bytes()) == ([], True)
        assert_right_numbers(fixed, path, "cuda:0")
