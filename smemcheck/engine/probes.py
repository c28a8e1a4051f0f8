"""This module says why no guess at its arguments made a kernel."""

from collections.abc import Iterable

from msgspec.structs import replace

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
