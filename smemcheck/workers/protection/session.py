"""This module turns protection on in a worker, and in the Python programs that it starts."""

import json
import mmap
import os
import shutil
from collections.abc import Mapping

from smemcheck.support.accounting import own_work
from smemcheck.support.errors import SHADOW_VARIABLE
from smemcheck.workers.protection import calls, landlock, libraries, programs, restrictions, view
from smemcheck.workers.protection.permissions import SHARED_MEMORY, Permissions
from smemcheck.workers.protection.shadow import Claim, Shadow

# The supervisor reads the running job's shadow folder from here, since all forks share this memory.
_current_folder = mmap.mmap(-1, mmap.PAGESIZE)


def begin(folder: str, permissions: Permissions | None, edited: Mapping[str, bytes]) -> None:
    """`folder` is an empty one, for the copies. It may return in a fork."""
    libraries.install()
    with own_work():
        _use(Shadow(folder, permissions))
        for path, text in edited.items():
            view.shadow.show(path, text)
        if permissions is not None:
            programs.install()
            if not _confine(permissions):
                restrictions.install()
                _use(view.shadow)  # so that children hear of it


def _confine(permissions: Permissions) -> bool:
    """Have the system keep native code and other programs from the files. The result is whether it can."""
    from smemcheck.workers.protection import supervisor

    is_supervised = supervisor.start(permissions, _follow_job)
    also_writable = [] if is_supervised else _shared_memory_if_unused()
    return landlock.allow_writes_only_in([*permissions.writable, *also_writable]) or is_supervised


def _follow_job() -> None:
    folder = os.fsdecode(_current_folder[:].partition(b"\0")[0])
    if folder != view.shadow.folder:
        with own_work():
            view.shadow = Shadow(folder, view.shadow.permissions)


def _shared_memory_if_unused() -> list[str]:
    """Semaphores and shared memory need this folder, but Landlock cannot tell them from results that are kept there."""
    names = os.listdir(SHARED_MEMORY) if os.path.isdir(SHARED_MEMORY) else []
    return [SHARED_MEMORY] if all(name.startswith("sem.") for name in names) else []


def branch(folder: str) -> None:
    """Go on with the changes so far, in an empty `folder`, so that no other job sees those to come."""
    here = os.getcwd()
    with own_work():
        if view.shadow.has_claims():
            shutil.copytree(view.shadow.folder, folder, symlinks=True, dirs_exist_ok=True)
        _use(Shadow(folder, view.shadow.permissions))
    os.chdir(here)  # it may be among the copies


def resume() -> None:
    """Have the supervisor use this process's copies again, once a fork that branched from them has ended."""
    if view.shadow.permissions is not None:
        _current_folder[:] = os.fsencode(view.shadow.folder).ljust(len(_current_folder), b"\0")


def changes() -> list[Claim]:
    with own_work():
        return view.shadow.changes()


def join() -> None:
    """Join the job's shadow, in a Python program that the checked code has started."""
    if shared := os.environ.get(SHADOW_VARIABLE):
        folder, writable, protected, is_restricted = json.loads(shared)
        view.shadow = Shadow(folder, Permissions(tuple(writable), tuple(protected)))
        calls.install()
        libraries.install()
        programs.install()
        programs.announce(shared)
        if is_restricted:
            restrictions.install()


def _use(shadow: Shadow) -> None:
    view.shadow = shadow
    resume()
    if shadow.permissions is not None:
        programs.announce(json.dumps([shadow.folder, *shadow.permissions, restrictions.is_active]))
