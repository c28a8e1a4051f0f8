"""This module works out which folders a run's jobs may write to."""

import contextlib
import os
from collections.abc import Sequence

from smemcheck.backends.protocol import Job
from smemcheck.support.accounting import own_work
from smemcheck.support.paths import is_installed
from smemcheck.support.store import cache_folder, users_cache_folder
from smemcheck.workers.messages import Setup
from smemcheck.workers.protection.permissions import SHARED_MEMORY, Permissions, is_inside


def permissions_for(jobs: Sequence[Job], setup: Setup, scratch: str) -> Permissions:
    """Allow only smemcheck's own folders. Its cache is not its own if the project lies inside."""
    libraries = [folder for folder in setup.path if is_installed(folder + os.sep)]
    folders = {os.getcwd(), *(os.path.dirname(job.span.file) for job in jobs if job.span)}
    project = [os.path.realpath(folder) for folder in folders | (set(setup.path) - set(libraries))]
    cache = os.path.realpath(cache_folder())
    if setup.settings.cache:
        with contextlib.suppress(OSError):
            os.makedirs(cache, exist_ok=True)  # the system can only be told of a folder that exists
    is_own = not any(is_inside(each, cache) for each in project)
    kernel_cache = os.environ.get("WARP_CACHE_PATH")
    return Permissions(
        writable=(scratch, cache) if is_own else (scratch,),
        protected=tuple(os.path.realpath(folder) for folder in (*libraries, kernel_cache) if folder),
    )


def is_housekeeping(path: str) -> bool:
    """Tell whether a diverted write is not worth a note: a new entry in a cache, or a new semaphore."""
    with own_work():
        caches = map(os.path.realpath, (users_cache_folder(), cache_folder(), SHARED_MEMORY))
        return not os.path.lexists(path) and any(is_inside(path, each) or is_inside(each, path) for each in caches)
