"""The oracle for threads against cases that an H100 measured, and smemcheck against the oracle on generated ones."""

import json

import pytest

from tests.oracle.conftest import thread_oracle  # noqa: F401
from tests.oracle.expectations import CASES
from tests.oracle.launches import import_case
from tests.oracle.threads import campaign, verdicts
from tests.oracle.threads.generator.programs import programs

FOLDER = CASES / "threads"
KINDS = ("align", "barrier", "block_partial", "index", "race", "stride_broadcast", "stride_reshape", "uninit")
USES_A_SOLVER = "align_cholesky_odd_view_ok"
EXPECTED = {
    name: row
    for name, row in json.loads((FOLDER / "expected.json").read_text()).items()
    if name.startswith(KINDS) and row["warp"] == "1.20.1" and name != USES_A_SOLVER
}
SLICE = 64
MAY_BE_MISSED = {
    "seed0_0003_b.py": "the lanes that have not returned hold the whole tile",
    "seed0_0010_b.py": "the lanes that have not returned hold the whole tile",
    "seed0_0030_b.py": "the lanes that have not returned hold the whole tile",
    "seed0_0015_b.py": "the loop's count is loaded",
    "seed0_0022_b.py": "both conditions are loaded",
    "seed0_0060_b.py": "only the last block loses lanes",
}

# Warp merges the two views into a tile of 48 B that keeps the strides (6, 1), so its last row lies in `after`.
STRAYS_INTO_THE_NEXT_TILE = """
import warp as wp

BLOCK_DIM = 32


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    grid = wp.tile_load(src, shape=(4, 6), storage="shared")
    part = wp.tile_view(grid, offset=(0, 0), shape=(3, 3))
    if src[0, 0] > 0.0:
        part = wp.tile_view(grid, offset=(0, 3), shape=(3, 3))
    after = wp.tile_load(src, shape=(4, 6), storage="shared")
    wp.tile_store(dst, after)


def launch(device):
    src, dst = wp.ones((4, 6), dtype=float, device=device), wp.zeros((4, 6), dtype=float, device=device)
    wp.launch_tiled(kernel, dim=[1], inputs=[src, dst], block_dim=BLOCK_DIM, device=device)
    return dst
"""


@pytest.fixture(scope="module")
def measured(thread_oracle):  # noqa: F811
    paths = [FOLDER / f"{name}.py" for name in [*EXPECTED, USES_A_SOLVER]]
    return {path.stem: result for path, result in thread_oracle.measure_all(paths)}


def test_first_fault_is_the_one_that_the_gpu_showed(measured):
    faulty = {name: row["rules"] for name, row in EXPECTED.items() if row["rules"]}
    first = {name: [fault["rule"] for fault in measured[name]["faults"]][:1] for name in faulty}
    assert len(faulty) >= 32
    assert {name: rule for name, rule in first.items() if not set(rule) & set(faulty[name])} == {}


def test_sound_cases_have_no_fault_and_give_the_right_numbers(measured):
    sound = [name for name, row in EXPECTED.items() if not row["rules"]]
    assert len(sound) >= 33
    for name in sound:
        meant = import_case(FOLDER / f"{name}.py").expected().sum(dtype=float)
        assert measured[name] == {"faults": [], "total": pytest.approx(meant, rel=1e-5)}, name


def test_builtin_with_other_barriers_on_the_cpu_is_refused_and_spoils_no_other_case(measured):
    failures = {name: result["failure"] for name, result in measured.items() if "failure" in result}
    assert list(failures) == [USES_A_SOLVER]
    assert "does not follow tile_cholesky" in failures[USES_A_SOLVER]


def test_access_that_strays_into_the_next_tile_is_an_overrun(thread_oracle, tmp_path):  # noqa: F811
    path = tmp_path / "strays.py"
    path.write_text(STRAYS_INTO_THE_NEXT_TILE)
    [(_, result)] = thread_oracle.measure_all([path])
    assert [fault["rule"] for fault in result["faults"]][:1] == ["tile-overrun"]


@pytest.fixture(scope="module")
def generated(thread_oracle, tmp_path_factory):  # noqa: F811
    """Each program's measurement, and its findings from `smemcheck run`."""
    folder = tmp_path_factory.mktemp("generated")
    campaign.measure_programs(thread_oracle, programs(seed=0, count=SLICE, block_dims=[64]), folder)
    rows = campaign.rows_that_ran(folder)
    return rows, verdicts.findings_of([folder / name for name in rows], "run")


def test_generated_programs_run_and_about_half_are_faulty_in_many_ways(generated):
    rows, _ = generated
    faulty = [row for row in rows.values() if row["faults"]]
    assert len(rows) == SLICE
    assert 0.35 * SLICE < len(faulty) < 0.55 * SLICE
    assert len({row["faults"][0]["rule"] for row in faulty}) >= 6


def test_smemcheck_finds_the_measured_faults_and_no_others(generated):
    rows, findings = generated
    wrong = [each for name, row in rows.items() for each in verdicts.disagreements(row, findings[name])]
    assert [each for each in wrong if each.category != "missed" or each.program not in MAY_BE_MISSED] == []


def test_findings_of_the_twin_are_a_disagreement(generated):
    rows, findings = generated
    faulty = next(name for name in rows if any(each["severity"] == "error" for each in findings[name]))
    sound = faulty.replace("_b.py", "_a.py")
    assert "false error" in {each.category for each in verdicts.disagreements(rows[sound], findings[faulty])}
    assert [each.category for each in verdicts.disagreements(rows[faulty], findings[sound])] == ["missed"]
