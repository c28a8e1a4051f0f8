"""`--fix --unsafe-fixes` on every faulty sample and case, and the numbers that each then gives on a GPU.

Each takes a compile, so run it with `-n auto`.
"""

import pytest

from tests.fixes.programs import (
    THREAD_FAULTS,
    assert_fixed_or_left,
    assert_right_numbers,
    faulty_cases,
    faulty_samples,
    fix_copies,
)


@pytest.mark.parametrize("path", [THREAD_FAULTS, *faulty_samples(), *faulty_cases()], ids=lambda path: path.stem)
def test_a_fixed_program_gives_the_right_numbers(workspace, path):
    left = fix_copies(workspace, [path])[path.name]
    if assert_fixed_or_left(workspace.folder / path.name, path, left):
        assert_right_numbers(workspace.folder / path.name, path, "cuda:0")
