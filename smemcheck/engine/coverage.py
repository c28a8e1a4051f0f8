"""This module counts which of the source's kernels were checked."""

import functools
import os
from collections.abc import Sequence

from smemcheck.model.kernel import Definition, Kernel
from smemcheck.model.report import Accesses, Coverage

_real_path = functools.lru_cache(maxsize=4096)(os.path.realpath)


def _place_of(kernel: Kernel | Definition) -> tuple[str, int, str]:
    return _real_path(kernel.span.file), kernel.span.line, kernel.name


def unreached(kernels: Sequence[Kernel], defined: Sequence[Definition]) -> list[Definition]:
    seen = set(map(_place_of, kernels))
    return [definition for definition in defined if _place_of(definition) not in seen]


def coverage_of(kernels: Sequence[Kernel], defined: Sequence[Definition]) -> Coverage:
    counted = {_place_of(each) for each in kernels if each.is_counted} | set(map(_place_of, defined))
    incomplete = {_place_of(each) for each in kernels if each.gaps}
    checked = {_place_of(each) for each in kernels if not each.probed} - incomplete
    probed = {_place_of(each) for each in kernels if each.probed} - incomplete - checked
    executed = {_place_of(each) for each in kernels if each.was_watched} - incomplete
    return Coverage(
        checked=len(checked & counted),
        total=len(counted),
        probed=len(probed & counted),
        accesses=_accesses(kernels),
        executed=len(executed),
    )


def _accesses(kernels: Sequence[Kernel]) -> Accesses:
    """A place counts once for each pass, and as proved only if it is in every kernel and launch that reaches it."""
    sites = [each for kernel in kernels for each in kernel.access_sites()]
    every = {(direction, site.span) for direction, site in sites}
    doubtful = {(direction, site.span) for direction, site in sites if site.doubt}
    return Accesses(proved=len(every - doubtful), total=len(every))
