"""Where in the program a thread is. The runtime knows only numbers, and these turn them into lines."""

from collections.abc import Sequence
from typing import NamedTuple

from smemcheck.backends.warp.cuda_source import Snippet
from smemcheck.backends.warp.snippet_lines import span_of_row
from smemcheck.model import threads
from smemcheck.model.source import Label, Span

SNIPPET_FILE = "snippet "  # and its number: the file name under which the compiler knows a snippet's lines


class SnippetLine(NamedTuple):
    snippet: Snippet
    line: int  # from 0


class TileDeclaration(NamedTuple):
    span: Span
    shape: tuple[int, ...]  # empty for a tile stack
    serial: int  # tells apart the tiles of one line


Site = Span | SnippetLine | TileDeclaration


class Locations:
    """Decodes a location, which is a call path followed by a site. Calls that do not fit in 64 bits are lost."""

    def __init__(self, sites: Sequence[Site], site_bits: int, home: Span) -> None:
        self._sites, self._bits, self._home = sites, site_bits, home

    def path(self, location: int) -> list[Site]:
        """Return its sites, innermost first."""
        shifts = range(0, 65 - self._bits, self._bits) if self._bits else ()
        numbers = [location >> shift & (1 << self._bits) - 1 for shift in shifts]
        return [self._sites[number - 1] for number in numbers if 0 < number <= len(self._sites)]

    def site(self, location: int) -> threads.Site:
        innermost, *calls = [*map(span_of, self.path(location))] or [self._home]
        return threads.Site(innermost, "", tuple(Label(each, "called here") for each in calls if each != innermost))


def span_of(site: Site) -> Span:
    if isinstance(site, SnippetLine):
        return span_of_row(site.snippet, site.line)
    return site.span if isinstance(site, TileDeclaration) else site
