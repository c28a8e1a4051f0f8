import json
import os
import runpy
import subprocess
import sys

import arithmetic
import attention
import gluon_kernels
import kernels
import matmuls
import pytest
import torch
import triton

from smemcheck.backends.triton import bounds


def floats(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="cuda")


def halves(*shape):
    return floats(*shape, dtype=torch.half)


def run_offset_wrap(dry, monkeypatch, rows):
    monkeypatch.setattr(sys, "argv", ["offset_wrap.py", str(rows)])
    with dry() as seen:
        runpy.run_module("offset_wrap")
    return seen


def test_the_largest_product_that_ran_on_an_h100_is_clean(dry, monkeypatch):
    seen = run_offset_wrap(dry, monkeypatch, 74899)
    assert len(seen.kernels) == 1 and not seen.escapes and not seen.noted("not checked")
    assert seen.noted("corner programs")


def test_one_more_row_wraps_as_it_did_on_an_h100(dry, monkeypatch):
    seen = run_offset_wrap(dry, monkeypatch, 74900)
    assert seen.distances == {"Y": (74899 * 28672 - 2**32) * 2}
    (finding,) = seen.out_of_bounds
    assert "before the start of `Y`" in finding.message and "tl.int64" in finding.help
    assert finding.related[0].source.strip().startswith("tl.store(Y")


@pytest.mark.parametrize("rows", [2**23 + 1, 9 * 2**21 + 5])
def test_a_wrap_names_the_multiplication_even_if_the_last_program_comes_round(dry, rows):
    with dry() as seen:
        kernels.row_sums[(rows,)](floats(rows, 256), floats(rows), 256, 256)
    (escape,) = seen.escapes
    assert escape.overflow.text.strip() == "start = row * stride"
    with dry() as seen:
        kernels.row_sums[(rows,)](floats(rows, 256), floats(rows), 256, 256, WIDE=True)
    assert not seen.escapes


def test_a_wrong_stride_is_caught_and_named(dry):
    with dry() as seen:
        kernels.row_sums[(10,)](floats(10, 200), floats(10), 256, 200)
    assert seen.distances == {"X": 9 * 56 * 4}
    (finding,) = seen.out_of_bounds
    assert "stride=256" in finding.help and "strides (200, 1)" in finding.related[0].message
    assert "wraps" not in finding.message


def test_a_grid_that_is_too_large_is_caught_in_an_atomic(dry):
    with dry() as seen:
        kernels.row_sums[(10,)](floats(10, 200), floats(9), 200, 200)
    assert [(each.kind, each.argument, each.distance, each.guard) for each in seen.escapes] == [
        ("atomic", "Sums", 4, "none")
    ]


@pytest.mark.parametrize(("masked", "distances"), [(True, {}), (False, {"X": 24 * 4, "Y": 24 * 2})])
def test_the_last_block_needs_its_mask(dry, masked, distances):
    with dry() as seen:
        kernels.copy[(8,)](floats(1000), halves(1000), 1000, MASKED=masked)
    assert seen.distances == distances


@pytest.mark.parametrize(("by", "distances"), [(-30, {}), (-31, {"X": -4}), (69, {}), (70, {"X": 4})])
def test_a_view_may_reach_all_of_its_storage(dry, by, distances):
    with dry() as seen:
        kernels.shifted[(1,)](floats(100)[30:40], floats(1), by)
    assert seen.distances == distances


def test_a_later_launch_of_the_same_specialisation_is_checked_too(dry):
    with dry() as seen:
        for n in (1024, 2048, 2048):
            kernels.copy[(n // 128,)](floats(1024), floats(2048), n)
    assert [each.distance for each in seen.escapes] == [4096]


def test_each_of_thousands_of_sizes_is_checked(dry):
    with dry() as seen:
        x, y = floats(3000), floats(1)
        for by in (*range(2999), 3000, 2999):
            kernels.shifted[(1,)](x, y, by)
    assert seen.distances == {"X": 4}


def test_launches_past_the_limit_are_unchecked(dry, monkeypatch):
    monkeypatch.setattr(bounds, "_STEP_BUDGET", 1000)
    with dry(gaps=1) as seen:
        for by in range(2, 15):
            kernels.shifted[(1,)](floats(100), floats(1), by)
    assert "launches of different sizes" in seen.all_gaps[0].message


@pytest.mark.parametrize(("programs", "iterations"), [(200, 1), (1, 100)])
def test_a_program_or_an_iteration_in_the_middle_is_checked(dry, programs, iterations):
    with dry() as seen:
        kernels.wraps_around[(programs,)](floats(37), iterations, 37)
        assert not seen.escapes
        kernels.wraps_around[(programs,)](floats(36), iterations, 37)
    assert seen.distances == {"X": 4}


@pytest.mark.parametrize(("programs", "iterations"), [(10**6, 1), (1, 10**6)])
def test_what_is_irregular_and_only_sampled_is_not_proved(dry, programs, iterations):
    with dry() as seen:
        kernels.wraps_around[(programs,)](floats(37), iterations, 37)
    assert ["only some" in site.doubt for site in seen.kernels[0].forward.accesses] == [True]


def test_an_empty_grid_touches_nothing(dry):
    with dry() as seen:
        kernels.copy[(0,)](floats(0), floats(0), 0, MASKED=False)
    assert len(seen.kernels) == 1 and not seen.escapes


def test_programs_that_return_early_touch_nothing(dry):
    with dry() as seen:
        kernels.returns_early[(64,)](floats(40), 40)
        assert not seen.escapes
        kernels.returns_early[(64,)](floats(40), 64)
    assert seen.distances == {"X": 24 * 4}


@pytest.mark.parametrize("kind", ["for", "down", "while"])
@pytest.mark.parametrize("short", [0, 1])
def test_the_last_iteration_of_a_long_loop_is_reached(dry, kind, short):
    iterations = 10**8
    with dry() as seen:
        kernels.walk[(1,)](floats(3 * (iterations - 1) + 1 - short), iterations, 3, kind)
    assert seen.distances == ({"X": 4} if short else {}) and not seen.noted("not checked")


def test_a_loop_that_cannot_be_skipped_is_walked_or_owned_up_to(dry):
    with dry() as seen:
        kernels.walk[(1,)](floats(99 * 100 // 2), 100, 0, "growing")
        assert seen.distances == {"X": 4} and not seen.noted("not checked")
    with dry(gaps=1) as seen:
        kernels.walk[(1,)](floats(2**31), 60_000, 0, "growing")
    assert not seen.escapes and seen.noted("not checked") == ["tl.store(X + at, 1.0)"]


def test_data_dependent_addresses_are_not_checked_but_their_neighbours_are(dry):
    with dry() as seen:
        kernels.gather[(1,)](floats(1), floats(50, dtype=torch.int64), floats(49), 50)
    assert seen.distances == {"Y": 4} and len(seen.noted("depends on data")) == 1


def test_nothing_behind_a_data_dependent_guard_is_proven(dry):
    with dry() as seen:
        kernels.guarded_by_data[(1,)](floats(4), floats(4, dtype=torch.int32), 1000)
    assert not seen.escapes and len(seen.noted("not checked")) == 4


def test_helpers_and_tuples_are_followed(dry):
    with dry() as seen:
        kernels.through_helpers[(1,)]((floats(5), floats(5)), 5)
    assert seen.distances == {"pair[0]": 4, "pair[1]": 8}
    assert seen.escapes[0].span.text.strip() == "return tl.load(X + at)"
    assert "peek(pair[0]" in seen.escapes[0].callers[0].text


def test_a_reinterpreted_tensor_keeps_its_storage(dry):
    with dry() as seen:
        kernels.shifted[(1,)](triton.reinterpret(floats(8, dtype=torch.int16), triton.language.float16), floats(1), 8)
    assert seen.distances == {"X": 2}


@pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="later releases drop block pointers")
@pytest.mark.parametrize(("checked", "distances"), [((0, 1), {}), ((1,), {"X": 8 * 50 * 4})])
def test_block_pointers(dry, checked, distances):
    with dry() as seen:
        kernels.block_copy[(3,)](floats(40, 50), floats(40, 50), 40, 50, 50, checked)
    assert seen.distances == distances


def test_ragged_transposed_and_sliced_products_raise_no_alarm(dry):
    with dry() as seen:
        matmuls.multiply(halves(1000, 500), halves(777, 500).T)
        matmuls.multiply(halves(1100, 600)[100:, 88:], halves(1, 768).expand(512, 768))
    assert len(seen.kernels) == 4 and not seen.escapes and not seen.noted("not checked")


def test_configs_that_share_a_fault_give_one_finding(dry):
    with dry() as seen:
        matmuls.multiply(halves(1000, 512), halves(512, 768), am=528)
    assert [each.distance for each in seen.escapes] == [999 * 16 * 2] * 2 and len(seen.out_of_bounds) == 1


@pytest.mark.parametrize("gpu", ["sm_86", "sm_90"])
@pytest.mark.parametrize(("rows", "distances"), [(4000, {}), (4016, {"A": 16 * 512 * 2, "C": 16 * 768 * 2})])
def test_descriptors_are_trusted_only_as_far_as_their_storage(dry, gpu, rows, distances):
    with dry(gpu) as seen:
        matmuls.multiply_by_descriptor(halves(4000, 512), halves(512, 768), halves(4000, 768), rows)
    assert seen.distances == distances and not seen.noted("not checked")


@pytest.mark.parametrize(("length", "distances"), [(1024, {}), (1000, {"Peaks": 24 * 4, "Out": 24 * 64 * 2})])
def test_attention_without_masks_needs_whole_blocks(dry, length, distances):
    with dry() as seen:
        attention.attend(length)
    assert seen.distances == distances and not seen.noted("not checked")


def test_gluon(dry):
    with dry() as seen:
        gluon_kernels.staged[(2,)](floats(2000), floats(1999), 2000, 1024)
    assert seen.distances == {"Y": 4} and seen.kernels[0].forward.needed == 4096


@pytest.mark.exhaustive
def test_integer_arithmetic_agrees_with_tritons_interpreter(dry):
    script = [sys.executable, "-W", "ignore", arithmetic.__file__]
    truth = json.loads(subprocess.check_output(script, env={**os.environ, "TRITON_INTERPRET": "1"}))
    for which, expected in enumerate(truth):
        for (a, b), (low, high) in zip(arithmetic.INPUTS, expected, strict=True):
            with dry() as seen:
                arithmetic.expressions[(1,)](floats(0, dtype=torch.int8), a, b, which, True)
            assert seen.distances == {"Out": low if -low > high + 1 else high + 1}, (which, a, b)
