"""Each file in this package defines one rule as `RULE`, and nothing else needs to know of it."""

import functools
import importlib
import pkgutil

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.rule_support.rule import Evidence, Rule


@functools.cache
def all_rules() -> dict[str, Rule]:
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    return {module.RULE.name: module.RULE for module in modules}


def diagnose(evidence: Evidence) -> list[Diagnostic]:
    evidence = evidence._replace(rule_names=list(all_rules()))
    return [diagnostic for rule in all_rules().values() for diagnostic in rule.check(evidence)]
