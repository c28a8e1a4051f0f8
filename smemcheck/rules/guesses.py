"""Telling that two kernels, made with different guessed arguments, have the same fault."""

from smemcheck.config.settings import Settings
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Kernel
from smemcheck.rule_support.rule import Evidence
from smemcheck.rules import diagnose


def fault_of(diagnostic: Diagnostic) -> str:
    """Its rule, pass and faulty line, but none of its figures."""
    line = diagnostic.labels[0].span if diagnostic.labels else ""
    return f"{diagnostic.rule} {diagnostic.direction} {line}"


def faults_in(kernel: Kernel, settings: Settings) -> set[str]:
    return {fault_of(each) for each in diagnose(Evidence([kernel], settings))}
