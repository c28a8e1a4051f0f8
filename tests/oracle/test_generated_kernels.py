"""smemcheck against the oracle on kernels that nobody wrote. campaign.py does the same at length."""

import hypothesis
import pytest
import warp as wp

from tests.oracle.expectations import CASES
from tests.oracle.generator.cases import SETTINGS, cases, sample, tile_builtins
from tests.oracle.generator.operations import OPERATIONS
from tests.oracle.generator.structures import ANYWHERE, WITH_ARGUMENTS
from tests.oracle.properties import analyze, disagreements

pytestmark = pytest.mark.skipif(
    not hasattr(wp.config, "enable_cpu_blocks"), reason="generated kernels need whole blocks on the CPU (Warp 1.18)"
)

BUILTINS = tile_builtins()
# Tile builtins that the generator leaves out on purpose, each with its reason.
EXCLUDED = {}


def simplest(using):
    settings = hypothesis.settings(SETTINGS, phases=[hypothesis.Phase.generate], derandomize=True)
    return hypothesis.find(cases(BUILTINS, using), lambda case: True, settings=settings)


def in_groups(names, size):
    return [names[start : start + size] for start in range(0, len(names), size)]


def found_wrong(measured):
    problems = {path: disagreements(analyze(path), result) for path, result in measured.items()}
    return [f"{wrong}\n{path.read_text()}" for path, wrong in problems.items() if wrong]


@pytest.fixture(scope="module")
def one_of_everything(oracle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_of_everything")
    operations = [name for name in OPERATIONS if name in BUILTINS]
    groups = in_groups(operations, 12) + in_groups([*ANYWHERE, *WITH_ARGUMENTS], 4)
    return oracle.measure_all(simplest(group).save(folder) for group in groups)


def test_every_tile_builtin_is_called_by_a_kernel_that_ran(one_of_everything):
    assert [result.failure for result in one_of_everything.values() if result.failure] == []
    called = {name for result in one_of_everything.values() for name in result.builtins}
    assert BUILTINS - called - EXCLUDED.keys() == set()


def test_smemcheck_agrees_on_every_builtin_and_structure(one_of_everything):
    assert found_wrong(one_of_everything) == []


def test_smemcheck_agrees_on_random_kernels(oracle, tmp_path):
    measured = oracle.measure_all(case.save(tmp_path) for case in sample(cases(BUILTINS), seed=0, count=16))
    assert not [path.read_text() for path, result in measured.items() if result.crashed]
    ran = {path: result for path, result in measured.items() if not result.failure}
    assert len(ran) > len(measured) / 2  # Warp refuses some, but a generator that rots must not pass
    assert found_wrong(ran) == []


@pytest.mark.parametrize(
    ("analyzed", "run", "complaints"),
    [
        ("view_past_end_fixed", "view_past_end", {"missed"}),
        ("view_past_end", "view_past_end_fixed", {"false error"}),
        ("view_past_end_fixed", "sort_reversed_fixed", {"needed is below the peak", "wrong request"}),
        ("sort_reversed_fixed", "view_past_end_fixed", {"needed is above the peak", "wrong request"}),
    ],
)
def test_report_on_another_kernel_is_a_disagreement(oracle, analyzed, run, complaints):
    report, measurement = analyze(CASES / "found" / f"{analyzed}.py"), oracle.measure(CASES / "found" / f"{run}.py")
    assert {problem.split(":")[0] for problem in disagreements(report, measurement)} == complaints
