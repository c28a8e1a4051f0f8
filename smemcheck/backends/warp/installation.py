"""This module tells installations of Warp apart without an import, which takes longer than a whole cached run."""

import functools
import importlib.util
import os

from smemcheck.support.accounting import own_work
from smemcheck.support.files import digest
from smemcheck.support.fingerprints import sources_in


@functools.cache
def installed_version() -> str:
    with own_work():
        spec = importlib.util.find_spec("warp")
        home = os.path.dirname(spec.origin) if spec and spec.origin else ""
        return digest(home, *(each for part in ("", "_src", "native") for each in sources_in(os.path.join(home, part))))
