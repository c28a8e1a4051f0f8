"""The oracle against results that were measured without it, on an H100 for Warp 1.20.1 and 1.18.0."""

import pytest
import warp as wp

from tests.oracle.expectations import CASES, expectations

EXPECTED = expectations("warp")


@pytest.fixture(scope="module")
def measured(oracle):
    return oracle.measure_all(EXPECTED)


def forward_pass(measured, name):
    path = CASES / "warp" / f"{name}.py"
    if path not in measured:
        pytest.skip("no result for this Warp")
    return measured[path].passes["forward"]


@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: path.stem)
def test_oracle_sees_the_known_sizes_and_faults(measured, path):
    expected, measurement = EXPECTED[path], measured[path]
    assert measurement.failure is None
    assert measurement.faults == set(expected["errors"]) - {"over-limit"}
    assert measurement.passes.keys() == expected.keys() & {"forward", "backward"}
    for name, launch in measurement.passes.items():
        assert launch.requested == expected[name]["requested"]
        if path.stem == "helper_in_untaken_branch":
            assert 0 < launch.peak < expected[name]["needed"]
        else:
            assert launch.peak == expected[name]["needed"]


def test_overrun_into_a_neighbour_is_seen_although_it_stays_inside_the_request(measured):
    launch = forward_pass(measured, "view_renamed_before_other_tile")
    assert launch.overrun > 0
    assert launch.furthest <= launch.requested


def test_furthest_byte_is_the_last_element_of_the_strided_copy(measured):
    launch = forward_pass(measured, "view_renamed")
    grid_bytes, last_element = 32 * 32 * 4, 31 * 32 + 1
    assert launch.furthest == grid_bytes + (last_element + 1) * 4 > launch.requested


def test_scratch_that_only_the_cpu_allocates_is_counted_apart(measured):
    if not hasattr(wp.config, "enable_cpu_blocks"):
        pytest.skip("a block of one thread needs no scratch")
    launch = forward_pass(measured, "backward_enabled_per_kernel")
    assert launch.cpu_scratch > 0
    assert launch.peak == launch.requested


def test_kernel_that_does_not_build_is_a_failure_and_the_next_is_still_measured(oracle, tmp_path):
    good, bad = CASES / "warp" / "loop_unrolled.py", tmp_path / "bad.py"
    bad.write_text(good.read_text().replace("wp.tile_load", "wp.no_such_builtin"))
    assert "no_such_builtin" in oracle.measure(bad).failure
    assert oracle.measure(good).passes["forward"].peak > 0
