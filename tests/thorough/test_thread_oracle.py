"""smemcheck's static pass against the execution of generated programs."""

import shutil
import sys

import pytest

from tests.oracle.threads import batches, campaign, verdicts
from tests.oracle.threads.generator.programs import programs
from tests.oracle.workers import in_fork
from tests.support import RELEASE

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or RELEASE < (1, 20) or not shutil.which("cc"), reason="needs Linux, Warp 1.20 and cc"
)
COUNT = 160


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    batches.prepare()
    return in_fork(lambda: campaign.measure_programs(programs(seed=0, count=COUNT), folder), 900)


def categories(row, findings):
    return [each.category for each in verdicts.disagreements(row, findings)]


def test_generated_programs_run_and_about_half_are_faulty_in_many_ways(rows):
    faulty = [row for row in rows.values() if row["faults"]]
    assert len(rows) == COUNT
    assert [row["failure"] for row in rows.values() if "failure" in row] == []
    assert 0.35 * COUNT < len(faulty) < 0.6 * COUNT
    assert {"data-race", "divergent-barrier", "tile-overrun", "uninitialized-read", "wrong-gradient"} <= {
        row["faults"][0]["rule"] for row in faulty
    }


def test_no_finding_is_false_and_few_faults_are_missed(rows):
    wrong = [each for row in rows.values() for each in verdicts.disagreements(row, row["findings"])]
    assert [each for each in wrong if each.category not in ("missed", "only an effect")] == []
    assert len(wrong) < 0.15 * COUNT


def test_the_command_line_has_the_findings_of_the_launch(rows, tmp_path):
    paths = [each.save(tmp_path) for each in programs(seed=0, count=20)]
    reported = {name: {each["rule"] for each in found} for name, found in verdicts.findings_of(paths, "run").items()}
    assert reported == {path.name: {each["rule"] for each in rows[path.name]["findings"]} for path in paths}


def test_findings_of_the_twin_are_a_disagreement(rows):
    pairs = [(row, rows[name.replace("_b.py", "_a.py")]) for name, row in rows.items() if name.endswith("_b.py")]
    faulty, sound = next(
        (one, twin) for one, twin in pairs if not twin["faults"] and "error" in {e["severity"] for e in one["findings"]}
    )
    assert "false error" in categories(sound, faulty["findings"])
    assert categories(faulty, sound["findings"]) == ["missed"]
