"""One call from files to findings, for the PTX tests and those that need nvcc."""

from pathlib import Path
from typing import NamedTuple

from smemcheck.backends.cuda.inputs import check
from smemcheck.config.settings import CudaSettings, Settings
from smemcheck.model.gpus import find_gpus
from smemcheck.model.outcome import Outcome
from smemcheck.model.report import Finding
from smemcheck.rule_support.rule import Evidence
from smemcheck.rules import diagnose

FIXTURES = Path(__file__).parent / "fixtures"
HEADER = ".version 8.8\n.target sm_90\n.address_size 64\n"
REGISTERS = ".reg .pred %p<9>; .reg .b32 %r<9>; .reg .b64 %rd<9>;\n"


class Result(NamedTuple):
    kernels: list
    findings: list
    gaps: list
    notes: list

    @property
    def kernel(self):
        (only,) = self.kernels
        return only

    @property
    def verdict(self):
        return [finding.rule for finding in self.findings] + ["unchecked"] * len(self.gaps)

    def about(self, name):
        kernels = [kernel for kernel in self.kernels if kernel.name == name]
        findings = [finding for finding in self.findings if finding.kernel == name]
        return Result(kernels, findings, [gap for kernel in kernels for gap in kernel.gaps], [])


def analyze(*paths, gpus=(), cache=False, timeout=None, **cuda):
    settings = Settings(gpus=find_gpus(gpus), cache=cache, cuda=CudaSettings(**cuda))
    outcome = Outcome()
    check([str(path) for path in paths], settings, outcome, 2, timeout)
    diagnostics = diagnose(Evidence(outcome.kernels, settings))
    findings = [Finding.of(each) for each in diagnostics if each.rule != "unchecked"]
    gaps = outcome.gaps + [gap for kernel in outcome.kernels for gap in kernel.gaps]
    return Result(outcome.kernels, findings, gaps, outcome.notes)


def entry(body="", parameters="", name="k", tuning=""):
    return f".visible .entry {name}({parameters}) {tuning}\n{{\n{REGISTERS}{body}\nret;\n}}\n"
