"""This module works out what may be concluded from kernels whose arguments were guessed."""

from collections.abc import Iterable

from msgspec.structs import replace

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Definition, Kernel


def explained(definitions: Iterable[Definition], refusals: Iterable[Kernel]) -> list[Definition]:
    """The first line of each one's advice gives the cause, and a probe knows it better than the source does."""
    causes = {(each.span.file, each.span.line): each.gaps[0].message for each in refusals}
    found = []
    for definition in definitions:
        if cause := causes.get((definition.span.file, definition.span.line)):
            way_out = definition.advice.partition("\n")[2]
            definition = replace(definition, advice=f"{cause.splitlines()[0]}\n{way_out}")
        found.append(definition)
    return found


def certain(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Drop the findings that a guess may have caused. What could not be followed is `unchecked` all the same."""
    return [each for each in diagnostics if each.severity == "unchecked" or not _may_be_guessed(each)]


def _may_be_guessed(found: Diagnostic) -> bool:
    return found.kernel is not None and found.kernel.probed and found.fault not in found.kernel.confirmed
