"""A library that the analysis imports only when it is needed would be imported again by each job's fork.

So a fork tells which of them it loaded, and the process that it was forked from loads those for the jobs to come.
"""

import contextlib
import importlib.util
import mmap
import sys

from smemcheck.support.accounting import own_work
from smemcheck.support.paths import is_installed

_LIBRARIES = ("networkx", "numpy.ma", "tree_sitter", "tree_sitter_cuda")


class LateImports:
    def __init__(self) -> None:
        self._needed = mmap.mmap(-1, len(_LIBRARIES))  # which forks share

    def tell(self) -> None:
        """Leave out what the checked code has put in a library's place."""
        for at, name in enumerate(_LIBRARIES):
            if is_installed(str(getattr(sys.modules.get(name), "__file__", ""))):
                self._needed[at] = 1

    def expect_all(self) -> None:
        """Among many jobs, some are sure to need them."""
        with own_work():
            for at, name in enumerate(_LIBRARIES):
                spec = importlib.util.find_spec(name.partition(".")[0])
                self._needed[at] |= spec is not None and is_installed(spec.origin or "")

    def load(self) -> bool:
        """Return whether anything was new."""
        names = [name for at, name in enumerate(_LIBRARIES) if self._needed[at] and name not in sys.modules]
        with own_work(), contextlib.suppress(ImportError):  # the job that needs it then says so
            for name in names:
                importlib.import_module(name)
        return bool(names)
