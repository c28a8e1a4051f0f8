"""This module makes one entry for each faulty line, however many kernels, argument sets and GPUs hit it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from smemcheck.model.report import REFUSED, Finding
from smemcheck.report.prose import counted, some_of


class Group(NamedTuple):
    finding: Finding  # stands for them all
    others: tuple[Finding, ...] = ()

    @property
    def remarks(self) -> list[str]:
        """Return what follows the message in every format."""
        remarks = [f"note: {self._repeats()}"] if self.others else []
        if self.finding.help:
            remarks.append(f"help: {self.finding.help}")
        return remarks

    def _repeats(self) -> str:
        first = self.finding
        if files := [each.file or "" for each in self.others if _missing_module(each) and each.file != first.file]:
            return f"the same module is missing for {some_of(files)}"
        differences = []
        # Factories tend to give all their kernels one name.
        kernels = [
            f"`{each.kernel}` at {each.file}:{each.line}" if each.kernel == first.kernel else f"`{each.kernel}`"
            for each in self.others
            if each.kernel and (each.kernel, each.file, each.line) != (first.kernel, first.file, first.line)
        ]
        if kernels:
            differences.append(f"in {some_of(kernels)}")
        if passes := [each.pass_ for each in self.others if each.pass_ and each.pass_ != first.pass_]:
            differences.append(f"in the {passes[0]} pass")
        if gpus := [each.gpu for each in self.others if each.gpu and each.gpu != first.gpu]:
            differences.append(f"on {some_of(gpus)}")
        text = f"this line has {counted(len(self.others), 'more finding')} of this kind"
        return f"{text}, also {'; '.join(differences)}" if differences else text


def place_of(finding: Finding) -> tuple[str | None, int | None]:
    """Return the faulty line, else the kernel's."""
    if faulty := finding.faulty_place:
        return faulty.file, faulty.line
    return finding.file, finding.line


def by_line(findings: Iterable[Finding]) -> list[Group]:
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        key = (finding.rule, finding.severity, place_of(finding), _cause(finding))
        alike.setdefault(key, []).append(finding)
    fixes_first = (sorted(members, key=lambda each: each.fix is None) for members in alike.values())
    return [Group(first, tuple(others)) for first, *others in fixes_first]


def by_missing_module(groups: Iterable[Group]) -> list[Group]:
    """One module that is not installed makes one entry, however many files it stops."""
    alike: dict[object, list[Finding]] = {}
    for at, group in enumerate(groups):
        alike.setdefault(_missing_module(group.finding) or at, []).extend([group.finding, *group.others])
    return [Group(first, tuple(others)) for first, *others in alike.values()]


def _missing_module(finding: Finding) -> str:
    found = re.search(r"ModuleNotFoundError: No module named '(\w+)", finding.message)
    return found[1] if found and finding.rule == "unchecked" else ""


def _cause(finding: Finding) -> str:
    """These rules have many causes, and one must not hide another."""
    if finding.rule in ("unchecked", "unused-ignore", "unused-setting"):
        return finding.message.split(" was not checked: ", 1)[-1].partition(REFUSED)[0]
    return ""
