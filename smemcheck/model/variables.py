"""The analysis tells the fixes what the variables of each function hold, so that they need not guess from names."""

from collections.abc import Iterable

from msgspec import Struct

from smemcheck.model.source import Span


class Variables(Struct, frozen=True):
    """These facts hold for the calls that the analysed launches make. A name that is not listed is not known."""

    definition: Span  # the `def` line
    tiles: tuple[str, ...] = ()
    thread_indices: tuple[str, ...] | None = None  # they count the block's threads from 0; None if no run has looked
    varying: tuple[str, ...] = ()  # they may differ between threads


def merged(found: Iterable[Variables]) -> tuple[Variables, ...]:
    """Keep, for each function, what holds in all its overloads and launches."""
    by_function: dict[Span, Variables] = {}
    for each in found:
        other = by_function.get(each.definition, each)
        indices = each.thread_indices if other.thread_indices is None else other.thread_indices
        if indices is not None and each.thread_indices is not None:
            indices = tuple(name for name in indices if name in each.thread_indices)
        tiles = tuple(name for name in other.tiles if name in each.tiles)
        varying = tuple(sorted({*other.varying, *each.varying}))
        by_function[each.definition] = Variables(each.definition, tiles, indices, varying)
    return tuple(by_function.values())


def around(found: Iterable[Variables], span: Span) -> Variables | None:
    """Return those of the function that holds a place."""
    above = [each for each in found if each.definition.file == span.file and each.definition.line <= span.line]
    return max(above, key=lambda each: each.definition.line, default=None)
