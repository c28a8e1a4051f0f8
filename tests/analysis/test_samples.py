"""The programs that users are shown as faulty and as fixed: the samples, and the examples of `smemcheck rule`."""

import pytest

from smemcheck.rule_support.rule import Example
from smemcheck.rules import all_rules
from tests.support import RELEASE, ROOT, Workspace, example_needs, rules_of_example

SAMPLES = {
    "block_preconditioner": "tile-overrun",
    "blocked_matmul": "over-limit",
    "class_scores": "divergent-barrier",
    "damped_hessian": "repeated-update",
    "heat_ring": "data-race",
    "long_exposure": "uninitialized-read",
    "native_reverse": "under-allocation",
    "path_length": "tile-overrun",
    "price_changes": "out-of-bounds",
    "rank_by_depth": "wrong-strides",
    "shared_bias": "tile-overrun",
    "signal_window": "dangling-view",
    "spring_forces": "under-allocation",
    "strip_ghost_cells": "misaligned-access",
    "unit_embeddings": "block-mismatch",
}
UNDER_ALLOCATED_ON = {
    "row_weights": (10, 19),
    "tone_curve": (10, 19),
    "smoothed_clamp": (10, 15),
    "step_limit": (16, 19),
}
WARP_RULES = {name: rule for name, rule in all_rules().items() if example_needs(rule) == "warp"}
# Those that need no options and no configuration can share one run.
PLAIN = {name: rule.example for name, rule in WARP_RULES.items() if rule.example[2:] == Example("", "")[2:]}

pytestmark = pytest.mark.skipif(RELEASE < (1, 14), reason="older releases lack some of the builtins")


def rules_by_file(report):
    found = {}
    for finding in report["findings"]:
        found.setdefault(finding["file"].removesuffix(".py"), set()).add(finding["rule"])
    return found


def test_each_faulty_sample_has_its_one_rule_and_each_twin_is_clean():
    folder = ROOT / "samples" / "warp"
    assert {path.name.removesuffix("_fixed.py") for path in folder.glob("*_fixed.py")} == {
        *SAMPLES,
        *UNDER_ALLOCATED_ON,
    }
    expected = {name: {rule} for name, rule in SAMPLES.items()}
    for name, (first, last) in UNDER_ALLOCATED_ON.items():
        if first <= RELEASE[1] <= last:
            expected[name] = {"under-allocation"}
    assert rules_by_file(Workspace(folder).report("check", ".", "--compile", "never")) == expected


def test_each_plain_example_has_its_finding_and_its_fixed_form_none(workspace):
    for name, example in PLAIN.items():
        workspace.write(f"{name.replace('-', '_')}.py", example.faulty)
        workspace.write(f"{name.replace('-', '_')}_fixed.py", example.fixed)
    assert rules_by_file(workspace.report("check", ".")) == {name.replace("-", "_"): {name} for name in PLAIN}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in WARP_RULES if name not in PLAIN])
def test_an_example_with_its_own_command_or_configuration(name, workspace):
    assert rules_of_example(WARP_RULES[name], workspace) == ([name], [])
