"""Safe fixes of generated programs give the intended numbers and gradients, on Warp's CPU blocks."""

import pytest

from tests.fixes.generated import campaign
from tests.support import RELEASE


@pytest.mark.skipif(RELEASE < (1, 20), reason="the programs use what Warp 1.20 has")
def test_safe_fixes_keep_the_meaning(tmp_path):
    outcomes = campaign.outcomes(campaign.generated(seed=0, count=60), tmp_path)
    assert [f"{each.verdict}{each.text}" for each in outcomes if each.is_wrong] == []
    same = [each for each in outcomes if each.verdict == campaign.SAME]
    assert len(same) >= 30 and sum(each.has_gradients for each in same) >= 10  # or refusing every fix would pass
