"""This module adds to a launch site the shapes of the global NumPy arrays that it copies, once those are imported."""

import sys

import numpy
from msgspec.structs import replace

from smemcheck.backends.warp.sites import SourceLaunch


def with_live_shapes(site: SourceLaunch) -> SourceLaunch:
    if not site.copies:
        return site
    namespaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    shapes = dict(site.shapes)
    for position, (file, name) in site.copies.items():
        value = next((each.get(name) for each in namespaces if each.get("__file__") == file), None)
        if isinstance(value, numpy.ndarray):
            shapes[position] = value.shape
    pinned = None if site.pinned is None else (*site.pinned, *site.copies)
    return replace(site, shapes=shapes, copies={}, pinned=pinned)
