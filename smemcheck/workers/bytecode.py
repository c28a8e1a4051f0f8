"""This module imports a project's modules as their source now reads.

Python trusts a .pyc file while the source keeps its size and the second of its last change.
"""

import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from typing import Any

from smemcheck.support import accounting
from smemcheck.support.callers import is_users
from smemcheck.support.patching import Patches
from smemcheck.support.store import read_derived, write_derived
from smemcheck.workers.protection import view


def distrust_stale_bytecode() -> None:
    """Distrust bytecode that may be stale, for the rest of the process."""
    Patches().wrap(SourceFileLoader, "get_code", _from_current_source)


def keep_bytecode_in_cache() -> None:
    """Use the cache in place of the .pyc files that a worker may not write, for the rest of the process."""
    Patches().wrap(SourceFileLoader, "source_to_code", _through_cache)


def _through_cache(compile_source: Any) -> Any:
    def compiling(loader: SourceFileLoader, data: Any, path: Any, *rest: Any, **options: Any) -> Any:
        if not isinstance(data, bytes) or rest or options:
            return compile_source(loader, data, path, *rest, **options)
        kind, file = f"bytecode {sys.version} {sys.flags.optimize}", os.fsdecode(path)
        if stored := read_derived(kind, file, data):
            return marshal.loads(stored)
        code = compile_source(loader, data, path)
        write_derived(kind, file, data, marshal.dumps(code))
        return code

    return compiling


def _from_current_source(get_code: Any) -> Any:
    def getting(loader: SourceFileLoader, name: str | None) -> Any:
        source = loader.get_filename(name)
        if not accounting.this_thread.is_own_work:
            accounting.ledger.read(os.path.abspath(source))
        if _has_current_bytecode(os.path.abspath(source)):
            return get_code(loader, name)
        return loader.source_to_code(loader.get_data(source), source)

    return getting


def _has_current_bytecode(source: str) -> bool:
    with accounting.own_work():
        if view.is_diverted(source):
            return False
        if not is_users(source):
            return True
        try:
            status = os.stat(source)
            return os.stat(cache_from_source(source)).st_mtime_ns > max(status.st_mtime_ns, status.st_ctime_ns)
        except OSError:
            return False
