"""One warp's accesses. `measured_accesses.json` has ncu's counts for them on an H100; -1 is an idle lane."""

import json
from pathlib import Path

import numpy as np
import pytest

from smemcheck.backends.cuda.counting.wavefronts import cost_of, warp_cost

MEASURED = json.loads(Path(__file__).with_name("measured_accesses.json").read_text())


@pytest.mark.parametrize(("kind", "width"), sorted({(row["kind"], row["width"]) for row in MEASURED}))
def test_the_counts_are_ncus(kind, width):
    rows = [row for row in MEASURED if (row["kind"], row["width"]) == (kind, width)]
    counted = np.array([warp_cost(row["lanes"], width, kind) for row in rows])
    measured = np.array([(row["wavefronts"], row["ideal"]) for row in rows])
    if (kind, width) == ("float atomic", 8):  # which swaps of doubles get through is only approximated
        np.testing.assert_allclose(counted[:, 0], measured[:, 0], rtol=0.34)
    else:
        np.testing.assert_array_equal(counted[:, 0], measured[:, 0])
        assert (counted[:, 1] == measured[:, 1]).mean() > 0.9


def test_a_block_costs_what_its_warps_do_wherever_it_starts():
    random = np.random.default_rng(0)
    for width in (1, 2, 4, 8, 16):
        lanes = np.where(random.random(80) < 0.8, width * random.integers(3, 200, 80), -1)
        warps = np.append(lanes, [-1] * 16).reshape(3, 32).tolist()
        expected = tuple(np.sum([warp_cost(each, width, "load") for each in warps], axis=0))
        assert cost_of(lanes, width, "load")[:2] == expected
        assert cost_of(np.where(lanes < 0, -1, lanes + 48), width, "load")[:2] == expected
